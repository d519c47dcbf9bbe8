"""A tool made with the SDK's `define_tool`. Known by its shape, so the SDK is not imported."""

from __future__ import annotations

from typing import Any

from aitest_engine.capture.images import read_images
from aitest_engine.tools.base import LocalTool, ToolContext, ToolOutput

# `skip_permission` is left out: every tool goes through the guards.
_OPTIONS = ("overrides_built_in_tool", "defer", "metadata", "is_terminal", "namespace")


def is_sdk_tool(tool: object) -> bool:
    return hasattr(tool, "handler") and hasattr(tool, "overrides_built_in_tool")


def is_sdk_result(value: object) -> bool:
    return hasattr(value, "text_result_for_llm")


def adapt_sdk_tool(tool: Any) -> LocalTool:
    if tool.handler is None:
        raise ValueError(f"The tool {tool.name!r} has no handler, so a call would never end.")

    async def run(_arguments: Any, context: ToolContext) -> ToolOutput:
        value = await context.caller.on_loop(lambda: tool.handler(context.invocation))
        if not is_sdk_result(value):
            return ToolOutput(error=f"The handler returned {type(value).__name__}, no ToolResult.")
        return read_sdk_result(value)

    return LocalTool(
        name=tool.name,
        description=tool.description,
        parameters=tool.parameters,
        run=run,
        sdk_options={option: getattr(tool, option) for option in _OPTIONS},
    )


def read_sdk_result(result: Any) -> ToolOutput:
    images, gaps = read_images(
        {"type": part.type, "data": part.data, "mimeType": part.mime_type}
        for part in result.binary_results_for_llm or ()
    )
    text = result.text_result_for_llm
    error = None if result.result_type == "success" else result.error or text or result.result_type
    return ToolOutput(text=text, error=error, images=images, gaps=gaps)

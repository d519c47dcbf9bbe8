"""Adapts functions, command-line programs and SDK tools to one form."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from aitest_engine.tools.base import LocalTool
from aitest_engine.tools.cli import CLITool, adapt_cli_tool
from aitest_engine.tools.sdk import adapt_sdk_tool, is_sdk_tool

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def adapt_tools(tools: Iterable[Any]) -> list[LocalTool]:
    """Raises ValueError or TypeError for a tool that could not be offered to a model."""
    adapted: dict[str, LocalTool] = {}
    for tool in map(_adapt, tools):
        if not _VALID_NAME.fullmatch(tool.name):
            raise ValueError(
                f"{tool.name!r} cannot name a tool. Use up to 64 letters, digits, '_' and '-'."
            )
        if adapted.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"Two tools are named {tool.name!r}. Rename one.")
    return list(adapted.values())


def _adapt(tool: Any) -> LocalTool:
    if isinstance(tool, CLITool):
        return adapt_cli_tool(tool)
    if is_sdk_tool(tool):
        return adapt_sdk_tool(tool)
    if getattr(tool, "__qualname__", "").startswith("define_tool."):
        raise TypeError("define_tool needs parentheses: write @define_tool(description=...).")
    if callable(tool):
        from aitest_engine.tools.functions import adapt_function  # pydantic is slow to import.

        return adapt_function(tool)
    raise TypeError(f"A tool must be a function, a CLITool or an SDK tool, not {tool!r}.")

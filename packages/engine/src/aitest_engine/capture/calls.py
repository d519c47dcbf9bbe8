"""Joins what is known of one tool call into a `ToolCall`."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from aitest_engine.capture.events import Output, ToolCompleted, ToolRequest, WholeOutput
from aitest_engine.capture.images import read_images
from aitest_engine.capture.outputs import spill_file, within_limit
from aitest_evidence import ToolCall

# The only trace of an image that the runtime found malformed.
_IMAGE_DROPPED = "[MCP image omitted"


@dataclass
class CallState:
    """The parts of one call, as they arrive."""

    request: ToolRequest
    started: datetime | None = None
    ended: datetime | None = None
    completed: ToolCompleted | None = None
    whole: WholeOutput | None = None
    arguments_used: Any = None
    admitted: bool = False
    denial: str | None = None
    gaps: list[str] = field(default_factory=list)

    @property
    def model_view(self) -> str | None:
        """What the model was told."""
        if self.completed is None:
            return None
        if self.completed.result is not None:
            return self.completed.result.content
        return self.completed.error.message if self.completed.error else None


def as_arguments(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {} if value is None else {"input": value}


def build_call(state: CallState) -> ToolCall:
    """The finished record. What is missing from it is added to `state.gaps`."""
    request, completed = state.request, state.completed
    asked = as_arguments(request.arguments)
    used = asked if state.arguments_used is None else as_arguments(state.arguments_used)
    output = _output(state)
    state.gaps += output.gaps
    if completed is None and state.denial is None:
        state.gaps.append("it did not complete")
    error = completed.error if completed else None
    images = output.images or []
    return ToolCall(
        name=request.name,
        arguments=used,
        requested_arguments=None if used == asked else asked,
        call_id=request.tool_call_id,
        result=output.text,
        model_view=None if state.model_view == output.text else state.model_view,
        error=error.message if error else state.denial,
        success=completed.success if completed else None,
        completion_received=completed is not None,
        denied=state.denial is not None or (error is not None and error.code == "denied"),
        duration_ms=_duration_ms(state),
        exit_code=output.exit_code,
        structured_content=output.structured,
        image_content=images[0].data if images else None,
        image_media_type=images[0].media_type if images else None,
        additional_images=images[1:],
        mcp_server=request.mcp_server_name,
        mcp_tool=request.mcp_tool_name,
    )


def _duration_ms(state: CallState) -> float | None:
    if state.started is None or state.ended is None:
        return None
    return max((state.ended - state.started).total_seconds() * 1000, 0.0)


def _output(state: CallState) -> WholeOutput:
    """The runtime's account of the output, with what the engine saw for itself laid over it."""
    completed, whole = state.completed, state.whole
    if whole is not None and whole.images is not None:
        return whole  # One of our own adapters ran the tool.
    output = WholeOutput(state.request.tool_call_id, None)
    if completed is not None and completed.result is not None:
        _read_result(completed.result, output, is_mcp=state.request.mcp_server_name is not None)
        if whole is None and spill_file(completed):
            output.gaps.append("only a preview of its output could be read")
    if whole is not None:
        output.text = whole.text
        output.gaps += whole.gaps
    return output


def _read_result(result: Output, output: WholeOutput, *, is_mcp: bool) -> None:
    text: str | None = result.content
    binaries = result.binary_results_for_llm
    if shell := result.shell_exit():
        text = str(shell.get("outputPreview", ""))
        output.exit_code = shell["exitCode"] if isinstance(shell.get("exitCode"), int) else None
        if shell.get("outputTruncated") and "outputFilePath" not in shell:
            output.gaps.append("the runtime cut its output short")
    elif is_mcp and result.contents is not None:
        texts, binaries = _mcp_parts(result.contents)
        output.structured = result.structured_content
        text = "\n".join(texts) if texts else (None if output.structured is None else text)
        if result.content.count(_IMAGE_DROPPED) > "".join(texts).count(_IMAGE_DROPPED):
            output.gaps.append("the runtime dropped an image that was malformed or unsupported")
    output.images, image_gaps = read_images(binaries)
    output.gaps += image_gaps
    if text is not None:
        output.text, size_gaps = within_limit(text)
        output.gaps += size_gaps


def _mcp_parts(contents: list[dict[str, Any]]) -> tuple[list[str], list[dict[str, Any]]]:
    """The text and the binary parts. The runtime repeats the images elsewhere; these have all."""
    texts, binaries = [], []
    for part in contents:
        match part:
            case {"text": str(text)} | {"resource": {"text": str(text)}} | {"uri": str(text)}:
                texts.append(text)
            case {"resource": {"blob": data, **resource}}:
                binaries.append({"data": data, "mimeType": resource.get("mimeType")})
            case _:
                binaries.append(part)
    return texts, binaries

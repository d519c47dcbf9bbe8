"""Joins what is known of one tool call into a `ToolCall`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from aitest_engine.capture.events import Output, ToolCompleted, ToolError, ToolRequest, WholeOutput
from aitest_engine.capture.images import is_image, read_images
from aitest_engine.capture.known_gaps import INCOMPLETE_CALL
from aitest_engine.capture.log import timestamp
from aitest_engine.capture.model_events import WireMessage
from aitest_engine.capture.outputs import spill_file, within_limit
from aitest_engine.capture.result_parts import read_parts
from aitest_evidence import ImageContent, ResultPart, ToolCall

# The only trace of an image that the runtime found malformed.
_IMAGE_DROPPED = "[MCP image omitted"
_SANDBOXED = ("<sandbox is active and blocked", "Detached commands cannot run inside the sandbox")
_RESULT_DROPPED = re.compile(r"MCP error -32603: .*\(\d+ bytes\) and was discarded")
_DISPLACED = "It did not run. An earlier call of its reply has the same id, and ran again instead."


@dataclass
class CallState:
    """The parts of one call, as they arrive."""

    request: ToolRequest
    started: datetime | None = None
    is_released: bool = False
    ended: datetime | None = None
    completed: ToolCompleted | None = None
    whole: WholeOutput | None = None
    arguments_written: Any = None
    """Where the runtime cleared them before it reported the request."""
    arguments_used: Any = None
    admitted: bool = False
    denial: str | None = None
    injected_error: str | None = None
    is_displaced: bool = False
    """Whether another call with its id ran in its place, so that `completed` is that one's."""
    sent: list[WireMessage] | None = None
    """The messages that took its result to the model; None if no further request was made."""
    progress: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    @property
    def model_view(self) -> str | None:
        """What the model was told."""
        if self.completed is None:
            return None
        if self.injected_error is not None:
            return self.injected_error
        if self.sent and (found := self.sent[0].parts("tool_reference")):
            return msgspec.json.encode(found).decode()  # The provider expands these to definitions.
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
    asked = as_arguments(state.arguments_written or request.arguments)
    used = as_arguments(request.arguments if state.arguments_used is None else state.arguments_used)
    output = WholeOutput(request.tool_call_id, None)
    if not state.is_displaced:
        output = _output(state)
    elif completed:
        completed = ToolCompleted(request.tool_call_id, False, error=ToolError(_DISPLACED))
    if state.injected_error is not None:  # The runtime takes it for a denial.
        completed = ToolCompleted(
            request.tool_call_id, False, error=ToolError(state.injected_error)
        )
    state.gaps += output.gaps
    if completed is None and state.denial is None:
        state.gaps.append(INCOMPLETE_CALL)
    error = completed.error if completed else None
    images = output.images or []
    shown = _images_shown(state)
    denied = state.denial is not None or _was_blocked(error, state.model_view or "")
    ran = not (denied or state.is_displaced or state.injected_error)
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
        denied=denied,
        injected=state.injected_error is not None,
        started_at=timestamp(state.started) if ran else None,
        duration_ms=_duration_ms(state),
        exit_code=output.exit_code,
        structured_content=output.structured,
        image_content=images[0].data if images else None,
        image_media_type=images[0].media_type if images else None,
        additional_images=images[1:],
        mcp_server=request.mcp_server_name,
        mcp_tool=request.mcp_tool_name,
        parts=_parts(state, completed),
        progress=state.progress or None,
        model_images=None if shown == images else shown,
        capture_errors=list(dict.fromkeys(state.gaps)),
    )


def _parts(state: CallState, completed: ToolCompleted | None) -> list[ResultPart] | None:
    result = completed.result if completed and state.request.mcp_server_name else None
    if result is None or result.contents is None:
        return None
    parts, gaps = read_parts(result.contents, state.model_view or "", state.sent)
    state.gaps += gaps
    return parts


def _images_shown(state: CallState) -> list[ImageContent] | None:
    if state.sent is None:
        return None
    urls = (str(p["image_url"]["url"]) for each in state.sent for p in each.parts("image_url"))
    parts = (url.removeprefix("data:").partition(";base64,") for url in urls)
    images, gaps = read_images({"mimeType": kind, "data": data} for kind, _, data in parts)
    state.gaps += gaps
    return images


def _was_blocked(error: ToolError | None, told: str) -> bool:
    """By a hook, or by the sandbox, which stops a file tool before anyone is asked."""
    return error is not None and (error.code == "denied" or told.startswith(_SANDBOXED))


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
    if completed and completed.error and _RESULT_DROPPED.search(completed.error.message):
        output.gaps.append("the runtime dropped its result, which was too large")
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
    """The texts and the images. The runtime repeats some images elsewhere; these have all."""
    texts, binaries = [], []
    for part in contents:
        match part:
            case {"text": str(text)} | {"resource": {"text": str(text)}} | {"uri": str(text)}:
                texts.append(text)
            case {"resource": {"blob": data, **resource}}:
                binaries.append({"data": data, "mimeType": resource.get("mimeType")})
            case _:
                binaries.append(part)
    return texts, list(filter(is_image, binaries))

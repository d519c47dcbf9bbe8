"""Writes a `Reply` on the chat wire, the one that the stand-in provider speaks."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from aitest_engine.wire.messages import Call, ModelRequest, Reply, Usage
from aitest_engine.wire.reading import Json


class Body(NamedTuple):
    """The body of an HTTP response."""

    content_type: str
    content: bytes


def json_body(value: object) -> Body:
    return Body("application/json", msgspec.json.encode(value))


def event_stream(events: Iterable[Json], *, end: bytes = b"") -> Body:
    """Server-sent events, each named after its `type` if it has one."""
    frames = (
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: %b\n\n" % msgspec.json.encode(event)
        for event in events
    )
    return Body("text/event-stream", b"".join(frames) + end)


def fresh_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def charge_of(reply: Reply) -> Json:
    """The field in which hosted Copilot reports a charge, on any wire."""
    if reply.ai_credits is None:
        return {}
    return {"copilot_usage": {"total_nano_aiu": round(reply.ai_credits * 1e9), "token_details": []}}


def write_chat_reply(request: ModelRequest, reply: Reply) -> Body:
    reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    message: Json = {"role": "assistant", "content": reply.text}
    if reason == "refusal":
        reason, message = "stop", {**message, "content": None, "refusal": reply.text}
    if reply.reasoning is not None:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [_tool_call(request, *each) for each in enumerate(reply.calls)]
    parts = [message]
    if reply.commentary:  # The runtime reads several choices as the parts of one reply.
        comment = {"role": "assistant", "content": reply.commentary, "phase": "commentary"}
        parts = [comment, {**message, "phase": "final_answer"}]
    head = {"id": fresh_id("chatcmpl"), "created": 0, "model": reply.model or request.model}
    tail = ({"usage": _usage(reply.usage)} if reply.usage else {}) | charge_of(reply)
    endings = [{"index": index, "finish_reason": reason} for index in range(len(parts))]
    if not request.stream:
        choices = [{**end, "message": part} for end, part in zip(endings, parts, strict=True)]
        return json_body({**head, "object": "chat.completion", "choices": choices, **tail})
    head["object"] = "chat.completion.chunk"
    deltas = [{"index": i, "finish_reason": None, "delta": part} for i, part in enumerate(parts)]
    chunks = [
        {**head, "choices": deltas},
        {**head, "choices": [{**end, "delta": {}} for end in endings], **tail},
    ]
    return event_stream(chunks, end=b"data: [DONE]\n\n")


def _tool_call(request: ModelRequest, index: int, call: Call) -> Json:
    if not isinstance(call.arguments, str):
        kind, given = "function", {"arguments": msgspec.json.encode(call.arguments).decode()}
    elif any(tool.name == call.name and tool.input_schema for tool in request.tools):
        kind, given = "function", {"arguments": call.arguments}  # As a model's broken JSON.
    else:
        kind, given = "custom", {"input": call.arguments}
    call_id = call.id or fresh_id("call")
    return {"index": index, "id": call_id, "type": kind, kind: {"name": call.name, **given}}


def _usage(usage: Usage) -> Json:
    reasoning = {"completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens}}
    return {
        **(reasoning if usage.reasoning_tokens else {}),
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
    }

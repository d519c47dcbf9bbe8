"""Reads a request of the chat, responses or Anthropic wire into a `ModelRequest`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec

from aitest_engine.wire.messages import Call, Image, ModelRequest, RequestMessage, Wire
from aitest_evidence import ToolInfo

Json = dict[str, Any]

# Endings, since a provider or an Azure deployment puts a path of its own in front.
_PATH_ENDINGS: dict[str, Wire] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/v1/messages": "anthropic",
}


class UnreadableRequest(ValueError):
    """The body is not a request of its wire. The message never quotes the body."""


def wire_of(path: str) -> Wire | None:
    """The wire that a URL's path belongs to, if any."""
    return next((wire for ending, wire in _PATH_ENDINGS.items() if path.endswith(ending)), None)


def decode_body(content: bytes) -> Json:
    try:
        return msgspec.json.decode(content, type=Json)
    except ValueError as error:
        raise UnreadableRequest("its body is not a JSON object") from error


@contextmanager
def expecting_the_form_of(wire: Wire) -> Iterator[None]:
    """For code that takes a body to be a request of its wire."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise UnreadableRequest(f"its body does not have the form of the {wire} wire") from error


def read_request(wire: Wire, body: Json) -> ModelRequest:
    with expecting_the_form_of(wire):
        messages = list(_MESSAGE_READERS[wire](body))
        return ModelRequest(
            wire=wire,
            model=msgspec.convert(body["model"], str),
            system_prompt="\n\n".join(m.text for m in messages if m.role == "system"),
            messages=tuple(m for m in messages if m.role != "system"),
            tools=tuple(_tools(body.get("tools") or [])),
            reasoning_effort=_reasoning_effort(body),
            stream=bool(body.get("stream")),
        )


def conversation_in(wire: Wire, body: Json) -> list[Json]:
    """The body's own list, so that a change to it changes the request."""
    items: list[Json] = body["input" if wire == "responses" else "messages"]
    return items


def _tools(tools: list[Json]) -> Iterator[ToolInfo]:
    """With tool search, GPT gets the tools of each server in a namespace."""
    for tool in tools:
        yield from _tools(tool["tools"]) if tool.get("type") == "namespace" else [_tool(tool)]


def _tool(tool: Json) -> ToolInfo:
    # The chat wire nests the definition under its type. A provider's own tool has only a type.
    definition = tool.get(tool.get("type", ""), tool)
    return ToolInfo(
        name=msgspec.convert(definition.get("name") or tool["type"], str),
        description=str(definition.get("description", "")),
        input_schema=definition.get("parameters") or definition.get("input_schema"),
        server_name=None,
        deferred=bool(tool.get("defer_loading")),
    )


def _reasoning_effort(body: Json) -> str | None:
    settings = body.get("reasoning") or body.get("output_config") or {}
    effort = body.get("reasoning_effort", settings.get("effort"))
    return None if effort is None else msgspec.convert(effort, str)


def _parts(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _image(part: Json) -> Image | None:
    match part:
        case {"type": "image_url", "image_url": image}:
            return Image(image["url"], image.get("detail"))
        case {"type": "input_image"}:
            return Image(part.get("image_url") or part["file_id"], part.get("detail"))
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            return Image(f"data:{media_type};base64,{data}")
        case {"type": "image", "source": source}:
            return Image(source.get("url") or source["file_id"])
    return None


def _message(role: Any, content: str | list[Json] | None, **links: Any) -> RequestMessage:
    parts = _parts(content)
    found = [part for part in parts if part.get("type") == "tool_reference"]  # By a tool search.
    texts = [part["text"] for part in parts if "text" in part]
    return RequestMessage(
        "system" if role == "developer" else role,
        msgspec.json.encode(found).decode() if found else "\n\n".join(texts),
        tuple(image for image in map(_image, parts) if image),
        **links,
    )


def _call(call_id: str, call: Json) -> Call:
    if "input" in call:
        return Call(call["name"], call["input"], call_id)
    written = call.get("arguments") or ""
    try:
        return Call(call["name"], msgspec.json.decode(written, type=Json), call_id)
    except msgspec.DecodeError:
        # Models do write broken arguments, and those stay in the conversation.
        return Call(call["name"], written, call_id)


def _chat_messages(body: Json) -> Iterator[RequestMessage]:
    for item in body["messages"]:
        calls = tuple(_call(c["id"], c[c["type"]]) for c in item.get("tool_calls") or ())
        call_id = item.get("tool_call_id")
        yield _message(item["role"], item.get("content"), calls=calls, call_id=call_id)


def _responses_messages(body: Json) -> Iterator[RequestMessage]:
    messages = [_message("system", body["instructions"])] if body.get("instructions") else []
    for item in body["input"]:
        match item.get("type", "message"):
            case "message":
                messages.append(_message(item["role"], item["content"]))
            case "function_call" | "custom_tool_call":
                # This wire sends one reply as several items.
                joins = messages and messages[-1].role == "assistant"
                reply = messages.pop() if joins else RequestMessage("assistant")
                messages.append(replace(reply, calls=(*reply.calls, _call(item["call_id"], item))))
            case "function_call_output" | "custom_tool_call_output":
                messages.append(_message("tool", item["output"], call_id=item["call_id"]))
    yield from messages


def _anthropic_messages(body: Json) -> Iterator[RequestMessage]:
    if body.get("system"):
        yield _message("system", body["system"])
    for item in body["messages"]:
        parts = _parts(item["content"])
        for part in parts:
            if part["type"] == "tool_result":
                yield _message("tool", part.get("content"), call_id=part["tool_use_id"])
        if rest := [part for part in parts if part["type"] != "tool_result"]:
            calls = tuple(_call(part["id"], part) for part in rest if part["type"] == "tool_use")
            yield _message(item["role"], rest, calls=calls)


_MESSAGE_READERS = {
    "chat": _chat_messages,
    "responses": _responses_messages,
    "anthropic": _anthropic_messages,
}

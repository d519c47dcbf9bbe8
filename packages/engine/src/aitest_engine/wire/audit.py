"""Describes a model request as it goes out, and makes the changes that the agent asks for."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import httpx
import msgspec

from aitest_engine.errors import RunStopped
from aitest_engine.wire.injected_errors import without_denials
from aitest_engine.wire.messages import Wire
from aitest_engine.wire.prompt_cache import make_shareable
from aitest_engine.wire.reading import (
    Json,
    UnreadableRequest,
    conversation_in,
    decode_body,
    expecting_the_form_of,
    read_request,
    wire_of,
)
from aitest_evidence import RequestAudit, ToolInfo
from aitest_evidence.mapping import map_text


def is_model_request(request: httpx.Request) -> bool:
    """Whether this asks a model for a reply, unlike a request for the list of models."""
    return request.method == "POST" and wire_of(request.url.path) is not None


def offered_tools(request: httpx.Request) -> list[ToolInfo] | None:
    """The tools in a model request; None if it cannot be read."""
    try:
        return list(read_request(*_decoded(request)).tools)
    except UnreadableRequest:
        return None


def audit_request(
    request: httpx.Request, request_id: str, image_detail: str | None
) -> tuple[httpx.Request, RequestAudit]:
    """The request to send, and its audit. With nothing to change, it is the very same request."""
    try:
        wire, body = _decoded(request)
        with expecting_the_form_of(wire):
            if image_detail and (slots := list(_detail_slots(wire, body))):
                for slot in slots:
                    slot["detail"] = image_detail
                request = _with_body(request, msgspec.json.encode(body))
        sent = read_request(wire, body)
    except UnreadableRequest as error:
        raise RunStopped(
            "request_audit_error",
            f"A model request could not be audited, so it was not sent: {error}."
            " To run without audits, leave out audit_requests and image_detail.",
        ) from error
    return request, RequestAudit(
        request_id=request_id,
        model=sent.model,
        tool_names=list(sent.tool_names),
        reasoning_effort=sent.reasoning_effort,
        image_details=[image.detail for image in sent.images],
        image_count=len(sent.images),
        instructions_sha256=hashlib.sha256(sent.system_prompt.encode()).hexdigest(),
    )


def _decoded(request: httpx.Request) -> tuple[Wire, Json]:
    wire = wire_of(request.url.path)
    if wire is None:
        raise UnreadableRequest("it is not on the chat, responses or Anthropic wire")
    return wire, decode_body(_decompressed(request))


def _decompressed(request: httpx.Request) -> bytes:
    """The runtime may compress with gzip or zstd. httpx undoes both, but only on a response."""
    try:
        return httpx.Response(200, headers=request.headers, content=request.content).content
    except httpx.DecodingError as error:
        raise UnreadableRequest("its body could not be decompressed") from error


def _detail_slots(wire: Wire, body: Json) -> Iterator[Json]:
    """The objects that hold an image's `detail`. Anthropic's wire has no such setting."""
    for item in conversation_in(wire, body):
        parts = item.get("content") or item.get("output")
        for part in parts if isinstance(parts, list) else ():
            match part:
                case {"type": "image_url", "image_url": slot} | ({"type": "input_image"} as slot):
                    yield slot


def with_injected_errors(request: httpx.Request) -> httpx.Request:
    return _changed(request, without_denials)


def with_texts(request: httpx.Request, change: Callable[[str], str]) -> httpx.Request:
    return _changed(request, lambda body: msgspec.json.encode(map_text(decode_body(body), change)))


def _changed(request: httpx.Request, change: Callable[[bytes], bytes]) -> httpx.Request:
    try:
        return _with_body(request, change(_decompressed(request)))
    except UnreadableRequest as error:
        cause = f"A model request could not be changed, so it was not sent: {error}."
        raise RunStopped("execution_error", cause) from error


def with_shared_prefix(
    request: httpx.Request, folders: Sequence[Path]
) -> tuple[httpx.Request, str, str | None]:
    """The request to send, its system prompt, and a reminder with the sections moved from it."""
    try:
        wire, body = _decoded(request)
        with expecting_the_form_of(wire):
            reminder = make_shareable(wire, body, folders)
        sent = read_request(wire, body)
    except UnreadableRequest as error:
        raise RunStopped(
            "execution_error",
            f"A model request could not be changed to share the cache, so it was not sent: {error}."
            " Leave out share_prompt_cache.",
        ) from error
    return _with_body(request, msgspec.json.encode(body)), sent.system_prompt, reminder


def _with_body(request: httpx.Request, body: bytes) -> httpx.Request:
    headers = request.headers.copy()
    for stale in ("content-length", "content-encoding"):
        headers.pop(stale, None)
    return httpx.Request(
        request.method,
        request.url,
        headers=headers,
        content=body,
        extensions=request.extensions,
    )

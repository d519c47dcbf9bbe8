"""The parts of an MCP tool's result, and which of them the model saw."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from aitest_engine.capture.images import from_base64, is_image
from aitest_engine.capture.model_events import WireMessage
from aitest_engine.capture.outputs import is_preview, within_limit
from aitest_evidence import ResultPart

_WITH_A_FIELD = {
    *("type", "text", "data", "blob", "mimeType", "uri", "name", "description", "resource")
}


def read_parts(
    contents: Sequence[dict[str, Any]], view: str, sent: list[WireMessage] | None
) -> tuple[list[ResultPart] | None, list[str]]:
    """The parts, or None where a call's `result` says it all, and a gap for each that is spoilt."""
    if len(contents) <= 1 and all(part.keys() == {"type", "text"} for part in contents):
        return None, []
    binaries = None if sent is None else _binaries_in(sent)
    parts, gaps = [], []
    for content in contents:
        fields = {**content.get("resource", {}), **content}
        part = ResultPart(
            type=str(fields.get("type")),
            text=fields.get("text") and within_limit(fields["text"])[0],
            data=None,
            media_type=fields.get("mimeType"),
            uri=fields.get("uri"),
            name=fields.get("name"),
            description=fields.get("description"),
            other={key: value for key, value in fields.items() if key not in _WITH_A_FIELD},
            seen=_seen(fields, view, binaries),
        )
        encoded = fields.get("blob", fields.get("data"))
        if encoded is not None and not is_image(fields):
            try:
                _keep(part, from_base64(encoded))
            except ValueError:
                gaps.append(f"its content of type {part.media_type} is not base64")
        parts.append(part)
    return parts, gaps


def _keep(part: ResultPart, data: bytes) -> None:
    part.data = data
    if part.type == "resource":
        with suppress(UnicodeDecodeError):  # As text it can be redacted, and as bytes it cannot.
            part.text, part.data = data.decode(), None


def _binaries_in(sent: list[WireMessage]) -> str:
    lists = (message.content for message in sent if isinstance(message.content, list))
    others = [part for parts in lists for part in parts if part.get("type") != "text"]
    return msgspec.json.encode(others).decode() if others else ""


def _seen(fields: dict[str, Any], view: str, binaries: str | None) -> bool | None:
    if binaries is None:
        return None
    audience = (fields.get("annotations") or {}).get("audience")
    if audience and "assistant" not in audience:
        return False
    if (encoded := fields.get("blob", fields.get("data"))) is not None:
        if encoded and str(encoded) in binaries:
            return True
        return None if binaries and is_image(fields) else False  # It may have been scaled.
    text = str(fields.get("text", fields.get("uri")))
    if text in view or "".join(text.split()) in "".join(view.split()):  # JSON is made compact.
        return True
    return None if "text" in fields or is_preview(view) else False

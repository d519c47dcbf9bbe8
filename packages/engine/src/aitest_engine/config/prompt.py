"""A prompt and its attachments, checked in the caller's frame, where a mistake is an exception."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aitest_engine.capture.images import image_problem
from aitest_evidence import ImageContent
from aitest_evidence.text import encodable

Attachment = str | os.PathLike[str] | ImageContent | Mapping[str, Any]
"""A file or folder, an image, or one of the SDK's attachment dicts."""


@dataclass(frozen=True)
class Prompt:
    text: str
    attachments: list[dict[str, Any]]

    @property
    def attachment_names(self) -> list[str]:
        return [str(item.get("displayName") or item.get("type")) for item in self.attachments]


def checked_prompt(text: str, attachments: Sequence[Attachment] | None) -> Prompt:
    if not isinstance(text, str):
        raise TypeError(f"The prompt must be text, not {type(text).__name__}.")
    if not text.strip():
        raise ValueError("The prompt is empty. Say what the agent should do.")
    if isinstance(attachments, str | os.PathLike | Mapping | ImageContent):
        raise TypeError("attachments must be a list. Put the one attachment in brackets.")
    return Prompt(encodable(text), [_for_the_sdk(item) for item in attachments or ()])


def _for_the_sdk(item: Attachment) -> dict[str, Any]:
    if isinstance(item, ImageContent):
        if problem := image_problem(item):
            raise ValueError(f"An attachment cannot be sent: {problem}.")
        data = base64.b64encode(item.data).decode()
        return {"type": "blob", "data": data, "mimeType": item.media_type, "displayName": "image"}
    given = dict(item) if isinstance(item, Mapping) else {"path": item}
    if "path" not in given:
        return given
    path = Path(given["path"]).absolute()
    if not path.exists():
        raise FileNotFoundError(f"The attachment {path} does not exist.")
    kind = "directory" if path.is_dir() else "file"
    return {"type": kind, "displayName": path.name, **given, "path": str(path)}

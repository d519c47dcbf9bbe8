"""Decodes the images that tools return, and names those that cannot be kept."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping
from typing import Any

from aitest_engine.capture.known_gaps import BINARY_NOT_KEPT
from aitest_evidence import ImageContent

MAX_IMAGE_BYTES = 32 * 2**20

_RASTER_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF8", b"RIFF")


def image_problem(image: ImageContent) -> str | None:
    """Why `image` is not kept, or None if it is sound."""
    if not isinstance(image.data, bytes) or not str(image.media_type).startswith("image/"):
        return "an image was malformed: it needs bytes, and a media type such as image/png"
    if len(image.data) > MAX_IMAGE_BYTES:
        return f"an image of {len(image.data):,} bytes is over the limit of {MAX_IMAGE_BYTES:,}"
    if not image.data or (
        image.media_type in _RASTER_TYPES and not image.data.startswith(_SIGNATURES)
    ):
        return f"an image was malformed: its data is not {image.media_type}"
    return None


def is_image(part: Mapping[str, Any]) -> bool:
    return part.get("type") == "image" or str(part.get("mimeType")).startswith("image/")


def from_base64(encoded: object) -> bytes:
    """White space is passed over. Raises ValueError for anything else that does not belong."""
    return base64.b64decode("".join(str(encoded).split()), validate=True)


def read_images(parts: Iterable[Mapping[str, Any]]) -> tuple[list[ImageContent], list[str]]:
    """The sound images among binary `parts`, in order, and a gap for each other part."""
    images, gaps = [], []
    for part in parts:
        media_type = str(part.get("mimeType"))
        if not is_image(part):
            gaps.append(BINARY_NOT_KEPT.format(media_type=media_type))
        elif "data" not in part:
            gaps.append(f"the runtime left out an image ({part.get('omittedReason', 'no data')})")
        else:
            try:
                data = from_base64(part["data"])
            except ValueError:
                gaps.append("an image was malformed: its data is not base64")
                continue
            image = ImageContent(data=data, media_type=media_type)
            if problem := image_problem(image):
                gaps.append(problem)
            else:
                images.append(image)
    return images, gaps

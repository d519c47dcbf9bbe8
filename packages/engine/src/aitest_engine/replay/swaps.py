"""Replaces whole paths and ids inside text, and inside JSON."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote

# Anything shorter, such as /app, could as well be the end of another path or word.
_DISTINCTIVE = 12


class Swaps:
    """Of two pairs for one text, the first counts. Of two texts at one place, the longer does."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._new: dict[str, str] = {}
        for old, new in pairs:
            self._new.setdefault(old, new)

    def __call__(self, text: str) -> str:
        present = sorted((old for old in self._new if old in text), key=len, reverse=True)
        if not present:
            return text
        starts = (r"(?<![\w.])" * (len(old) < _DISTINCTIVE) + re.escape(old) for old in present)
        pattern = rf"(?:{'|'.join(starts)})(?![\w-])"
        return re.sub(pattern, lambda match: self._new[match[0]], text)


def path_pairs(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Both as they are, with forward slashes, inside JSON text and inside a URL."""
    yield old, new
    yield old.replace("\\", "/"), new.replace("\\", "/")
    yield old.replace("\\", "\\\\"), new.replace("\\", "\\\\")
    yield quote(old, errors="replace"), quote(new, errors="replace")


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value in which each string, keys included, is changed."""
    if isinstance(value, dict):
        return {map_text(key, change): map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value

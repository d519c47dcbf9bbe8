"""Changes the text inside a JSON value."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any


def map_text(
    value: Any,
    change: Callable[[str], str],
    *,
    keys: bool = False,
    other: Callable[[Any], Any] = lambda leaf: leaf,
) -> Any:
    """A copy with each string or path changed, and with `keys` each key. `other` gets the rest."""

    def walk(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {walk(key) if keys else key: walk(item) for key, item in part.items()}
        if isinstance(part, list | tuple):
            return [walk(item) for item in part]
        return change(os.fspath(part)) if isinstance(part, str | os.PathLike) else other(part)

    return walk(value)

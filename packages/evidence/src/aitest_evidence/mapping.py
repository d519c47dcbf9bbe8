"""The one walk over nested values, for whatever has to change each part of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

Place = tuple["Place", str | int] | None
"""Where a value is: its container's place and its own key or index. None is the top."""


def map_leaves(
    value: Any,
    change: Callable[[Any, Place], Any],
    place: Place = None,
    *,
    keys: Callable[[Any, Place], Any] | None = None,
    keep_tuples: bool = False,
    levels: int = -1,
) -> Any:
    """A copy in dicts and lists, with `change` applied to all that is no mapping, list or tuple.

    `keys` changes each key, which has the place of its mapping. If `levels` is given, a container
    that is nested deeper goes to `change` whole.
    """

    def walk(part: Any, at: Place, left: int) -> Any:
        if isinstance(part, str) or not left:  # Most are texts, and the test for a Mapping is slow.
            return change(part, at)
        if isinstance(part, list | tuple):
            items = [walk(item, (at, index), left - 1) for index, item in enumerate(part)]
            return tuple(items) if keep_tuples and isinstance(part, tuple) else items
        if isinstance(part, Mapping):
            names = [keys(key, at) for key in part] if keys else part
            pairs = zip(names, part.values(), strict=True)
            return {name: walk(item, (at, str(name)), left - 1) for name, item in pairs}
        return change(part, at)

    return walk(value, place, levels)


def map_text(value: Any, change: Callable[[str], str], *, keys: bool = False) -> Any:
    """A copy with each string or path changed."""

    def leaf(part: Any, _: Place) -> Any:
        return change(os.fspath(part)) if isinstance(part, str | os.PathLike) else part

    return map_leaves(value, leaf, keys=leaf if keys else None)


def describe_place(place: Place) -> str:
    """A place as a path, such as `turns[2].content`."""
    steps = []
    while place is not None:
        place, step = place
        steps.append(f"[{step}]" if isinstance(step, int) else f".{step}")
    return "".join(reversed(steps)).removeprefix(".")

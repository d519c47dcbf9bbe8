"""Sums in which a part may be unknown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


def known_total(
    parts: Sequence[_Number | None], add: Callable[[list[_Number]], _Number] = sum
) -> _Number | None:
    """None if any part is, since the sum of the rest would pass for the whole."""
    known = [part for part in parts if part is not None]
    return add(known) if len(known) == len(parts) else None

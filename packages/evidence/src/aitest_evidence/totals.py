"""Sums in which a part may be unknown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


def known_total(
    parts: Sequence[_Number | None], add: Callable[[list[_Number]], _Number] = sum
) -> _Number | None:
    """None if any part is, since the sum of the rest would pass for the whole."""
    total, unknown = known_part(parts, add)
    return None if unknown else total


def known_part(
    parts: Sequence[_Number | None], add: Callable[[list[_Number]], _Number] = sum
) -> tuple[_Number, int]:
    """The sum of the parts that are known, and how many are not."""
    known = [part for part in parts if part is not None]
    return add(known), len(parts) - len(known)

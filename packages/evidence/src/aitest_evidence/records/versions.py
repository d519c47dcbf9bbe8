"""The schema's version, and the mark on each field that it added."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

from msgspec import Struct, field
from msgspec.structs import fields

SCHEMA_VERSION = "4.2"

_T = TypeVar("_T")

Added = Annotated[_T | None, SCHEMA_VERSION]
"""For a field of 4.2, whose default must be `ABSENT`. Only files of 4.2 must have it."""

_watchers: set[object] = set()
ABSENT: Any = field(default_factory=_watchers.clear)
"""None, as a default whose use `noting_absence` can see. A function of ours would be slower."""


def noting_absence(build: Callable[[], _T]) -> tuple[_T, bool]:
    """What `build` returns, and whether it, or another thread meanwhile, left out such a field."""
    _watchers.add(watcher := object())
    try:
        return build(), watcher not in _watchers
    finally:
        _watchers.discard(watcher)


def is_added(annotation: object) -> bool:
    return SCHEMA_VERSION in getattr(annotation, "__metadata__", ())


@cache
def added_fields(record: type[Struct]) -> frozenset[str]:
    return frozenset(each.name for each in fields(record) if is_added(each.type))

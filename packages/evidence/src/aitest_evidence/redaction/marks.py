"""The mark on a report, an entry or a result that needs no scan for secrets.

It is no field, so a copy, which may have been changed, does not have it.
"""

from __future__ import annotations

from typing import TypeVar

T = TypeVar("T")

_MARK = "_is_redacted"


def mark_redacted(record: T) -> T:
    setattr(record, _MARK, True)
    return record


def is_marked_redacted(value: object) -> bool:
    return getattr(value, _MARK, None) is True

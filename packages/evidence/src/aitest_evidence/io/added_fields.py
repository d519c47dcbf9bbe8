"""Finds where a file of today's schema lacks a field that it added.

Those fields default to None, so that a file of 4.1 decodes straight into today's records.
"""

from __future__ import annotations

from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from msgspec.structs import fields

from aitest_evidence.records.versions import is_added
from aitest_evidence.report import SuiteReport


@cache
def outline_of_a_report() -> Any:
    """A type that requires each added field, and skips all other values."""
    outlines: dict[type, Any] = {}

    def outline(annotation: Any) -> Any:
        """None for a value with no record in it."""
        if not (isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)):
            inner = next(filter(None, map(outline, get_args(annotation))), None)
            if inner and str in get_args(annotation):  # A tool, or its key.
                inner |= str
            return inner and (list[inner] if get_origin(annotation) is list else inner) | None  # type: ignore[valid-type]
        if annotation not in outlines:
            define(annotation)
        return outlines[annotation]

    def define(struct: type[msgspec.Struct]) -> None:
        types = {field.name: field.type for field in fields(struct)}
        added = [name for name in types if is_added(types[name])]
        nested = [name for name in types if name not in added and _holds_records(types[name])]
        made = outlines[struct] = msgspec.defstruct(struct.__name__, added + nested, gc=False)
        # Only now, since a result holds results. msgspec reads them at the first use.
        made.__annotations__.update({name: outline(types[name]) for name in nested})
        made.__annotations__.update(dict.fromkeys(added, msgspec.Raw))

    return outline(SuiteReport)


def _holds_records(annotation: Any) -> bool:
    is_record = isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)
    return is_record or any(map(_holds_records, get_args(annotation)))

"""The schema's version, and the mark on each field that it added."""

from functools import cache
from typing import Annotated, TypeVar

from msgspec import Struct
from msgspec.structs import fields

SCHEMA_VERSION = "4.2"

_T = TypeVar("_T")

Added = Annotated[_T | None, SCHEMA_VERSION]
"""For a field of 4.2, whose default must be None. Only files of 4.2 must have it."""


def is_added(annotation: object) -> bool:
    return SCHEMA_VERSION in getattr(annotation, "__metadata__", ())


@cache
def added_fields(record: type[Struct]) -> frozenset[str]:
    return frozenset(field.name for field in fields(record) if is_added(field.type))

"""The schema's version, and the mark on each field that it added."""

from typing import Annotated, TypeVar

SCHEMA_VERSION = "4.2"

_T = TypeVar("_T")

Added = Annotated[_T | None, SCHEMA_VERSION]
"""For a field of 4.2, whose default must be None. Only files of 4.2 must have it."""


def is_added(annotation: object) -> bool:
    return SCHEMA_VERSION in getattr(annotation, "__metadata__", ())

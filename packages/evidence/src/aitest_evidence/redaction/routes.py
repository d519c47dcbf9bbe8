"""`redacted`, through which evidence passes on each route out of the process.

The rest of this folder is imported on first need, so that reading and writing saved evidence does
not pay for it.
"""

from __future__ import annotations

from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from aitest_evidence.redaction.marks import is_marked_redacted, mark_redacted

T = TypeVar("T")


def redacted(value: T, like: Struct | None = None) -> T:
    """A report, an entry, a result, a part of one, a text or JSON data, without secrets.

    `value` is not changed. A live result knows the secrets of its run, and `like` lends those of
    one to other data. All else loses each secret that this process has seen in a run.
    Evidence that was loaded, or has been through here, is returned as it is.
    """
    # A live result may have been put into a loaded entry, and a live entry into a loaded report.
    is_marked = is_marked_redacted(value)
    if is_marked and hasattr(value, "eval_result"):
        if value.eval_result is None or is_marked_redacted(value.eval_result):
            return value
    elif isinstance(value, Struct) and (entries := getattr(value, "tests", None)):
        head = value if is_marked else redacted(replace(value, tests=[]))
        return cast("T", mark_redacted(replace(head, tests=redacted(entries))))
    elif is_marked:
        return value
    elif isinstance(value, list) and value and isinstance(value[0], Struct):
        return cast("T", [redacted(item, like) for item in value])
    from aitest_evidence.redaction.scan import redact

    return redact(value, like)


class Record(Struct):
    """The base of each record, so that no repr shows a secret."""

    def __repr__(self) -> str:
        return redacted(self)._describe()

    def __rich_repr__(self) -> Any:
        return Struct.__rich_repr__(redacted(self))

    def _describe(self) -> str:
        """Override this, and not `__repr__`."""
        return Struct.__repr__(self)

"""Which executions a suite has still to do, under names that are safe to save.

A name that leaves out a part of the planned one, because that is or may be an agent's secret, ends
with the planned name's digest. Executions are matched by that digest.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256

from aitest_evidence.redaction.redactor import saved_name
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.views.executions import SavedExecution

_Slot = tuple[str, int]
Key = tuple[str, int]
"""The digest of a case's planned name, and its repetition."""

NAME_DIGEST_PROPERTY = "aitest.name_digest"
"""On the entries of a case whose name lost an agent's secret."""

_TEST_FUNCTION = re.compile(r"[^\[]+\.py(::\w+)+(?=\[|\Z)")
_DIGEST = re.compile(r"\[#([0-9a-f]{12})\]\Z")


def digest_of(name: str) -> str:
    """The one that it ends with, or else its own."""
    if found := _DIGEST.search(name):
        return found[1]
    return sha256(saved_name(name).encode(errors="backslashreplace")).hexdigest()[:12]


def key_of(slot: _Slot) -> Key:
    return digest_of(slot[0]), slot[1]


def without_digest(name: str) -> str:
    return _DIGEST.sub("", name)


def shown_as(slot: _Slot, name: str) -> _Slot:
    """`slot` under another name, with the same key."""
    if name != slot[0] and digest_of(name) != (digest := digest_of(slot[0])):
        name += f"[#{digest}]"
    return name, slot[1]


def veiled(slot: _Slot, models: Sequence[str]) -> _Slot:
    """For a case whose agent's secrets are not known yet: its file, function and model."""
    function = found[0] if (found := _TEST_FUNCTION.match(slot[0])) else ""
    ids = slot[0].removeprefix(function)
    own = [model for model in models if re.search(rf"[\[-]{re.escape(model)}[\]-]", ids)]
    return shown_as(slot, f"{function}[{max(own, key=len)}]" if own else function)


def planned_slot(execution: SavedExecution) -> _Slot:
    """Its name and repetition, with the key under which it was planned."""
    digest = dict(execution.entries[0].properties).get(NAME_DIGEST_PROPERTY)
    return execution.name + (f"[#{digest}]" if digest else ""), execution.iteration or 1


def still_due(due: Iterable[_Slot], executions: Sequence[SavedExecution] = ()) -> list[_Slot]:
    """What was begun or is due, less what is finished; redacted, under its first name, sorted."""
    left: dict[Key, _Slot] = {}
    for slot in (*(planned_slot(each) for each in executions if not each.is_finished), *due):
        left.setdefault(key_of(slot), slot)
    for each in executions:
        if left and each.is_finished:
            left.pop(key_of(planned_slot(each)), None)
    return sorted(shown_as(slot, redacted(slot[0])) for slot in left.values())

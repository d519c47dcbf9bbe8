"""Which executions a suite has still to do, under names that are safe to save.

An agent's own secrets are known only once its test runs, so the name of a case that is merely due
cannot be redacted. All of it that may come from data is saved as a digest.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256

from aitest_evidence.redaction.redactor import saved_name
from aitest_evidence.views.executions import SavedExecution

_Slot = tuple[str, int]

_TEST_FUNCTION = re.compile(r"[^\[]+\.py(::\w+)+(?=\[|\Z)")
_DIGEST = re.compile(r"\[#[0-9a-f]{12}\]")


def veiled(slots: Iterable[_Slot]) -> set[_Slot]:
    """Each case and repetition as it is saved while it is due. Veiling it again changes nothing."""
    return {(_veiled(saved_name(name)), repetition) for name, repetition in slots}


def _veiled(name: str) -> str:
    function = found[0] if (found := _TEST_FUNCTION.match(name)) else ""
    rest = name.removeprefix(function)
    if not rest or _DIGEST.fullmatch(rest):
        return name
    return f"{function}[#{sha256(name.encode(errors='backslashreplace')).hexdigest()[:12]}]"


def still_due(due: Iterable[_Slot], executions: Sequence[SavedExecution]) -> list[_Slot]:
    """What is due or was begun, less what is finished; veiled and sorted."""
    begun = {(each.name, each.iteration or 1) for each in executions}
    finished = {(each.name, each.iteration or 1) for each in executions if each.is_finished}
    left = veiled(begun.union(due) - finished)
    return sorted(left - veiled(finished)) if left else []

"""The name under which a case is saved, and so is found again by a replay and by resuming."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from aitest_engine.agent import CopilotEval
from aitest_engine.guards.redaction import Redactor
from aitest_evidence.redaction.index import Secret
from aitest_evidence.redaction.redactor import PLACEHOLDER, saved_name

Slot = tuple[str, int]
"""A case's saved name and its repetition."""

OUTSIDE = "(outside any execution)"
"""The name of the runs that belong to no case."""


def slot_of(name: str, iteration: int | None) -> Slot:
    """That of a saved entry."""
    return saved_name(name), iteration or 1


def secrets_behind(redacted: str, name: str) -> list[Secret]:
    """What the placeholders stand for, where `redacted` is how `name` was saved."""
    parts = PLACEHOLDER.split(redacted)  # Each text is followed by a label and a form.
    found = re.fullmatch("(.+)".join(map(re.escape, parts[::3])), name, re.DOTALL)
    pairs = zip(parts[1::3], found.groups(), strict=True) if found else ()
    return [Secret(label, value) for label, value in pairs if not PLACEHOLDER.search(value)]


class CaseNames:
    """It knows only the environment's secrets, so a name is the same whichever tests have run."""

    def __init__(self) -> None:
        self._redactor = Redactor(for_one_conversation=True)
        self._redactor.learn(CopilotEval())
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)  # By the saved name.

    def saved(self, name: str) -> str:
        return self._redactor.name(name)

    def slot(self, name: str, iteration: int | None) -> Slot:
        return slot_of(self.saved(name), iteration)

    def apart(self, name: str, siblings: Iterable[str] = ()) -> str:
        """`name`, with a number if an earlier case differs from it only in a secret.

        The order is that of `siblings`, which are read once, and then that of the calls.
        """
        saved = self.saved(name)
        if saved != name and name not in self._numbers[saved]:
            for each in siblings:
                self._number(each, self.saved(each))
        number = self._number(name, saved)
        return name if saved == name or number == 1 else f"{name} #{number}"

    def _number(self, name: str, saved: str) -> int:
        alike = self._numbers[saved]
        return alike.setdefault(name, len(alike) + 1)

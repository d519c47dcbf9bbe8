"""The name under which a case is saved, and so is found again by a replay and by resuming."""

from __future__ import annotations

from collections.abc import Iterable

from aitest_engine.agent import CopilotEval
from aitest_engine.guards.redaction import Redactor
from aitest_evidence.redaction.redactor import saved_name

Slot = tuple[str, int]
"""A case's saved name and its repetition."""

OUTSIDE = "(outside any execution)"
"""The name of the runs that belong to no case."""


def slot_of(name: str, iteration: int | None) -> Slot:
    """That of a saved entry."""
    return saved_name(name), iteration or 1


class CaseNames:
    """It knows only the environment's secrets, so a name is the same whichever tests have run."""

    def __init__(self) -> None:
        self._redactor = Redactor(for_one_conversation=True)
        self._redactor.learn(CopilotEval())

    def saved(self, name: str) -> str:
        return self._redactor.name(name)

    def slot(self, name: str, iteration: int | None) -> Slot:
        return slot_of(self.saved(name), iteration)

    def apart(self, name: str, cases: Iterable[str]) -> str:
        """`name`, with a number if an earlier one of `cases` differs from it only in a secret."""
        if (saved := self.saved(name)) == name:
            return name
        alike = [each for each in dict.fromkeys([*cases, name]) if self.saved(each) == saved]
        return name if alike[0] == name else f"{name} #{alike.index(name) + 1}"

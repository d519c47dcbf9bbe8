"""Which executions are due, so that a resumed suite cannot become complete by leaving some out."""

from __future__ import annotations

from collections.abc import Iterable

from aitest_engine.suite.names import Slot
from aitest_evidence.views.due import veiled


class Agenda:
    """It holds each slot veiled, since that is how an earlier attempt saved what it owed."""

    def __init__(self, owed: Iterable[Slot] = (), *, was_incomplete: bool = False) -> None:
        """`owed` is what the attempt that is resumed left to do."""
        self._owed, self._was_incomplete = veiled(owed), was_incomplete
        self._selected: set[Slot] = set()
        self._evals: set[Slot] = set()
        self._undone: set[Slot] = set()

    def select(self, slots: Iterable[Slot], evals: Iterable[Slot] = ()) -> None:
        """This attempt runs these, unless they are finished. `evals` are known to need runs."""
        self._selected.update(veiled(slots))
        self._evals.update(veiled(evals))

    def leave_undone(self, slot: Slot) -> None:
        self._undone |= veiled([slot])

    def mark_started(self, slot: Slot) -> None:
        """From now on its entries say whether it is finished."""
        self._evals -= veiled([slot])

    def due(self, *, if_cut_short: bool) -> set[Slot]:
        """What a later attempt must select, unless it is finished."""
        if if_cut_short:
            return self._owed | self._evals | self._undone
        return (self._owed - self._selected) | self._undone

    @property
    def why_incomplete(self) -> str | None:
        if left_out := self._owed - self._selected:
            return (
                f"This attempt left out {len(left_out)} of the executions that the resumed one"
                f" still had to do, such as {min(left_out)[0]}. Resume with the same selection"
            )
        if self._was_incomplete and not self._selected:
            return "The resumed attempt was incomplete, and this one selected no test"
        return None

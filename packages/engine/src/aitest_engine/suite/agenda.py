"""Which executions are due, so that a resumed suite cannot become complete by leaving some out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aitest_engine.suite.names import Slot
from aitest_evidence.views.due import Key, key_of, shown_as, veiled


class Agenda:
    """It holds each slot under a name that may be saved."""

    def __init__(
        self, models: Sequence[str], owed: Iterable[Slot] = (), *, was_incomplete: bool = False
    ) -> None:
        """`owed` is what the attempt that is resumed left to do."""
        self._models, self._was_incomplete = models, was_incomplete
        self._owed = {key_of(slot): slot for slot in owed}
        self._selected: set[Key] = set()
        self._evals: dict[Key, Slot] = {}
        self._undone: list[Slot] = []

    def select(self, slots: Iterable[Slot], evals: Iterable[Slot] = ()) -> None:
        """This attempt runs these, unless they are finished. `evals` are known to need runs."""
        self._selected.update(map(key_of, slots))
        self._evals.update((key_of(slot), veiled(slot, self._models)) for slot in evals)

    def leave_undone(self, slot: Slot, redacted_name: str) -> None:
        self._undone.append(shown_as(slot, redacted_name))

    def mark_started(self, slot: Slot) -> None:
        """From now on its entries say whether it is finished."""
        self._evals.pop(key_of(slot), None)

    def due(self, *, if_cut_short: bool) -> list[Slot]:
        """What a later attempt must select, unless it is finished. Fuller names come first."""
        if if_cut_short:
            return [*self._undone, *self._owed.values(), *self._evals.values()]
        return [*self._undone, *self.left_out]

    @property
    def left_out(self) -> list[Slot]:
        return [slot for key, slot in self._owed.items() if key not in self._selected]

    @property
    def why_incomplete(self) -> str | None:
        if left_out := self.left_out:
            return (
                f"This attempt left out {len(left_out)} of the executions that the resumed one"
                " still had to do. Resume with the same selection"
            )
        if self._was_incomplete and not self._selected:
            return "The resumed attempt was incomplete, and this one selected no test"
        return None

"""What passes between a suite and its runners. It can be pickled, for another process."""

from __future__ import annotations

from dataclasses import dataclass

from aitest_engine.guards.allowance import Spent
from aitest_engine.models.replay.recording import Sham
from aitest_engine.suite.names import Slot
from aitest_evidence.views.due import Key, key_of


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """What a runner must know of its suite."""

    obstacle: str | None
    """Why no evidence could be saved, if that is so."""
    journal: str
    has_budget: bool
    budget_counts_cost: bool
    is_recording: bool
    finished: frozenset[Key]
    """What an earlier attempt has done."""
    redacted_names: dict[str, str]
    """The names from which an earlier attempt took an agent's secret, by their digests."""

    def has_finished(self, slot: Slot) -> bool:
        return key_of(slot) in self.finished


@dataclass(frozen=True, kw_only=True)
class RunEnded:
    """Sent again, with the same `order`, if the result is amended."""

    entry: str
    """Encoded, and without its test's outcome."""
    slot: Slot
    """As it was planned. An agent's own secret may make the entry's name another."""
    position: int
    """The test's place in the file."""
    order: int
    """The run's place among those of its test, by when it started."""
    runtime: str | None


@dataclass(frozen=True, kw_only=True)
class ExecutionEnded:
    verdict: str
    """An encoded entry without a result."""
    problems: list[str]


@dataclass(frozen=True)
class FailedWithoutRun:
    """It has no entry, so nothing else in the file would show its error."""

    slot: Slot
    error: str
    case: str
    """The name to show, without secrets."""


@dataclass(frozen=True)
class OverBudget:
    """The budget kept an execution from starting, or from finishing."""

    slot: Slot | None
    """As it was planned; None for a call outside any execution."""
    reason: str
    case: str = "a call outside any test"
    """The name to show, without secrets."""


@dataclass(frozen=True)
class Challenged:
    case: str
    survived: tuple[Sham, ...] | None
    """The shams against which it still passed; None if it is exempt."""
    obstacle: str | None = None
    """What kept it from meeting a sham, so that its failure there shows nothing."""


Notice = Challenged | RunEnded | ExecutionEnded | FailedWithoutRun | OverBudget | Spent

"""The gates on pass rates, which decide whether failed evals fail the command."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from aitest_evidence.views.executions import SavedExecution, by_case

MIN_PASS_RATE_PROPERTY = "aitest.min_pass_rate"
"""On the entries of a case that has its own gate."""


@dataclass(frozen=True)
class Gate:
    subject: str | None
    """The case or the model that it covers; None for the whole suite."""
    minimum: Decimal
    passed: int
    counted: int

    @property
    def is_met(self) -> bool:
        return self.counted > 0 and Fraction(100 * self.passed, self.counted) >= self.minimum

    def describe(self) -> str:
        subject = "gate" if self.subject is None else f"gate for {self.subject}"
        if not self.counted:
            return f"{subject} FAILED: it has no passed or failed execution to count"
        # Rounded down, so that a rate just short of the threshold never prints as reaching it.
        rate = 10_000 * self.passed // self.counted / 100
        return (
            f"{subject} {'met' if self.is_met else 'FAILED'}: {self.passed} of {self.counted}"
            f" executions passed ({rate:g}%), and {self.minimum}% is required"
        )


class Gates:
    """The gate of each case that has its own, and the suite's for the rest, model by model."""

    def __init__(
        self,
        executions: Iterable[SavedExecution],
        suite_minimum: Decimal | None,
        *,
        models: Sequence[str],
        without_runs: Mapping[str, str],
    ) -> None:
        """`without_runs` has the percentage of each gated case that was due, and saved nothing."""
        self.all = [Gate(case, Decimal(rate), 0, 0) for case, rate in without_runs.items()]
        self._forgiven: set[str | None] = set()
        self.suite_is_idle = False
        """True if each counted execution has a gate of its own, so that those decide alone."""
        counted = [execution for execution in executions if execution.counts]
        cases = by_case(each for each in counted if _own_minimum(each) is not None)
        names_differ = len({name for name, _ in cases}) == len(cases)
        for (name, model), found in cases.items():
            subject = name if names_differ else f"{name} on {model}"
            self._apply(subject, percentage(_own_minimum(found[-1])), found)
        if suite_minimum is not None:
            self._apply_to_the_rest(suite_minimum, counted, models)

    def _apply_to_the_rest(
        self, minimum: Decimal, counted: list[SavedExecution], models: Sequence[str]
    ) -> None:
        groups: dict[str | None, list[SavedExecution]] = defaultdict(list, {m: [] for m in models})
        for execution in counted:
            groups[execution.chosen_model].append(execution)
        applied = len(self.all)
        for model, found in (groups or {None: []}).items():
            rest = [execution for execution in found if _own_minimum(execution) is None]
            if rest or not found:
                others = "the tests that take no model" if len(groups) > 1 else None
                self._apply(model or others, minimum, rest)
        self.suite_is_idle = len(self.all) == applied

    def _apply(self, subject: str | None, minimum: Decimal, found: list[SavedExecution]) -> None:
        gate = Gate(subject, minimum, sum(not each.failed for each in found), len(found))
        self.all.append(gate)
        if gate.is_met:
            self._forgiven.update(each.id for each in found if _can_be_forgiven(each))

    def forgives(self, execution_id: str | None, phase: str) -> bool:
        """Whether a gate that is met covers this failure. It covers only those of a test's body."""
        return phase == "call" and execution_id is not None and execution_id in self._forgiven

    @property
    def are_met(self) -> bool:
        return all(gate.is_met for gate in self.all)


def _own_minimum(execution: SavedExecution) -> str | None:
    rate = dict(execution.entries[0].properties).get(MIN_PASS_RATE_PROPERTY)
    return None if rate is None else str(rate).removesuffix(".0")


def _can_be_forgiven(execution: SavedExecution) -> bool:
    """Not chance but broken set-up, or a recording that is out of date, is behind these endings."""
    return not (execution.has_ending("startup_error") or execution.has_ending("replay_drift"))


def percentage(value: object) -> Decimal:
    """The rate exactly as it was written, which a float would not keep."""
    with suppress(InvalidOperation):
        if 0 <= (rate := Decimal(str(value))) <= 100:
            return rate
    raise ValueError(f"expected a percentage from 0 to 100, such as 80, not {value!r}")

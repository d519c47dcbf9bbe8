"""The gates on pass rates, which decide whether failed evals fail the command."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from fractions import Fraction

MIN_PASS_RATE_PROPERTY = "aitest.min_pass_rate"
"""On the entries of a case that has its own gate, for whoever gates the merged shards."""


@dataclass
class PassRateGate:
    """One threshold, and the saved outcomes that it is held against."""

    case: str | None
    """The one case that it covers; None for the suite's gate."""
    minimum: Decimal
    outcomes: Counter[str] = field(default_factory=Counter)

    @property
    def counted(self) -> int:
        return self.outcomes["passed"] + self.outcomes["failed"]

    @property
    def is_met(self) -> bool:
        passed = self.outcomes["passed"]
        return self.counted > 0 and Fraction(100 * passed, self.counted) >= self.minimum

    def describe(self) -> str:
        subject = "gate" if self.case is None else f"gate for {self.case}"
        if not self.counted:
            return f"{subject} FAILED: it has no passed or failed run to count"
        passed = self.outcomes["passed"]
        # Rounded down, so that a rate just short of the threshold never prints as reaching it.
        rate = 10_000 * passed // self.counted / 100
        return (
            f"{subject} {'met' if self.is_met else 'FAILED'}: {passed} of {self.counted} runs"
            f" passed ({rate:g}%), and {self.minimum}% is required"
        )


class Gates:
    """The suite's gate, and those of the cases that a marker takes out of it."""

    def __init__(
        self,
        suite_minimum: Decimal | None,
        case_minimums: Mapping[str, str],
        outcomes: Iterable[tuple[str, str]],
    ) -> None:
        self._suite = None if suite_minimum is None else PassRateGate(None, suite_minimum)
        self._cases = {
            case: PassRateGate(case, Decimal(rate)) for case, rate in case_minimums.items()
        }
        for case, outcome in outcomes:
            if gate := self._cases.get(case, self._suite):
                gate.outcomes[outcome] += 1
        self.all = list(self._cases.values())
        self.suite_is_idle = False
        """True if each counted run has a gate of its own, so that those gates decide alone."""
        if self._suite:
            self.suite_is_idle = not self._suite.counted and any(g.counted for g in self.all)
            self.all += [] if self.suite_is_idle else [self._suite]

    def forgive(self, case: str) -> bool:
        gate = self._cases.get(case, self._suite)
        return gate is not None and gate.is_met

    @property
    def are_met(self) -> bool:
        return all(gate.is_met for gate in self.all)


def percentage(value: object) -> Decimal:
    """The rate exactly as it was written, which a float would not keep."""
    with suppress(InvalidOperation):
        if 0 <= (rate := Decimal(str(value))) <= 100:
            return rate
    raise ValueError(f"expected a percentage from 0 to 100, such as 80, not {value!r}")

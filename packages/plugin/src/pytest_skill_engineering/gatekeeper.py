"""Applying the gates to pytest's count of failures."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_skill_engineering.gate import Gates
    from pytest_skill_engineering.ledger import Ledger

_DRY_RUNS = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")


class Gatekeeper:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._failed_calls: dict[tuple[str, object], list[str]] = defaultdict(list)
        self.case_minimums: dict[str, str] = {}
        self.forgiven = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note the executions behind the failures that pytest counts and a gate could forgive."""
        test = (report.nodeid, getattr(report, "worker_id", None))
        if str(report.outcome) == "rerun":  # Its failed subtests are no longer counted.
            self._failed_calls.pop(test, None)
        elif report.failed and report.when == "call" and not hasattr(report, "wasxfail"):
            self._failed_calls[test].append(getattr(report, "aitest_execution", ""))

    def gates(self, ledger: Ledger | None) -> Gates | None:
        """The gates as they stand, or None if there are none to apply."""
        minimum = self._config.getoption("aitest_min_pass_rate")
        if minimum is None and not self.case_minimums:
            return None
        if any(self._config.getoption(option, None) for option in _DRY_RUNS):
            return None
        from pytest_skill_engineering.gate import Gates

        outcomes = ((case, entry.outcome) for case, entry in (ledger.entries() if ledger else ()))
        return Gates(minimum, self.case_minimums, outcomes)

    def forgive(self, session: pytest.Session, ledger: Ledger) -> None:
        if gates := self.gates(ledger):
            executions = (each for test in self._failed_calls.values() for each in test)
            # Drift is no sample that went badly. It says that the recording no longer holds.
            drifted = ledger.drifted()
            cases = (ledger.case_of(each) for each in executions if each not in drifted)
            self.forgiven = sum(map(gates.forgive, filter(None, cases)))
            # Not the exit status itself, which may have other causes, such as too little coverage.
            session.testsfailed -= self.forgiven

"""Gives each run its recording: that of the test in which it starts."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from aitest_engine import Cue, Recording, Replay
from aitest_evidence import ComparisonRole, EvalResult
from pytest_skill_engineering.execution import Execution
from pytest_skill_engineering.tracker import Tracker


class Cues:
    """It follows the tests, since a conversation may outlive the one that opened it."""

    def __init__(self, recording: Recording, tracker: Tracker) -> None:
        self._recording, self._tracker = recording, tracker
        self._current: tuple[Execution, Replay] | None = None

    def take(self, role: ComparisonRole | None, prompt: str) -> Cue:
        execution = self._tracker.execution
        if self._current is None or self._current[0] is not execution:
            name = execution.redactor.text(execution.case)  # As it is saved.
            self._current = execution, self._recording.replay(name, execution.iteration)
        return self._current[1].take(role, prompt)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """After drift a test has shown nothing, even if its own assertions hold."""
        yield
        _fail_on_drift(self._tracker.execution.results)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        before = len(self._tracker.execution.results)
        yield
        _fail_on_drift(self._tracker.execution.results[before:])

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Drift is not the failure that `xfail` expects, nor a reason to skip."""
        report = yield
        if report.skipped and (drift := _drift(self._tracker.execution.results)):
            report.outcome, report.longrepr = "failed", drift
            vars(report).pop("wasxfail", None)
        return report


def _drift(results: list[EvalResult]) -> str | None:
    drifted = (result for result in results if result.stop_reason == "replay_drift")
    return next((f"replay_drift: {result.error}" for result in drifted), None)


def _fail_on_drift(results: list[EvalResult]) -> None:
    if drift := _drift(results):
        pytest.fail(drift, pytrace=False)

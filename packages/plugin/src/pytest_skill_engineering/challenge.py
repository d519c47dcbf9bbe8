"""Runs each test that passed again, against each sham model, without reporting those runs."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext
from typing import Any

import pytest

from aitest_engine import Execution
from aitest_engine.models.replay.recording import SHAMS, Sham
from aitest_engine.suite.notices import Challenged
from aitest_evidence import EvalResult
from pytest_skill_engineering import settings
from pytest_skill_engineering.held_fixtures import HeldFixtures
from pytest_skill_engineering.link import LINK
from pytest_skill_engineering.watch import Watch


class Challenge:
    """The shams run in the middle of the test's teardown: after that of its own fixtures, and
    before that of the wider ones, whose errors and runs therefore still belong to the test.
    """

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._fixtures: HeldFixtures | None = None
        self._mimicked: list[EvalResult] = []

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        __tracebackhide__ = True
        if self._watch.is_in_a_sham:
            return (yield)
        self._fixtures, self._mimicked = HeldFixtures(item, nextitem), []
        with self._fixtures.held_if(lambda: self._choose_runs(item)):
            return (yield)

    def _choose_runs(self, item: pytest.Item) -> list[EvalResult]:
        if not (self._watch.has_tracker and self._watch.tracker.has_passed_so_far):
            return []
        real = self._watch.tracker.execution
        real.abandon_runs()
        if real.results and not real.drift():
            if settings.marked(item, "challenge") is not False:
                self._mimicked = real.to_challenge()
            if not self._mimicked:
                self._post(item, None)
        return self._mimicked

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        fixtures = self._fixtures if call.when == "teardown" else None
        if fixtures and fixtures.are_held:
            self._fixtures = None
            if call.excinfo is None:
                self._try_the_shams(item, fixtures)
            fixtures.release(call)
        return (yield)

    def _try_the_shams(self, item: pytest.Item, fixtures: HeldFixtures) -> None:
        survived, obstacle = [], None
        for sham in SHAMS:
            with self._watch.against(sham, self._mimicked):
                reports = fixtures.run_again()
                cause = _obstacle(self._watch.tracker.execution, reports)
            if cause:
                obstacle = obstacle or cause
            elif all(report.passed for report in reports):
                survived.append(sham)
        self._post(item, tuple(survived), obstacle)

    def _post(
        self, item: pytest.Item, survived: tuple[Sham, ...] | None, obstacle: str | None = None
    ) -> None:
        real = self._watch.tracker.execution
        item.config.stash[LINK].post(
            Challenged(real.redactor.name(real.slot[0]), survived, obstacle)
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, Any, Any]:
        value = yield
        if self._watch.is_in_a_sham and isinstance(value, pytest.Subtests):
            # A subtest reports itself. Without that, its failure is simply the test's.
            vars(value)["test"] = lambda *_, **__: nullcontext()
        return value


def _obstacle(execution: Execution, reports: list[pytest.TestReport]) -> str | None:
    """What kept the test from its sham, if anything did."""
    results, drift = execution.own_results, execution.drift()
    if any(result.turns for result in results) and not drift:
        return None
    crashes = (getattr(report.longrepr, "reprcrash", None) for report in reports)
    causes = [drift, *(r.error for r in results), *(c and c.message for c in crashes)]
    cause = next(filter(None, causes), "it made no run")
    return execution.redactor.text(cause).partition("\n")[0][:200]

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

_TIME_LIMIT = pytest.StashKey[object]()
_SHARED_WITH_SHAMS = (
    "The sham models ran with this test's wider fixtures, and may have changed them. If that caused"
    " this error, mark the test aitest(challenge=False)."
)


class Challenge:
    """The shams run in the middle of the test's teardown: after that of its own fixtures, and
    before that of the wider ones, whose errors and runs therefore still belong to the test.
    """

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._fixtures: HeldFixtures | None = None
        self._mimicked: list[EvalResult] = []
        self._crash_in_cleanup: str | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None]:
        __tracebackhide__ = True
        if self._fixtures:  # This is a sham's teardown, or the rest of the test's.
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
        if call.when == "teardown" and self._watch.is_in_a_sham:
            is_a_check = (AssertionError, pytest.fail.Exception, pytest.skip.Exception)
            if call.excinfo and not call.excinfo.errisinstance(is_a_check):
                self._crash_in_cleanup = call.excinfo.exconly()
        elif call.when == "teardown" and self._fixtures:
            try:
                if self._fixtures.are_held:
                    self._finish_teardown(item, call, self._fixtures)
            finally:
                self._fixtures = None
        return (yield)

    def _finish_teardown(
        self, item: pytest.Item, call: pytest.CallInfo[None], fixtures: HeldFixtures
    ) -> None:
        own_error = call.excinfo
        if own_error:
            has_passed = own_error.errisinstance((pytest.skip.Exception, pytest.xfail.Exception))
            self._mimicked = self._choose_runs(item) if has_passed else []
        if self._mimicked:
            self._try_the_shams(item, fixtures)
            _restart_time_limit(item)
        fixtures.release(call)
        if self._mimicked and call.excinfo is not own_error:
            item.add_report_section("teardown", "aitest", _SHARED_WITH_SHAMS)

    def _try_the_shams(self, item: pytest.Item, fixtures: HeldFixtures) -> None:
        survived, obstacle = [], None
        for sham in SHAMS:
            _restart_time_limit(item)
            self._crash_in_cleanup = None
            with self._watch.against(sham, self._mimicked):
                *test, teardown = reports = fixtures.run_again()
                has_passed = all(report.passed for report in test)
                # Such a crash fails the test, but no check has caught the sham.
                crash = self._crash_in_cleanup if has_passed else None
                cause = _obstacle(self._watch.tracker.execution, reports, crash)
            if cause:
                obstacle = obstacle or cause
            elif has_passed and not teardown.failed:
                survived.append(sham)
        self._post(item, tuple(survived), obstacle)

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(
        self, item: pytest.Item, settings: Any
    ) -> Generator[None, Any, Any]:
        if not settings.func_only:
            item.stash[_TIME_LIMIT] = settings
        return (yield)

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


def _restart_time_limit(item: pytest.Item) -> None:
    """pytest-timeout's, which a sham would otherwise share with the test, and end by failing."""
    if _TIME_LIMIT in item.stash:
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=item.stash[_TIME_LIMIT])


def _obstacle(
    execution: Execution, reports: list[pytest.TestReport], crash_in_cleanup: str | None
) -> str | None:
    """What kept the test from its sham, if anything did."""
    results, drift = execution.own_results, execution.drift()
    if any(result.turns for result in results) and not (drift or crash_in_cleanup):
        return None
    crashes = (getattr(report.longrepr, "reprcrash", None) for report in reports)
    causes = [drift, crash_in_cleanup, *(r.error for r in results)]
    causes += (crash and crash.message for crash in crashes)
    cause = next(filter(None, causes), "it made no run")
    return execution.redactor.text(cause).partition("\n")[0][:200]

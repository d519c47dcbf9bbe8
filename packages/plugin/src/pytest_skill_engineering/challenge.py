"""Runs each test that passed again, against each sham model, without reporting those runs."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext
from typing import Any, cast

import pytest

# pytest has no public way to run a test again. pytest-rerunfailures uses this one too.
from _pytest.runner import runtestprotocol

from aitest_engine import Execution
from aitest_engine.models.replay.recording import SHAMS
from aitest_engine.suite.notices import Challenged
from pytest_skill_engineering import settings
from pytest_skill_engineering.link import LINK
from pytest_skill_engineering.watch import Watch


class Challenge:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    # The innermost wrapper, so that a time limit on the test holds for its shams too.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        done = yield
        real = self._watch.tracker.execution if self._watch.has_tracker else None
        if real is None or real.verdict.outcome != "passed" or not real.results:
            return done
        mimicked = real.to_challenge() if settings.marked(item, "challenge") is not False else []
        survived, properties = [], list(item.user_properties)
        obstacle = drift = None
        for sham in SHAMS if mimicked else ():
            # Wider fixtures stay until the last sham, since its test's parent comes next.
            following = nextitem if sham == SHAMS[-1] else cast("pytest.Item", item.parent)
            with self._watch.against(sham, mimicked):
                reports = runtestprotocol(item, log=False, nextitem=following)
            execution = self._watch.tracker.execution
            # The last test of a scope has its wider fixtures set up again, and their runs replayed.
            drift = drift or execution.drift()
            if cause := _obstacle(execution, reports):
                obstacle = obstacle or cause
            elif all(report.passed for report in reports):
                survived.append(sham)
        item.user_properties[:] = properties
        case = real.redactor.name(real.slot[0])
        notice = Challenged(case, tuple(survived), obstacle)
        if drift or not mimicked:
            notice = Challenged(case, None, fixture_drifted=bool(drift))
        item.config.stash[LINK].post(notice)
        return done

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, Any, Any]:
        value = yield
        if self._watch.is_in_a_sham and isinstance(value, pytest.Subtests):
            # A subtest reports itself. Without that, its failure is simply the test's.
            vars(value)["test"] = lambda *_, **__: nullcontext()
        return value


def _obstacle(execution: Execution, reports: list[pytest.TestReport]) -> str | None:
    """What kept the test from its sham, if anything did."""
    results = execution.own_results
    if any(result.turns for result in results):
        return None
    crashes = (getattr(report.longrepr, "reprcrash", None) for report in reports)
    causes = [*(r.error for r in results), *(c and c.message for c in crashes)]
    cause = next(filter(None, causes), "it made no run")
    return execution.redactor.text(cause).partition("\n")[0][:200]

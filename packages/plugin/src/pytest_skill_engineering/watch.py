"""Notices the first run, by a fixture or by a direct call, and only then loads the tracker."""

from __future__ import annotations

import threading
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import aitest_host
from pytest_skill_engineering.items import PROPERTIES_AT_COLLECTION, TMP_PATH, Moment

if TYPE_CHECKING:
    from aitest_engine import CopilotEval, Execution, Harness
    from pytest_skill_engineering.tracker import Tracker


class Watch:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._moment = Moment()
        self._lock = threading.Lock()  # A test may start runs from several threads.
        self._tracker: Tracker | None = None
        aitest_host.in_this_process.append(self)

    def pytest_unconfigure(self) -> None:
        if self in aitest_host.in_this_process:
            aitest_host.in_this_process.remove(self)

    @property
    def tracker(self) -> Tracker:
        from pytest_skill_engineering.tracker import Tracker

        with self._lock:
            self._tracker = self._tracker or Tracker(self._config, self._moment)
            return self._tracker

    def supervise(self, agent: CopilotEval, own: Harness | None) -> Harness:
        __tracebackhide__ = True
        return self.tracker.supervise(agent, own)

    def current_execution(self) -> Execution | None:
        return self._tracker.execution if self._tracker and self._moment.item else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._moment.item, self._moment.phase = item, "setup"
        item.stash.setdefault(PROPERTIES_AT_COLLECTION, len(item.user_properties))
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._moment.phase = "call"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._moment.phase = "teardown"

    def pytest_runtest_logfinish(self) -> None:
        self._moment.item = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        value = yield
        if request.fixturename == "tmp_path" and isinstance(value, Path):
            request.node.stash[TMP_PATH] = value
        elif isinstance(value, pytest.TempPathFactory):
            self._moment.folders = value
        return value

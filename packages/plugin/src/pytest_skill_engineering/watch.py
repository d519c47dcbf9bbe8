"""Notices the first run, by a fixture or by a direct call, and only then loads the tracker."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import aitest_host
from pytest_skill_engineering.items import (
    PROPERTIES_AT_COLLECTION,
    TMP_PATH,
    Moment,
    WiderFixture,
    uses_evals,
)
from pytest_skill_engineering.parameters import parameter_ids

if TYPE_CHECKING:
    from aitest_engine import CopilotEval, Execution, Harness
    from aitest_engine.models.replay.recording import Sham
    from aitest_evidence import EvalResult
    from pytest_skill_engineering.tracker import Tracker


class Watch:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._moment = Moment()
        self._parameters: dict[str, dict[str, str]] = {}
        self._lock = threading.Lock()  # A test may start runs from several threads.
        self._tracker: Tracker | None = None
        aitest_host.in_this_process.append(self)

    def pytest_unconfigure(self) -> None:
        if self in aitest_host.in_this_process:
            aitest_host.in_this_process.remove(self)

    @property
    def has_tracker(self) -> bool:
        return self._tracker is not None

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
        try:
            yield
        except (Exception, pytest.fail.Exception):
            if uses_evals(item):  # A fixture may fail before ours has loaded the tracker.
                with suppress(pytest.fail.Exception):
                    _ = self.tracker
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._moment.phase = "call"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._moment.phase = "teardown"

    def pytest_runtest_logfinish(self) -> None:
        self._moment.item = None

    @contextmanager
    def against(self, sham: Sham, mimicked: list[EvalResult]) -> Iterator[None]:
        self._moment.sham = sham, mimicked
        yield  # An exception ends the session, and the sham's fixtures are then still to go.
        self._moment.sham = None

    @property
    def is_in_a_sham(self) -> bool:
        return self._moment.sham is not None

    def _key_of(self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest) -> str:
        """With its parameters, and those of the fixtures that it needs, which make it another."""
        name, item = fixturedef.argname, self._moment.item
        ids = {
            key: id_
            for needed in fixturedef.argnames
            for key, id_ in self._parameters.get(needed, {}).items()
        }
        if item and hasattr(request, "param"):
            ids[name] = parameter_ids(item).get(name, "")
        self._parameters[name] = ids
        return f"{request.node.nodeid}::{name}" + f"[{'-'.join(ids.values())}]" * bool(ids)

    def _enter(self, fixture: WiderFixture | None) -> None:
        self._moment.fixture = fixture

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        outer = self._moment.fixture
        key = None if fixturedef.scope == "function" else self._key_of(fixturedef, request)
        if key:  # Finalizers run last first, so these two enclose the fixture's own.
            request.addfinalizer(partial(self._enter, None))
            self._enter(WiderFixture(key))
        try:
            value = yield
        finally:
            self._enter(outer)
        if key:
            request.addfinalizer(partial(self._enter, WiderFixture(f"{key} (teardown)")))
        if request.fixturename == "tmp_path" and isinstance(value, Path):
            request.node.stash[TMP_PATH] = value
        elif isinstance(value, pytest.TempPathFactory):
            self._moment.folders = value
        return value

"""The fixtures. The first to be set up loads the engine and starts following the tests."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skill_engineering.items import PROPERTIES_AT_COLLECTION, TMP_PATH, uses_evals

if TYPE_CHECKING:
    from pytest_skill_engineering.fixture_types import AbRun, EvalRunner, SessionOpener
    from pytest_skill_engineering.tracker import Tracker

_CURRENT_TEST = pytest.StashKey[pytest.Item]()


@pytest.fixture(scope="session")
def _aitest_tracker(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Tracker:
    from pytest_skill_engineering.tracker import start_tracking

    return start_tracking(pytestconfig.stash[_CURRENT_TEST], tmp_path_factory)


@pytest.fixture(scope="session")
def copilot_eval(_aitest_tracker: Tracker) -> EvalRunner:
    """`await copilot_eval(agent, prompt)` runs a Copilot session, and records it as evidence."""

    async def run(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return await _aitest_tracker.execution_for_a_run().run(*arguments, **keywords)

    return run


@pytest.fixture(scope="session")
def copilot_session(_aitest_tracker: Tracker) -> SessionOpener:
    """`async with copilot_session(agent) as chat` records each `await chat.send(prompt)`."""
    from aitest_engine import open_session

    # A conversation may outlive a test. Each message belongs to the test that sends it.
    current = _aitest_tracker.execution_for_a_run
    return lambda agent: open_session(agent, harness=current().harness(agent, sender=current))


@pytest.fixture
def ab_run(_aitest_tracker: Tracker, tmp_path: Path) -> AbRun:
    """`await ab_run(baseline, treatment, prompt)` runs and records two agents, each in a copy."""

    async def compare(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return await _aitest_tracker.execution_for_a_run().compare(*arguments, **keywords)

    return compare


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[_CURRENT_TEST] = item
    item.stash.setdefault(PROPERTIES_AT_COLLECTION, len(item.user_properties))


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, object, object]:
    value = yield
    if request.fixturename == "tmp_path" and isinstance(value, Path):
        request.node.stash[TMP_PATH] = value
    return value


# The innermost wrapper, so that pytest-asyncio finds the marker when it resumes.
@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_pycollect_makeitem(obj: object) -> Generator[None, Any, Any]:
    """Let an async eval run in pytest-asyncio's strict mode without a marker of its own."""
    items = yield
    if isinstance(items, list) and inspect.iscoroutinefunction(obj):
        for item in filter(uses_evals, items):
            claimed = "anyio_backend" in item.fixturenames or item.get_closest_marker("asyncio")
            if not claimed and item.config.pluginmanager.has_plugin("asyncio"):
                item.add_marker("asyncio")
    return items

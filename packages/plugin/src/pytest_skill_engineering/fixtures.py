"""The fixtures. The first to be set up loads the engine and starts following the tests."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_skill_engineering.fixture_types import AbRun, EvalRunner, SessionOpener
    from pytest_skill_engineering.runner import Runner

_CURRENT_TEST = pytest.StashKey[pytest.Item]()
_TMP_PATH = pytest.StashKey[Path]()
PROPERTIES_AT_COLLECTION = pytest.StashKey[int]()


def uses_evals(item: object) -> bool:
    """Whether the test asks for one of these fixtures, itself or through another."""
    return "_aitest_runner" in getattr(item, "fixturenames", ())


def current_tmp_path(config: pytest.Config) -> Path | None:
    """The `tmp_path` of the test that is running, if it has asked for one."""
    return config.stash[_CURRENT_TEST].stash.get(_TMP_PATH, None)


@pytest.fixture(scope="session")
def _aitest_runner(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Runner:
    from pytest_skill_engineering.runner import start_runner

    return start_runner(pytestconfig.stash[_CURRENT_TEST], tmp_path_factory)


@pytest.fixture(scope="session")
def copilot_eval(_aitest_runner: Runner) -> EvalRunner:
    """`await copilot_eval(agent, prompt)` runs a Copilot session, and records it as evidence."""
    return _aitest_runner.run


@pytest.fixture(scope="session")
def copilot_session(_aitest_runner: Runner) -> SessionOpener:
    """`async with copilot_session(agent) as chat` records each `await chat.send(prompt)`."""
    return _aitest_runner.open_session


@pytest.fixture
def ab_run(_aitest_runner: Runner, tmp_path: Path) -> AbRun:
    """`await ab_run(baseline, treatment, prompt)` runs and records two agents, each in a copy."""
    from pytest_skill_engineering.comparison import Comparisons

    return Comparisons(_aitest_runner, tmp_path).run


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[_CURRENT_TEST] = item
    item.stash.setdefault(PROPERTIES_AT_COLLECTION, len(item.user_properties))


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, object, object]:
    value = yield
    if request.fixturename == "tmp_path" and isinstance(value, Path):
        request.node.stash[_TMP_PATH] = value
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

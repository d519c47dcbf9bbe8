"""The fixtures. The first to be set up loads the engine and starts following the tests."""

from __future__ import annotations

import inspect
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skill_engineering import settings
from pytest_skill_engineering.items import uses_evals

if TYPE_CHECKING:
    from pytest_skill_engineering.fixture_types import (
        AbRun,
        EvalRunner,
        SessionOpener,
        SkillTrigger,
    )
    from pytest_skill_engineering.tracker import Tracker


@pytest.fixture(scope="session")
def _aitest_tracker(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Tracker:
    # It asks for `tmp_path_factory` so that the watch sees it, and runs get their folders there.
    tracker: Tracker = pytestconfig.pluginmanager.getplugin("aitest-watch").tracker
    tracker.prepare()
    return tracker


@pytest.fixture(scope="session")
def copilot_eval(_aitest_tracker: Tracker) -> EvalRunner:
    """`await copilot_eval(agent, prompt)` runs a Copilot session, and records it as evidence."""
    return _of_the_running_test(_aitest_tracker, "run")  # type: ignore[no-any-return]


@pytest.fixture(scope="session")
def copilot_session(_aitest_tracker: Tracker) -> SessionOpener:
    """`async with copilot_session(agent) as chat` records each `await chat.send(prompt)`."""
    from aitest_engine import open_session

    return open_session


@pytest.fixture
def ab_run(_aitest_tracker: Tracker, tmp_path: Path) -> AbRun:
    """`await ab_run(baseline, treatment, prompt)` runs and records two agents, each in a copy."""
    # It asks for `tmp_path` so that the watch sees it, and the copies go there.
    return _of_the_running_test(_aitest_tracker, "compare")  # type: ignore[no-any-return]


@pytest.fixture(scope="session")
def skill_trigger(_aitest_tracker: Tracker) -> SkillTrigger:
    """`await skill_trigger(agent, skill, prompt, expected=True)` runs only up to that decision."""
    return _of_the_running_test(_aitest_tracker, "skill_trigger")  # type: ignore[no-any-return]


def _of_the_running_test(tracker: Tracker, method: str) -> Any:
    async def call(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return await getattr(tracker.execution_for_a_run(), method)(*arguments, **keywords)

    return call


@pytest.fixture(scope="session")
def aitest_model(request: pytest.FixtureRequest) -> str | None:
    """Each model of --aitest-model in turn, for `CopilotEval(model=...)`; None without it."""
    return getattr(request, "param", None)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "aitest_model" in metafunc.fixturenames and (chosen := settings.models(metafunc.config)):
        metafunc.parametrize("aitest_model", chosen, indirect=True, scope="session")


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

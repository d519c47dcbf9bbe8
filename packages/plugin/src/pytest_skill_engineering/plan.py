"""What the controller must know of the collected tests. With workers it never sees them itself."""

from __future__ import annotations

import pytest

from pytest_skill_engineering import settings
from pytest_skill_engineering.items import gate_of, uses_evals
from pytest_skill_engineering.link import LINK, Collected, Misused
from pytest_skill_engineering.repetitions import case_of, describe_repetitions


class Planner:
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        try:
            for item in items:
                settings.check_markers(item)
        except pytest.UsageError as error:
            config.stash[LINK].post(Misused(str(error)))
            raise

    # Before xdist tells the controller that the collection is over.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, items = session.config, session.items
        has_evals = any(map(uses_evals, items))
        if has_evals and config.pluginmanager.has_plugin("timeout"):
            from pytest_skill_engineering.timeouts import ThreadTimeouts

            config.pluginmanager.register(ThreadTimeouts())
        config.stash[LINK].post(
            Collected(
                has_evals=has_evals,
                gates={case_of(item): gate for item in items if (gate := _planned_gate(item))},
                notices=describe_repetitions(items),
                unreplayed=_engine_users(items) if config.getoption("aitest_replay") else [],
            )
        )


def _engine_users(items: list[pytest.Item]) -> list[str]:
    """The test modules that import a way to start runs which no replay reaches."""
    starters = ("run_copilot", "run_many", "open_session")
    tests = (item for item in items if isinstance(item, pytest.Function))
    modules = dict.fromkeys(filter(None, (test.getparent(pytest.Module) for test in tests)))
    return [m.nodeid for m in modules if any(hasattr(m.obj, name) for name in starters)]


def _planned_gate(item: pytest.Item) -> str | None:
    # A module's or a class's gate is not meant for the ordinary tests among its evals.
    own = any("min_pass_rate" in mark.kwargs for mark in item.own_markers if mark.name == "aitest")
    return gate_of(item) if own or uses_evals(item) else None

"""Checks and orders the collected tests. With workers the controller never sees them itself."""

from __future__ import annotations

import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from pytest_skill_engineering import settings
from pytest_skill_engineering.items import POSITION, SIBLINGS, gate_of, slot_for, uses_evals
from pytest_skill_engineering.link import LINK, Brief, Collected, FirstRoundOver, Misused
from pytest_skill_engineering.repetitions import describe_repetitions, iteration_of

_POLL_S = 0.05


class Planner:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._slots: list[tuple[str, int]] = []
        self._deselected: list[tuple[str, int]] = []
        self._are_all_finished = False
        self._waits_for_first_round = settings.has_budget(config) and hasattr(config, "workerinput")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Collector, name: str
    ) -> Generator[None, Any, Any]:
        made = yield
        if isinstance(made, list):
            collector.stash.setdefault(SIBLINGS, {})[name] = list(made)
        return made

    # The outermost wrapper resumes last, once every other plugin has chosen and ordered.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        config, collected = self._config, list(items)
        try:
            for item in items:
                settings.check_markers(item)
            yield
            _check_models(config, items)
        except pytest.UsageError as error:
            config.stash[LINK].post(Misused(str(error)))
            raise
        for position, item in enumerate(items):
            item.stash[POSITION] = position
        if config.option.aitest_resume or config.option.aitest_baseline:
            self._slots = [slot_for(item) for item in items]
        if config.option.aitest_resume and (briefing := config.stash[LINK].ask(Brief())):
            selected = set(items)
            self._deselected = [slot_for(item) for item in collected if item not in selected]
            planned = list(zip(items, self._slots, strict=True))
            finished = [item for item, slot in planned if briefing.has_finished(slot)]
            items[:] = [item for item, slot in planned if not briefing.has_finished(slot)]
            self._are_all_finished = bool(finished) and not items
            config.hook.pytest_deselected(items=finished)
        if settings.has_budget(config):  # Every case runs once before any runs twice.
            items.sort(key=lambda item: iteration_of(item) or 1)

    # Before xdist tells the controller that the collection is over.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, items = self._config, session.items
        has_evals = "aitest_engine" in sys.modules or any(map(uses_evals, items))
        if has_evals and config.pluginmanager.has_plugin("timeout"):
            from pytest_skill_engineering.timeouts import ThreadTimeouts

            config.pluginmanager.register(ThreadTimeouts())
        in_rounds = items if self._waits_for_first_round else []
        collected = Collected(
            has_evals=has_evals,
            slots=self._slots,
            evals=[slot_for(item) for item in items if _is_to_be_saved(item)],
            deselected=self._deselected,
            are_all_finished=self._are_all_finished,
            gates={slot_for(item)[0]: gate for item in items if (gate := _planned_gate(item))},
            first_round=[item.nodeid for item in in_rounds if (iteration_of(item) or 1) == 1],
            notices=describe_repetitions(items),
        )
        config.stash[LINK].post(collected)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Or a fast worker would repeat a case while a slow one still has first runs to do."""
        link = self._config.stash[LINK]
        if self._waits_for_first_round and (iteration_of(item) or 1) > 1:
            while not (link.halted or link.ask(FirstRoundOver(), if_gone=True)):
                time.sleep(_POLL_S)
            self._waits_for_first_round = False
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped and gate_of(item):
            report.aitest_skipped_case = slot_for(item)[0]  # type: ignore[attr-defined]
        return report


def _is_to_be_saved(item: pytest.Item) -> bool:
    return uses_evals(item) and not item.get_closest_marker("aitest_skip_report")


def _check_models(config: pytest.Config, items: list[pytest.Item]) -> None:
    takes_one = any("aitest_model" in getattr(item, "fixturenames", ()) for item in items)
    if config.option.aitest_model and not takes_one and any(map(uses_evals, items)):
        raise pytest.UsageError(
            "--aitest-model would change nothing: no selected test uses the fixture aitest_model."
            " Pass that to the agent, as in CopilotEval(model=aitest_model)."
        )


def _planned_gate(item: pytest.Item) -> str | None:
    # A module's or a class's gate is not meant for the ordinary tests among its evals.
    own = any("min_pass_rate" in mark.kwargs for mark in item.own_markers if mark.name == "aitest")
    return gate_of(item) if own or uses_evals(item) else None

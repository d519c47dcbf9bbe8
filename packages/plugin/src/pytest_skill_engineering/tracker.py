"""Follows the tests in the process that runs them, and gives each an execution of the suite."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Generator
from contextlib import nullcontext

import pytest

from aitest_engine import Execution, Harness, interrupt_runs, prepare_runtime
from aitest_engine.suite.execution import Case
from aitest_engine.suite.runner import Runner
from aitest_engine.suite.signals import undisturbed
from aitest_evidence.views.trace import titled_traces
from pytest_skill_engineering.controller import interrupt_on_termination
from pytest_skill_engineering.drift import DriftFails
from pytest_skill_engineering.hygiene import clean_report
from pytest_skill_engineering.items import PROPERTIES_AT_COLLECTION, TMP_PATH, gate_of, uses_evals
from pytest_skill_engineering.junit import junit_properties
from pytest_skill_engineering.link import LINK, FirstEval, Storage
from pytest_skill_engineering.phases import Phases
from pytest_skill_engineering.repetitions import case_of, iteration_of, nodeid_of
from pytest_skill_engineering.replays import recorded_report

_NAME = "aitest-tracker"


def start_tracking(first: pytest.Item, folders: pytest.TempPathFactory) -> Tracker:
    config, link = first.config, first.config.stash[LINK]
    # A rerun can set up even a session's fixtures again.
    if isinstance(tracker := config.pluginmanager.get_plugin(_NAME), Tracker):
        return tracker
    storage = link.ask(FirstEval())
    if isinstance(storage, Storage) and storage.obstacle:
        pytest.fail(f"aitest: no run was started: {storage.obstacle}", pytrace=False)
    # On a cold machine this fetches the runtime, with a line of progress that must be seen.
    capture = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        prepare_runtime()
    settings = Harness(
        # One folder for all runs: each `mktemp` lists the ones before it.
        workspace_root=folders.mktemp("aitest"),
        pricing_root=config.rootpath,
        folders={"project": config.rootpath, "basetemp": folders.getbasetemp()},
        live_if_changed=config.option.aitest_live_if_changed,
    )
    started = Tracker(first, Runner(link.post, settings, recorded_report(config)))
    if config.option.aitest_replay:
        config.pluginmanager.register(DriftFails(lambda: started.execution))
    config.pluginmanager.register(started, _NAME)
    interrupt_on_termination(config)
    return started


class Tracker:
    """Registered while the first eval is being set up, so that other suites pay nothing."""

    def __init__(self, first: pytest.Item, runner: Runner) -> None:
        self._runner = runner
        self._positions = {item: position for position, item in enumerate(first.session.items)}
        self._link = first.config.stash[LINK]
        self._link.on_halt = self._cut_short
        self._lock = threading.RLock()  # A halt comes on another thread.
        self._begin(first)

    def _begin(self, item: pytest.Item) -> None:
        case = Case(
            name=case_of(item),
            iteration=iteration_of(item),
            position=self._positions.get(item, len(self._positions)),
            nodeid=nodeid_of(item),
            docstring=_docstring(getattr(item, "function", None)),
            class_docstring=_docstring(getattr(item, "cls", None)),
            min_pass_rate=gate_of(item),
            is_saved=item.get_closest_marker("aitest_skip_report") is None,
        )
        self._phases, self._runs_before_subtest = Phases(item), 0
        self.execution = self._runner.begin(case, item.user_properties)
        """That of the test that is running now."""

    def execution_for_a_run(self) -> Execution:
        execution, item = self.execution, self._phases.item
        if self._link.halted:
            raise KeyboardInterrupt(self._link.halted)
        settings = execution.settings
        if settings.replay and not settings.live_if_changed and not execution.case.is_saved:
            pytest.fail(
                "aitest: a test marked aitest_skip_report is never recorded, so it cannot be"
                ' replayed. Leave it out with -m "not aitest_skip_report", or remove the marker'
                " and record it.",
                pytrace=False,
            )
        if TMP_PATH in item.stash:
            execution.name_folder("tmp_path", item.stash[TMP_PATH])
        execution.set_verdict(self._phases.verdict())
        return execution

    def _settle(self) -> None:
        with self._lock:
            self.execution.set_verdict(self._phases.verdict())
            self.execution.settle()

    def _cut_short(self, reason: str) -> None:
        with undisturbed():
            self._phases.cut_short = self._phases.cut_short or reason
            interrupt_runs()
            self._settle()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        with self._lock:
            self._settle()  # Some rerun plugins start again without logging a finish.
            if item is self._phases.item and self.execution.has_runs:
                del item.user_properties[item.stash.get(PROPERTIES_AT_COLLECTION, 0) :]
            self._begin(item)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._phases.current = "call"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._phases.current = "teardown"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown" or (call.excinfo and _is_timeout(call.excinfo)):
            self.execution.abandon_runs()
        self._phases.add_report(report, call.excinfo.value if call.excinfo else None)
        if report.failed or self.execution.has_runs:
            report.aitest_execution = self.execution.id  # type: ignore[attr-defined]
        return report

    # A wrapper, so that no reporter sees the report before it is clean.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        results = shown = self.execution.results
        if isinstance(report, pytest.SubtestReport):
            self._phases.name_last_subtest(report.head_line)
            shown = results[self._runs_before_subtest :] or results
            self._runs_before_subtest = len(results)
        elif results and report.when != "setup":
            report.user_properties += junit_properties(results)
        # Without sections, no exception was raised, and there is no assertion to explain.
        add_section = getattr(report.longrepr, "addsection", None)
        if add_section and not (report.passed or report.skipped):
            for title, trace in titled_traces(shown):
                add_section(title, trace)
        is_eval = self.execution.has_runs or uses_evals(self._phases.item)
        clean_report(report, self._runner.redactor, is_eval=is_eval)
        yield

    def pytest_runtest_logfinish(self) -> None:
        self._settle()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._cut_short(excinfo.exconly())

    def pytest_internalerror(self) -> None:
        self._cut_short("pytest had an internal error")


def _is_timeout(excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
    return excinfo.errisinstance(pytest.fail.Exception) and "pytest-timeout" in str(excinfo.value)


def _docstring(owner: object) -> str | None:
    text = None if owner is None else owner.__doc__
    return inspect.cleandoc(text) if isinstance(text, str) else None

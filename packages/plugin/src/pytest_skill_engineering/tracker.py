"""Follows the tests in the process that runs them, and gives each an execution of the suite."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Generator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from aitest_engine import CopilotEval, Execution, Harness, Replay, interrupt_runs, prepare_runtime
from aitest_engine.suite.execution import Case, Situation
from aitest_engine.suite.runner import Runner
from aitest_engine.suite.signals import undisturbed
from aitest_evidence.error_texts import PYTEST_TIMEOUT
from aitest_evidence.views.trace import titled_traces
from pytest_skill_engineering.controller import NAME_A_FILE, interrupt_on_termination
from pytest_skill_engineering.evidence_options import report_option
from pytest_skill_engineering.hygiene import clean_report
from pytest_skill_engineering.items import (
    POSITION,
    PROPERTIES_AT_COLLECTION,
    TMP_PATH,
    Moment,
    WiderFixture,
    case_names,
    gate_of,
    name_of,
    uses_evals,
)
from pytest_skill_engineering.junit import junit_properties
from pytest_skill_engineering.link import GONE, LINK, Brief
from pytest_skill_engineering.parameters import parameter_ids
from pytest_skill_engineering.phases import Phases
from pytest_skill_engineering.repetitions import iteration_of, nodeid_of


@dataclass
class _Test:
    execution: Execution
    phases: Phases
    runs_before_subtest: int = 0


class Tracker:
    """Made at the first eval, so that other pytest runs pay nothing."""

    def __init__(self, config: pytest.Config, moment: Moment) -> None:
        self._config, self._moment, self._link = config, moment, config.stash[LINK]
        briefing = self._link.ask(Brief())
        if briefing is None:
            raise KeyboardInterrupt(self._link.halted)
        if briefing.obstacle:
            pytest.fail(
                f"aitest: no run was started: {briefing.obstacle} {NAME_A_FILE}", pytrace=False
            )
        settings = Harness(
            pricing_root=config.rootpath,
            folders={"project": config.rootpath},
            live_if_changed=config.option.aitest_live_if_changed,
        )
        ask = partial(self._link.ask, if_gone=GONE)
        recorded = report_option(config, "replay")
        self._runner = Runner(
            briefing, settings, recorded, case_names(config), post=self._link.post, ask=ask
        )
        self._workspace_root: Path | None = None
        self._lock = threading.RLock()  # A halt comes on another thread.
        self._test: _Test | None = None
        self._sham: _Test | None = None
        self._replays: dict[WiderFixture, Replay | None] = {}
        if moment.item:
            self._begin(moment.item)
        self._link.on_halt = self._cut_short
        config.pluginmanager.register(self, "aitest-tracker")
        interrupt_on_termination(config)

    def prepare(self) -> None:
        """On a cold machine this fetches the runtime, with a line of progress that must be seen."""
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            prepare_runtime()

    def _begin(self, item: pytest.Item) -> None:
        case = Case(
            name=name_of(item),
            iteration=iteration_of(item),
            position=item.stash.get(POSITION, sys.maxsize),
            nodeid=nodeid_of(item),
            parameters=parameter_ids(item),
            docstring=_docstring(getattr(item, "function", None)),
            class_docstring=_docstring(getattr(item, "cls", None)),
            min_pass_rate=gate_of(item),
            is_saved=item.get_closest_marker("aitest_skip_report") is None,
        )
        if sham := self._moment.sham:
            execution = self._runner.begin_sham(case, *sham, item.user_properties)
            self._sham = _Test(execution, Phases(item))
        else:
            self._test = _Test(self._runner.begin(case, item.user_properties), Phases(item))
            self._sham = None

    @property
    def _current(self) -> _Test:
        test = (self._sham if self._moment.sham else None) or self._test
        assert test is not None
        return test

    @property
    def execution(self) -> Execution:
        """That of the test that is running, or that ran last."""
        return self._current.execution

    @property
    def has_passed_so_far(self) -> bool:
        return self._current.phases.have_passed and not self.execution.over_budget

    def supervise(self, agent: CopilotEval, own: Harness | None) -> Harness:
        __tracebackhide__ = True
        if self._moment.item is None:
            return self._runner.supervise(own)
        if own is not None:
            return self.execution.supervise(agent, own)
        opener = self.execution_for_a_run()
        is_shared = self._moment.fixture is not None

        def sender() -> Execution:
            """A conversation may outlive a test. Each message belongs to the test that sends it."""
            execution = self.execution_for_a_run()
            if (is_shared or execution is not opener) and not self._moment.fixture:
                execution.exempt_from_challenge()  # A sham would spoil it for the next test.
            return execution

        return opener.harness(agent, sender=sender)

    def execution_for_a_run(self) -> Execution:
        execution, item = self.execution, self._current.phases.item
        if self._link.halted:
            raise KeyboardInterrupt(self._link.halted)
        settings = execution.settings
        is_recorded = execution.case.is_saved or execution.case.sham
        if settings.replay and not settings.live_if_changed and not is_recorded:
            pytest.fail(
                "aitest: a test marked aitest_skip_report is never recorded, so it cannot be"
                ' replayed. Leave it out with -m "not aitest_skip_report", or remove the marker'
                " and record it.",
                pytrace=False,
            )
        execution.expect_run(self._situation(item))
        return execution

    def _situation(self, item: pytest.Item) -> Situation:
        named, fixture = {}, self._moment.fixture
        if folders := self._moment.folders:
            # One folder for all runs: each `mktemp` lists the ones before it.
            self._workspace_root = self._workspace_root or folders.mktemp("aitest")
            named["basetemp"] = folders.getbasetemp()
        if TMP_PATH in item.stash and not fixture:
            named["tmp_path"] = item.stash[TMP_PATH]
        if fixture and fixture not in self._replays:
            self._replays[fixture] = self._runner.recording_of(fixture.key)
        return Situation(
            verdict=self._current.phases.verdict(self._moment.phase),
            workspace_root=self._workspace_root,
            folders=named,
            fixture=fixture.key if fixture else None,
            fixture_replay=self._replays[fixture] if fixture else None,
        )

    def _settle(self) -> None:
        with self._lock:
            if test := self._test:
                phases = test.phases
                # Its shams run during its teardown.
                verdict = phases.verdict("teardown" if self._moment.sham else self._moment.phase)
                test.execution.set_verdict(verdict)
                needs_a_run = uses_evals(phases.item) and not phases.is_to_be_rerun
                test.execution.settle(needs_a_run=needs_a_run)

    def _cut_short(self, reason: str) -> None:
        with undisturbed():
            if test := self._test:
                test.phases.cut_short = test.phases.cut_short or reason
            interrupt_runs()
            self._settle()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        with self._lock:
            if not self._moment.sham:
                self._settle()  # Some rerun plugins start again without logging a finish.
            if self._test and item is self._test.phases.item and self.execution.has_runs:
                del item.user_properties[item.stash.get(PROPERTIES_AT_COLLECTION, 0) :]
            self._begin(item)
        yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """After drift a test has shown nothing, even if its own assertions hold."""
        yield
        if drift := self.execution.drift():
            pytest.fail(drift, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown" or (call.excinfo and _is_timeout(call.excinfo)):
            self.execution.abandon_runs()
        self._overrule(report)
        self._current.phases.add_report(report, call.excinfo.value if call.excinfo else None)
        if report.failed or self.execution.has_runs:
            report.aitest_execution = self.execution.id  # type: ignore[attr-defined]
        return report

    def _overrule(self, report: pytest.TestReport) -> None:
        test = self._current
        if test.execution.over_budget and (report.when == "call" or report.failed):
            place = str(test.phases.item.path), (report.location[1] or 0) + 1
            report.outcome, report.longrepr = "skipped", (*place, test.execution.over_budget)
            vars(report).pop("wasxfail", None)
        # Drift is not the failure that `xfail` expects, nor a reason to skip.
        elif (
            (report.when != "setup" or report.skipped)
            and not (report.failed or test.phases.failed)
            and (drift := test.execution.drift())
        ):
            report.outcome, report.longrepr = "failed", drift
            vars(report).pop("wasxfail", None)

    # A wrapper, so that no reporter sees the report before it is clean.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        results = shown = self.execution.results
        if isinstance(report, pytest.SubtestReport):
            self._current.phases.name_last_subtest(report.head_line)
            shown = results[self._current.runs_before_subtest :] or results
            self._current.runs_before_subtest = len(results)
        elif results and report.when != "setup":
            report.user_properties += junit_properties(results)
        # Without sections, no exception was raised, and there is no assertion to explain.
        add_section = getattr(report.longrepr, "addsection", None)
        if add_section and not (report.passed or report.skipped):
            for title, trace in titled_traces(shown):
                add_section(title, trace)
        is_eval = self.execution.has_runs or uses_evals(self._current.phases.item)
        clean_report(report, self._runner.redactor, is_eval=is_eval)
        yield

    def pytest_runtest_logfinish(self) -> None:
        self._settle()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._cut_short(excinfo.exconly())

    def pytest_internalerror(self) -> None:
        self._cut_short("pytest had an internal error")


def _is_timeout(excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
    return excinfo.errisinstance(pytest.fail.Exception) and PYTEST_TIMEOUT in str(excinfo.value)


def _docstring(owner: object) -> str | None:
    text = None if owner is None else owner.__doc__
    return inspect.cleandoc(text) if isinstance(text, str) else None

"""Following the tests in the process that runs them, and sending the recorder their runs."""

from __future__ import annotations

import threading
from collections.abc import Generator
from functools import cached_property

import pytest

from aitest_engine import Redactor, interrupt_runs, runtime_version
from aitest_evidence import ComparisonRole, EvalResult, TestReport, encode_entries
from pytest_skill_engineering.execution import Execution, RunSlot
from pytest_skill_engineering.fixtures import PROPERTIES_AT_COLLECTION, uses_evals
from pytest_skill_engineering.hygiene import clean_report
from pytest_skill_engineering.junit import junit_properties
from pytest_skill_engineering.link import LINK
from pytest_skill_engineering.plan import gate_of
from pytest_skill_engineering.signals import undisturbed
from pytest_skill_engineering.trace import add_trace


class Tracker:
    """Registered while the first eval is being set up, so that other suites pay nothing."""

    def __init__(self, first: pytest.Item) -> None:
        self.redactor = Redactor()
        self._session = first.session
        self._link = first.config.stash[LINK]
        self._link.on_halt = self._cut_short
        # Results arrive on the engine's thread, and a halt on yet another.
        self._lock = threading.RLock()
        self._execution = Execution(first, self.redactor)
        self._in_flight: set[RunSlot] = set()
        self._runs_before_subtest = 0

    @property
    def execution(self) -> Execution:
        """The test that is running now."""
        return self._execution

    @cached_property
    def _positions(self) -> dict[pytest.Item, int]:
        return {item: position for position, item in enumerate(self._session.items)}

    def start_run(self, role: ComparisonRole | None) -> RunSlot:
        """Give the test that is running now one more run."""
        self.raise_if_halted()
        with self._lock:
            execution = self._execution
            draft = execution.fields(execution.properties()[0])
            run = RunSlot(execution=execution, order=len(execution.runs), role=role, draft=draft)
            execution.runs.append(run)
            self._in_flight.add(run)
        return run

    def end_run(self, run: RunSlot, result: EvalResult | None) -> None:
        """Take the run's result, or None if the call was refused and there will be none."""
        with self._lock:
            self._in_flight.discard(run)
            run.result = result or run.result
            self.send_run(run)

    def send_run(self, run: RunSlot) -> None:
        """Send the result, unless the recorder already has it with this ending."""
        result, execution = run.result, run.execution
        if result is None or not execution.is_saved:
            return
        ending = (result.stop_reason, result.error, len(result.capture_errors))
        with self._lock:
            if ending == run.sent_ending:
                return
            self._link.send(
                "run",
                entry=encode_entries([TestReport(**run.draft, eval_result=result)]),
                case=execution.case,
                gate=gate_of(execution.item),
                position=self._positions.get(execution.item, len(self._positions)),
                order=run.order,
                runtime=runtime_version(),
            )
            run.sent_ending = ending

    def raise_if_halted(self) -> None:
        if self._link.halted:
            raise KeyboardInterrupt(self._link.halted)

    def _abandon_runs(self) -> None:
        """End the runs that a test left going, as a timeout does. They would go on spending."""
        if self._in_flight:
            interrupt_runs(close_sessions=False)
            self._in_flight.clear()

    def _settle(self) -> None:
        with self._lock:
            execution = self._execution
            if execution.settled or not (execution.results and execution.is_saved):
                return
            properties, problems = execution.properties()
            verdict = TestReport(**execution.fields(properties), eval_result=None)
            self._link.send("outcome", verdict=encode_entries([verdict]), problems=problems)
            execution.settled = True

    def _cut_short(self, reason: str) -> None:
        with undisturbed():
            self._execution.cut_short = self._execution.cut_short or reason
            interrupt_runs()
            for run in self._execution.runs:
                self.send_run(run)
            self._settle()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        with self._lock:
            self._settle()  # Some rerun plugins start again without logging a finish.
            if item is self._execution.item and self._execution.runs:
                del item.user_properties[item.stash.get(PROPERTIES_AT_COLLECTION, 0) :]
            self._execution = Execution(item, self.redactor)
            self._runs_before_subtest = 0
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._execution.phase = "call"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._execution.phase = "teardown"

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown" or (call.excinfo and _is_timeout(call.excinfo)):
            self._abandon_runs()
        self._execution.add_report(report, call.excinfo.value if call.excinfo else None)
        if report.failed or self._execution.runs:
            report.aitest_execution = self._execution.id  # type: ignore[attr-defined]
        return report

    # A wrapper, so that no reporter sees the report before it is clean.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        execution = self._execution
        results = shown = execution.results
        if isinstance(report, pytest.SubtestReport):
            execution.name_last_subtest(report.head_line)
            shown = results[self._runs_before_subtest :] or results
            self._runs_before_subtest = len(results)
        elif results and report.when != "setup":
            report.user_properties += junit_properties(results)
        if not (report.passed or report.skipped):
            add_trace(report, shown)
        is_eval = bool(execution.runs) or uses_evals(execution.item)
        clean_report(report, self.redactor, is_eval=is_eval)
        yield

    def pytest_runtest_logfinish(self) -> None:
        self._settle()

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._cut_short(excinfo.exconly())

    def pytest_internalerror(self) -> None:
        self._cut_short("pytest had an internal error")


def _is_timeout(excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
    return excinfo.errisinstance(pytest.fail.Exception) and "pytest-timeout" in str(excinfo.value)

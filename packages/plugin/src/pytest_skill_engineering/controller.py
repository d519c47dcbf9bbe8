"""Tells the suite how pytest's session goes, and gives pytest the suite's verdict."""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skill_engineering.evidence_options import check_replay_options, report_option
from pytest_skill_engineering.link import Brief, Collected, FirstRoundOver, Misused, SuddenExit
from pytest_skill_engineering.settings import has_budget, models, path_option
from pytest_skill_engineering.terminal import Terminal

if TYPE_CHECKING:
    from aitest_engine import Suite
    from aitest_engine.suite.verdict import Failed, SuiteVerdict
    from pytest_skill_engineering.workers import Worker

_DRY_RUNS = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")
_OPTIONS = ("record", "json", "min_pass_rate", "baseline", "resume", "replay")
NAME_A_FILE = "Name a file that can be written, with --aitest-json=PATH."


class Controller:
    """The suite is made only once something needs it, so that other pytest runs pay nothing."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._terminal = Terminal(config, self._verdict)
        self._lock = threading.Lock()
        self._suite: Suite | None = None
        self._cut_short_early: list[str] = []
        self._workers: dict[str, Worker] = {}
        self._failures: dict[tuple[str, object], list[tuple[str, str]]] = defaultdict(list)
        self._forgiven: list[Failed] = []
        self._session: pytest.Session | None = None
        self._are_all_finished = False
        self._first_round: set[str] | None = None
        self._usage_error: str | None = None
        self._has_evals = self._handles_signals = self._ran_to_the_end = False
        self._has_begun_a_test = False
        self._is_dry_run = any(config.getoption(option, None) for option in _DRY_RUNS)

    @property
    def suite(self) -> Suite:
        with self._lock:
            if self._suite is None:
                self._suite = self._new_suite()
                for reason in self._cut_short_early:
                    self._suite.cut_short(reason)
            return self._suite

    def _new_suite(self) -> Suite:
        from aitest_engine import Suite
        from aitest_evidence import EvidenceError

        config, option = self._config, self._config.option
        try:
            return Suite(
                config.rootpath.name,
                path_option(config, "aitest_json"),
                root=config.rootpath,
                min_pass_rate=option.aitest_min_pass_rate,
                models=models(config),
                baseline=report_option(config, "baseline"),
                max_cost_usd=option.aitest_max_cost,
                max_tokens=option.aitest_max_tokens,
                resume=path_option(config, "aitest_resume"),
                replay=report_option(config, "replay"),
                live_if_changed=option.aitest_live_if_changed,
                record=path_option(config, "aitest_record"),
            )
        except (EvidenceError, OSError) as error:
            raise pytest.UsageError(f"aitest: {error}") from None

    def _cut_short(self, reason: str) -> None:
        (self._suite.cut_short if self._suite else self._cut_short_early.append)(reason)

    def receive(self, message: Any) -> object:
        match message:
            case Collected() if self._first_round is None:  # Each worker sends the same.
                self._take_collection(message)
            case Collected():
                pass
            case FirstRoundOver():
                return not self._first_round
            case Misused():
                self._usage_error = message.message
            case Brief():
                self._has_evals = True
                self.suite.note_environment()
                return self.suite.briefing()
            case SuddenExit():
                self.suite.cut_short(message.reason)
                if not self._workers:  # It is this process, so there is no later moment.
                    self.suite.save()
                    self._terminal.summarize(self.suite)
            case _:
                return self.suite.receive(message)
        return None

    def _take_collection(self, collected: Collected) -> None:
        # In another way of distributing tests, a worker could wait for what is behind it.
        in_order = self._config.getoption("dist", None) == "load"
        self._first_round = set(collected.first_round if in_order else ())
        self._has_evals |= collected.has_evals
        self._are_all_finished = collected.are_all_finished
        notices = []
        if self._suite or collected.gates or collected.evals:
            notices = self.suite.plan(
                collected.slots, collected.evals, collected.gates, collected.deselected
            )
        self._terminal.add_notices(collected.notices + notices)

    # Workers

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        from pytest_skill_engineering.workers import Worker

        self._workers[node.gateway.id] = Worker(node, self.receive)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._workers.pop(node.gateway.id, None)
        if self._usage_error:  # Before 3.9, xdist drops a worker's usage error.
            raise pytest.UsageError(self._usage_error)
        if error and self._first_round:  # Its tests go to the back of the queue.
            self._first_round.clear()
        if error and self._has_evals:
            self._lose_worker(node.gateway.id, "was lost, with any run that it had in flight")

    def _lose_worker(self, name: str, how: str) -> None:
        self.suite.cut_short(f"Worker {name} {how}")

    # The course of the session

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        check_replay_options(self._config)
        option = self._config.option
        if any(getattr(option, f"aitest_{name}") is not None for name in _OPTIONS):
            destination = self.suite.destination
            if destination.was_given and (obstacle := destination.obstacle()):
                raise pytest.UsageError(f"{obstacle} {NAME_A_FILE}")
        if has_budget(self._config) and getattr(option, "maxschedchunk", 1) is None:
            option.maxschedchunk = 1  # Or one worker would hold a long queue of the first round.

    def pytest_report_collectionfinish(self) -> list[str]:
        is_refused = isinstance(sys.exception(), pytest.UsageError)  # As for a mistyped path.
        return [] if is_refused else self._terminal.take_notices()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._cut_short(f"{report.nodeid or 'The suite'} could not be collected")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        self._has_begun_a_test = True
        self._terminal.show_notices()  # With workers, this process has collected nothing.
        if self._has_evals and not self._handles_signals:
            self._handles_signals = True
            interrupt_on_termination(self._config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note the executions behind the failures that pytest counts."""
        if self._suite and (case := getattr(report, "aitest_skipped_case", None)):
            self._suite.excuse_gate(case)
        test = (report.nodeid, getattr(report, "worker_id", None))
        if str(report.outcome) == "rerun":  # Its failed subtests are no longer counted.
            self._failures.pop(test, None)
        elif report.failed and not hasattr(report, "wasxfail"):
            self._failures[test].append((getattr(report, "aitest_execution", ""), report.when))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._first_round:
            self._first_round.discard(nodeid)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        self._ran_to_the_end = True
        if self._suite and self._failures:
            from aitest_engine.suite.verdict import Failed

            failures = [Failed(*each) for test in self._failures.values() for each in test]
            self._forgiven = self._suite.verdict(failures).forgiven
            # Not the exit status itself, which may have other causes, such as too little coverage.
            session.testsfailed -= len(self._forgiven)
        return result

    def _verdict(self) -> SuiteVerdict:
        """With what pytest holds against the session, which other plugins can add to or waive."""
        from aitest_engine.suite.verdict import Failed

        status = self._session.exitstatus if self._session else pytest.ExitCode.OK
        standing = self._session.testsfailed if self._session and status else 0
        verdict = self.suite.verdict([*self._forgiven, *[Failed()] * standing])
        if status and not verdict.objections:
            return replace(verdict, objections=[f"pytest's exit status is {int(status)}"])
        return verdict

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # The reason given to `pytest.exit` may hold a secret, which only a tracker would know.
        by_exit = excinfo.errisinstance(pytest.exit.Exception)
        cause = "pytest.exit" if by_exit else str(excinfo.value) or "Ctrl-C"
        self._cut_short(f"The suite was interrupted: {cause}")

    def pytest_internalerror(self) -> None:
        self._cut_short("pytest had an internal error")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if session.exitstatus == pytest.ExitCode.USAGE_ERROR and not self._has_begun_a_test:
            self._is_dry_run = True  # There is nothing to judge, and an earlier file must stay.
        if not self._is_concerned():
            yield
            return
        suite, self._session = self.suite, session
        if (session.shouldfail or not self._ran_to_the_end) and not suite.why_cut_short:
            reason = session.shouldfail or "it did not reach its end"
            suite.cut_short(f"The suite was interrupted: {reason}")
        if isinstance(sys.exception(), KeyboardInterrupt):  # It broke off pytest's own handling.
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._are_all_finished:
            session.exitstatus = pytest.ExitCode.OK
        self._terminal.expect_summary()
        # Before the fixtures that an interruption left are cleaned up, which may take longer than
        # a cancelled job is given; and again afterwards, if they made runs.
        self._save()
        try:
            yield
        finally:
            self._save()
            if session.exitstatus == pytest.ExitCode.OK and self._verdict().objections:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _is_concerned(self) -> bool:
        has_journals = any(self._config.rootpath.glob("aitest-reports/*.journal"))
        # Journals alone must not give a run without evals another exit status.
        tells_of_journals = has_journals and not self._cut_short_early
        return not self._is_dry_run and (bool(self._suite) or self._has_evals or tells_of_journals)

    def _save(self) -> None:
        from aitest_engine.suite.signals import undisturbed
        from pytest_skill_engineering.workers import halt_workers

        with undisturbed():
            if self._has_evals:
                reason = self.suite.why_cut_short or "The suite has ended"
                for name in halt_workers(self._workers, reason):
                    self._lose_worker(name, "did not hand over the runs that it had in flight")
                self._workers.clear()
            self.suite.save()

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self) -> None:
        if self._suite and not self._is_dry_run:
            self._terminal.summarize(self._suite)

    def pytest_unconfigure(self) -> None:
        if self._suite:
            self._terminal.finish(self._suite)


def interrupt_on_termination(config: pytest.Config) -> None:
    """Until pytest ends, SIGTERM and SIGHUP act as Ctrl-C."""
    from aitest_engine.suite.signals import interrupted_by_termination

    handling = ExitStack()
    handling.enter_context(interrupted_by_termination())
    config.add_cleanup(handling.close)

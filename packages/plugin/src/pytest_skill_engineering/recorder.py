"""The one object, in the process that the user started, that sees the evidence to its file."""

from __future__ import annotations

import sys
import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_skill_engineering.destination import Destination
from pytest_skill_engineering.gatekeeper import Gatekeeper
from pytest_skill_engineering.replays import check_replay_options, recorded_report
from pytest_skill_engineering.signals import interrupt_on_termination, undisturbed

if TYPE_CHECKING:
    from aitest_evidence import Environment
    from pytest_skill_engineering.ledger import Ledger
    from pytest_skill_engineering.workers import Worker


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        self.destination = Destination(config)
        self._config = config
        self._lock = threading.RLock()  # Messages come from the engine's and the workers' threads.
        self._environment: Environment | None = None
        self._ledger: Ledger | None = None
        self._workers: dict[str, Worker] = {}
        self._has_evals = self._handles_signals = False
        self._notices: list[str] | None = None
        self._gatekeeper = Gatekeeper(config)
        config.pluginmanager.register(self._gatekeeper, "aitest-gatekeeper")
        self._faults: list[str] = []
        """What went wrong that pytest itself would not fail the command for."""
        self._cut_short: list[str] = []
        """Why tests or outcomes may be missing."""
        self._usage_error: str | None = None
        self._unreplayed: list[str] = []
        self._session: pytest.Session | None = None
        self._ran_to_the_end = self._summary_is_due = self._said_passed = False

    # Messages from the processes that run tests

    def receive(self, kind: str, message: dict[str, Any]) -> None:
        with self._lock:
            try:
                getattr(self, f"on_{kind}")(**message)
            except Exception as error:
                # On these threads it would be swallowed, and the loss would go unnoticed.
                self._faults.append(f"The {kind} of a test could not be recorded: {error!r}")

    def on_plan(
        self, has_evals: bool, gates: dict[str, str], notices: list[str], unreplayed: list[str]
    ) -> None:
        self._unreplayed = unreplayed
        self._has_evals |= has_evals
        self._gatekeeper.case_minimums |= gates
        if self._notices is None:
            self._notices = notices

    def on_usage_error(self, message: str) -> None:
        self._usage_error = message

    def on_start(self) -> None:
        from aitest_evidence import describe_environment

        self._has_evals = True
        # Now, since a run may commit to the repository, and the journal would make it dirty.
        self._environment = self._environment or describe_environment(self._config.rootpath)

    def on_run(self, entry: str, case: str, gate: str | None, **place: Any) -> None:
        if self._ledger is None:
            from pytest_skill_engineering.ledger import Ledger

            assert self._environment is not None
            self._ledger = Ledger(self.destination, self._config.rootpath.name, self._environment)
        self._ledger.add_run(entry, case, **place)
        if gate is not None:
            self._gatekeeper.case_minimums[case] = gate

    def on_outcome(self, verdict: str, problems: list[str]) -> None:
        self._faults += problems
        if self._ledger:
            self._ledger.settle(verdict)

    def on_last_words(self, reason: str) -> None:
        """The sender is about to exit on the spot. If it is this process, save now."""
        self._cut_short.append(reason)
        if not self._workers:
            self._publish()
            self._summarize()

    # Workers

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        from pytest_skill_engineering.workers import Worker

        self._workers[node.gateway.id] = Worker(node, self.destination, self.receive)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._workers.pop(node.gateway.id, None)
        if self._usage_error:  # Before 3.9, xdist drops a worker's usage error.
            raise pytest.UsageError(self._usage_error)
        if error and self._has_evals:
            self._lose_worker(node.gateway.id, "was lost, with any run that it had in flight")

    def _lose_worker(self, name: str, how: str) -> None:
        self._faults.append(f"Worker {name} {how}")
        self._cut_short.append(self._faults[-1])

    # The course of the session

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        check_replay_options(self._config, self.destination.path)
        if self.destination.was_given and (obstacle := self.destination.obstacle()):
            raise pytest.UsageError(obstacle)

    def pytest_report_collectionfinish(self) -> list[str]:
        notices, self._notices = self._notices or [], []
        return notices

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._cut_short.append(f"{report.nodeid or 'The suite'} could not be collected")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        if self._notices:  # A controller collects nothing, so it has not shown them yet.
            self._write([(line, False) for line in self.pytest_report_collectionfinish()])
        if self._has_evals and not self._handles_signals:
            self._handles_signals = True
            interrupt_on_termination(self._config)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        self._ran_to_the_end = True
        if self._ledger and not self._cut_short:
            self._gatekeeper.forgive(session, self._ledger)
        return result

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # The reason given to `pytest.exit` may hold a secret, which only a tracker would know.
        by_exit = excinfo.errisinstance(pytest.exit.Exception)
        cause = "pytest.exit" if by_exit else str(excinfo.value) or "Ctrl-C"
        self._cut_short.append(f"The suite was interrupted: {cause}")

    def pytest_internalerror(self) -> None:
        self._cut_short.append("pytest had an internal error")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        if (session.shouldfail or not self._ran_to_the_end) and not self._cut_short:
            reason = session.shouldfail or "it did not reach its end"
            self._cut_short.append(f"The suite was interrupted: {reason}")
        if isinstance(sys.exception(), KeyboardInterrupt):  # It broke off pytest's own handling.
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        self._session, self._summary_is_due = session, True
        # Before the fixtures that an interruption left are cleaned up, which may take longer than
        # a cancelled job is given; and again afterwards, if they made runs.
        self._save()
        try:
            yield
        finally:
            self._save()
            if session.exitstatus == pytest.ExitCode.OK and self._objections():
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _save(self) -> None:
        if not self._has_evals:
            return
        with undisturbed():
            if self._workers:
                from pytest_skill_engineering.workers import halt_workers

                reason = self._cut_short[-1] if self._cut_short else "The suite has ended"
                for name in halt_workers(self._workers, reason):
                    self._lose_worker(name, "did not hand over the runs that it had in flight")
                self._workers.clear()
            self._publish()

    def _publish(self) -> None:
        with self._lock:
            if self._ledger and self._ledger.report is None:
                errors = list(dict.fromkeys(self._cut_short + self._faults))
                self._ledger.publish(complete=not self._cut_short, errors=errors)

    def _objections(self) -> list[str]:
        """Our reasons to fail the command, whatever pytest makes of the tests."""
        ledger = self._ledger
        gates = self._gatekeeper.gates(ledger)
        reasons = {
            "the suite was cut short": gates and self._cut_short,
            "a gate failed": gates and not gates.are_met,
            "a replay drifted": ledger and ledger.drifted(),
            "the evidence could not be saved": ledger and ledger.save_error,
            "see the errors above": self._faults,
        }
        return [reason for reason, holds in reasons.items() if holds]

    # The closing summary

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self) -> None:
        self._summarize()

    def pytest_unconfigure(self) -> None:
        if self._summary_is_due:  # After some endings pytest asks for none.
            self._summarize()
        elif self._said_passed:  # Some checks, such as --max-warnings, come after the summary.
            text, failed = self._verdict()
            self._write([(text, failed)] if failed else [])

    def _verdict(self) -> tuple[str, bool]:
        session = self._session
        if session and session.exitstatus == pytest.ExitCode.OK:
            return "verdict: passed", False
        reasons = ["the suite was cut short"] if self._cut_short else []
        reasons += self._objections()
        if session and session.testsfailed:
            reasons.append(f"failures that no gate forgives: {session.testsfailed}")
        if session and not reasons:
            reasons.append(f"pytest's exit status is {int(session.exitstatus)}")
        return f"verdict: FAILED ({'; '.join(dict.fromkeys(reasons))})", True

    def _summarize(self) -> None:
        self._summary_is_due = False
        gates, journals = self._gatekeeper.gates(self._ledger), self.destination.other_journals()
        news = self._ledger or gates or journals or self._faults or self._unreplayed
        if not (news or self.destination.was_given):
            return
        from pytest_skill_engineering import summary

        lines = [
            *summary.describe_journals(journals),
            *summary.describe_evidence(self._ledger, self.destination, self._faults),
        ]
        if self._config.getoption("aitest_replay"):
            lines += summary.describe_unreplayed(self._unreplayed)
        if self._ledger and self._config.getoption("aitest_live_if_changed"):
            lines += summary.describe_left_out(recorded_report(self._config), self._ledger)
        lines += [*summary.describe_gates(gates, self._gatekeeper.forgiven), self._verdict()]
        self._said_passed = not lines[-1][1]
        self._write(lines, title="aitest")

    def _write(self, lines: list[tuple[str, bool]], title: str | None = None) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and title:
            terminal.write_sep("=", title)
        for text, is_bad in lines:
            if terminal:
                terminal.write_line(text, red=is_bad)
            else:
                print(text, file=sys.stderr)

"""`Suite`: the one owner of a batch's journal, evidence file, gates and verdict."""

from __future__ import annotations

import threading
import traceback
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from decimal import Decimal
from functools import cached_property
from itertools import count
from pathlib import Path
from types import TracebackType
from typing import Self

from aitest_engine.folders import StrPath
from aitest_engine.harness import Harness
from aitest_engine.suite.destination import Destination
from aitest_engine.suite.execution import Case, Execution, Verdict, unfinished
from aitest_engine.suite.ledger import Ledger
from aitest_engine.suite.notices import ExecutionEnded, Notice, RunEnded
from aitest_engine.suite.runner import Runner
from aitest_engine.suite.signals import interrupted_by_termination, undisturbed
from aitest_engine.suite.summary import (
    Line,
    describe_evidence,
    describe_gates,
    describe_journals,
    describe_left_out,
    describe_verdict,
)
from aitest_evidence import (
    Environment,
    EvidenceError,
    Failure,
    SuiteReport,
    describe_environment,
    merge_reports,
)
from aitest_evidence.views.gates import MIN_PASS_RATE_PROPERTY, Gates, percentage


class Suite:
    """Use it in a `with` block, which saves the evidence however it ends.

    A harness whose tests run in other processes gives each a `Runner` that posts to `receive`.
    """

    def __init__(
        self,
        name: str,
        path: StrPath | None = None,
        *,
        root: StrPath = ".",
        min_pass_rate: float | Decimal | None = None,
        replay: SuiteReport | None = None,
        live_if_changed: bool = False,
    ) -> None:
        self.name, self._root = name, Path(root).absolute()
        self.destination = Destination(path, self._root)
        self._minimum = None if min_pass_rate is None else percentage(min_pass_rate)
        self._recorded, self._live_if_changed = replay, live_if_changed
        self._lock = threading.RLock()  # Notices come from the engine's and the workers' threads.
        self._ledger = Ledger(self.destination)
        self._environment: Environment | None = None
        self._case_minimums: dict[str, str] = {}
        self._faults: list[str] = []
        self._cut_short: list[str] = []
        self._failures: list[str] = []
        self._forgiven = self._unforgiven = 0
        self._positions = count()
        self._open_executions: set[Execution] = set()
        self._signals = ExitStack()

    # For a harness that runs its tests here

    def __enter__(self) -> Self:
        if obstacle := self.destination.obstacle():
            raise EvidenceError(f"The suite {obstacle} Name a file that can be written.")
        self.note_environment()
        self._signals.enter_context(interrupted_by_termination())
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._signals, undisturbed():
            if error is not None:
                reason = self._runner.redactor.text(_message(error))
                self.cut_short(f"The suite was interrupted: {reason}")
            for execution in list(self._open_executions):
                self.cut_short("The suite ended before its tests did")
                execution.halt("the suite has ended")
                execution.settle()
            self._unforgiven = len(self._failures) - self.forgive(self._failures)
            self.save()

    def execution(
        self, name: str, iteration: int | None = None, *, min_pass_rate: float | None = None
    ) -> AbstractAsyncContextManager[Execution]:
        """One attempt at the case `name`. An exception in the block fails it, and ends there."""
        own_gate = None if min_pass_rate is None else str(percentage(min_pass_rate))
        if own_gate is not None:
            self.expect_gate(name, own_gate)
        position = next(self._positions)
        return self._execute(
            Case(name=name, iteration=iteration, position=position, min_pass_rate=own_gate)
        )

    @asynccontextmanager
    async def _execute(self, case: Case) -> AsyncIterator[Execution]:
        execution = self._runner.begin(case, [])
        self._open_executions.add(execution)
        try:
            yield execution
            execution.set_verdict(Verdict("passed"))
        except Exception as error:
            execution.set_verdict(_failed(_message(error), error))
        except BaseException as error:
            execution.set_verdict(_failed(unfinished(_message(error)), error))
            self.cut_short(execution.redactor.text(f"{case.name} did not finish"))
            raise
        finally:
            execution.abandon_runs()
            if execution.verdict.outcome == "passed" and (drift := execution.drift()):
                execution.set_verdict(_failed(drift, None))
            execution.settle()
            self._open_executions.discard(execution)
        if execution.verdict.outcome == "failed":
            self._failures.append(execution.id)
            if not execution.results:  # It has no entry, so nothing else would show its error.
                text = f"{case.name} failed without a run: {execution.verdict.error}"
                self.add_fault(execution.redactor.text(text))

    @cached_property
    def _runner(self) -> Runner:
        settings = Harness(
            pricing_root=self._root,
            folders={"project": self._root},
            live_if_changed=self._live_if_changed,
        )
        return Runner(self.receive, settings, self._recorded)

    def include(self, reports: Iterable[SuiteReport]) -> None:
        """Add the runs of other suites, such as shards. Their cases keep their own gates."""
        merged = merge_reports(reports)
        for entry in merged.tests:
            entry.execution_id = entry.execution_id or uuid.uuid4().hex
        with self._lock:
            if not self._ledger:
                self._environment = merged.environment
            self._ledger.include(merged.tests, next(self._positions))
        for entry in merged.tests:
            if (rate := dict(entry.properties).get(MIN_PASS_RATE_PROPERTY)) is not None:
                self.expect_gate(entry.name, str(rate).removesuffix(".0"))
        # As in the suites that ran them, a gate forgives no failure outside a test's body.
        failed = {
            entry.execution_id or "": entry for entry in merged.tests if entry.outcome == "failed"
        }
        for key, entry in failed.items():
            self._failures.append("" if entry.failure and entry.failure.phase != "call" else key)
        self._faults += merged.errors or ()
        if merged.complete is False:
            self.cut_short("A suite that was included had been cut short")

    @property
    def passed(self) -> bool:
        """The verdict, once the `with` block has ended."""
        return not self.objections(self._unforgiven) and not self._cut_short

    def summary(self) -> str:
        """The runs, tokens, cost, pass rates, gates and verdict, as lines for a terminal."""
        objections = ["the suite was cut short"] * bool(self._cut_short)
        verdict = describe_verdict(objections + self.objections(self._unforgiven))
        return "\n".join(text for text, _ in (*self.summary_lines(), verdict))

    # For a harness that follows its tests itself

    def note_environment(self) -> None:
        """Before the first run, which may commit, and whose journal would make the tree dirty."""
        with self._lock:
            self._environment = self._environment or describe_environment(self._root)

    def receive(self, notice: Notice) -> None:
        with self._lock:
            try:
                self._take(notice)
            except Exception as error:
                # On these threads it would be swallowed, and the loss would go unnoticed.
                self._faults.append(f"A part of a test could not be recorded: {error!r}")

    def _take(self, notice: Notice) -> None:
        match notice:
            case RunEnded():
                self._ledger.add_run(notice)
                if self._environment and notice.runtime:
                    self._environment.runtime = notice.runtime
                if notice.min_pass_rate is not None:
                    self.expect_gate(notice.case, notice.min_pass_rate)
            case ExecutionEnded():
                self._faults += notice.problems
                self._ledger.settle(notice.verdict)

    def expect_gate(self, case: str, min_pass_rate: str) -> None:
        self._case_minimums[case] = min_pass_rate

    def add_fault(self, fault: str) -> None:
        """Something went wrong, beyond a failed test, that must fail the suite."""
        self._faults.append(fault)

    def cut_short(self, reason: str) -> None:
        """Tests or their outcomes may be missing."""
        self._cut_short.append(reason)

    @property
    def why_cut_short(self) -> str | None:
        return self._cut_short[-1] if self._cut_short else None

    def forgive(self, failures: Iterable[str]) -> int:
        """How many of these failures, each by its execution's id, are within a gate that is met."""
        gates = self._gates()
        if gates and not self._cut_short:
            # The gate never forgives drift: the recording is out of date.
            drifted = self._ledger.drifted()
            cases = (self._ledger.case_of(each) for each in failures if each not in drifted)
            self._forgiven = sum(map(gates.forgive, filter(None, cases)))
        return self._forgiven

    def save(self) -> None:
        """Write the file, unless it already has everything."""
        with self._lock:
            if self._ledger and self._ledger.report is None:
                errors = list(dict.fromkeys(self._cut_short + self._faults))
                complete = not self._cut_short
                self._ledger.publish(self.name, self._environment, complete=complete, errors=errors)

    def objections(self, unforgiven: int = 0) -> list[str]:
        """The reasons to fail the suite. `unforgiven` counts the failures that stand."""
        gates = self._gates()
        reasons = {
            "the suite was cut short": gates and self._cut_short,
            "a gate failed": gates and not gates.are_met,
            "a replay drifted": self._ledger.drifted(),
            "the evidence could not be saved": self._ledger.save_error,
            "see the errors above": self._faults,
            f"failures that no gate forgives: {unforgiven}": unforgiven,
        }
        return [reason for reason, holds in reasons.items() if holds]

    def summary_lines(self) -> list[Line]:
        """All but the verdict. It is empty if there is nothing to tell."""
        lines = [
            *describe_journals(self.destination.other_journals()),
            *describe_evidence(self._ledger, self.destination, self._faults),
        ]
        if self._ledger and self._recorded and self._live_if_changed:
            lines += describe_left_out(self._recorded, self._ledger)
        return [*lines, *describe_gates(self._gates(), self._forgiven)]

    def _gates(self) -> Gates | None:
        if self._minimum is None and not self._case_minimums:
            return None
        outcomes = ((case, entry.outcome) for case, entry in self._ledger.entries())
        return Gates(self._minimum, self._case_minimums, outcomes)


def _message(error: BaseException) -> str:
    if isinstance(error, AssertionError) and str(error):
        return str(error)
    return "".join(traceback.format_exception_only(error)).rstrip()


def _failed(message: str, error: BaseException | None) -> Verdict:
    frames = traceback.extract_tb(error.__traceback__) if error else []
    file, line = (frames[-1].filename, frames[-1].lineno) if frames else (None, None)
    return Verdict("failed", message, Failure(phase="call", file=file, line=line))

"""`Suite`: the one owner of a batch's journal, evidence file, budget, gates and verdict."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from decimal import Decimal
from pathlib import Path
from types import TracebackType
from typing import Self

import aitest_host
from aitest_engine.folders import StrPath
from aitest_engine.guards.allowance import OVER_BUDGET, Spent
from aitest_engine.harness import Harness
from aitest_engine.suite import summary as lines
from aitest_engine.suite.budget import Budget
from aitest_engine.suite.destination import Destination
from aitest_engine.suite.execution import Execution
from aitest_engine.suite.in_process import InProcess
from aitest_engine.suite.ledger import Ledger
from aitest_engine.suite.notices import (
    Briefing,
    Challenged,
    ExecutionEnded,
    Notice,
    OverBudget,
    RunEnded,
)
from aitest_engine.suite.recording_file import RecordingFile
from aitest_engine.suite.resuming import Earlier, Slot, slot_of
from aitest_engine.suite.runner import Runner
from aitest_engine.suite.signals import interrupted_by_termination, undisturbed
from aitest_engine.suite.standards import Standards
from aitest_evidence import (
    Environment,
    EvidenceError,
    SuiteReport,
    describe_environment,
    merge_reports,
)
from aitest_evidence.report import refuse_a_recording
from aitest_evidence.views.executions import SavedExecution, executions_of
from aitest_evidence.views.gates import percentage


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
        models: Sequence[str] = (),
        baseline: SuiteReport | None = None,
        max_cost_usd: float | None = None,
        max_tokens: int | None = None,
        resume: StrPath | None = None,
        replay: SuiteReport | None = None,
        live_if_changed: bool = False,
        record: StrPath | None = None,
    ) -> None:
        for option, report in (("baseline", baseline), ("replay", replay)):
            if not isinstance(report, SuiteReport | None):
                raise TypeError(f"{option} must be a SuiteReport. Use load_suite_report(path).")
        refuse_a_recording(baseline, "a baseline")
        self.name, self._root = name, Path(root).absolute()
        self.destination = Destination(path, self._root)
        self._recording = (
            None if record is None else RecordingFile(record, self.destination, self._root)
        )
        minimum = None if min_pass_rate is None else percentage(min_pass_rate)
        self._standards = Standards(min_pass_rate=minimum, models=models, baseline=baseline)
        self._budget = Budget(max_cost_usd, max_tokens)
        self._recorded, self._live_if_changed = replay, live_if_changed
        self._lock = threading.RLock()  # Notices come from the engine's and the workers' threads.
        self._ledger = Ledger(self.destination, name)
        self._faults: list[str] = []
        self._cut_short: list[str] = []
        self._over_budget: list[str] = []
        self._challenged: list[Challenged] = []
        self._inherited: list[SavedExecution] = []
        self._forgiven = self._unforgiven = 0
        self._earlier = None if resume is None else self._resume(Path(resume).absolute())
        self._here: InProcess | None = None
        self._closing = ExitStack()

    def _resume(self, path: Path) -> Earlier:
        earlier = Earlier(path, self.destination.path)
        earlier.check_commit(self.note_environment())
        if earlier.source and earlier.source.resolve() == self.destination.path.resolve():
            self.destination.adopt_present_file()
        self._ledger.include(earlier.entries)
        self._inherited += earlier.finished.values()
        self._faults += earlier.faults()
        return earlier

    # For a harness that runs its tests here

    def __enter__(self) -> Self:
        briefing = self.briefing()
        if briefing.obstacle:
            raise EvidenceError(f"The suite {briefing.obstacle} Name a file that can be written.")
        self.note_environment()
        settings = Harness(
            pricing_root=self._root,
            folders={"project": self._root},
            live_if_changed=self._live_if_changed,
        )
        runner = Runner(briefing, settings, self._recorded, post=self.receive, ask=self.receive)
        self._here = InProcess(runner)
        self._closing.enter_context(interrupted_by_termination())
        aitest_host.in_this_process.append(runner)
        self._closing.callback(aitest_host.in_this_process.remove, runner)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        assert self._here is not None
        with self._closing, undisturbed():
            for reason in self._here.close(error):
                self.cut_short(reason)
            self._faults += self._here.faults
            self._unforgiven = len(self._here.failures) - self.forgive(self._here.failures)
            self.save()

    def is_finished(
        self, name: str, iteration: int | None = None, *, model: str | None = None
    ) -> bool:
        """Whether the attempt that is resumed has done this, so that it is to be left out."""
        slot = slot_of(InProcess.case_name(name, model), iteration)
        return self._earlier is not None and slot in self._earlier.finished

    def execution(
        self,
        name: str,
        iteration: int | None = None,
        *,
        model: str | None = None,
        min_pass_rate: float | None = None,
    ) -> AbstractAsyncContextManager[Execution]:
        """One attempt at the case `name`. An exception in the block fails it, and ends there."""
        if self._here is None:
            raise RuntimeError("This suite is not open. Use it in a `with` block.")
        if self.is_finished(name, iteration, model=model):
            raise ValueError(
                f"{name!r} was finished by the attempt that is resumed, and would be paid for and"
                " counted twice. Ask suite.is_finished(...) first."
            )
        own_gate = None if min_pass_rate is None else str(percentage(min_pass_rate))
        return self._here.execution(name, iteration, model, own_gate)

    def include(self, reports: Iterable[SuiteReport]) -> None:
        """Add the runs of other suites, such as shards. Their cases keep their own gates."""
        merged = merge_reports(reports)
        refuse_a_recording(merged, "included in a suite")
        executions = executions_of(merged.tests)
        for execution in executions:
            execution.id = execution.id or uuid.uuid4().hex
            for entry in execution.entries:
                entry.execution_id = execution.id
        with self._lock:
            if not self._ledger:
                self._ledger.environment = merged.environment
            self._ledger.include(merged.tests)
        self._inherited += executions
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
        verdict = lines.describe_verdict(objections + self.objections(self._unforgiven))
        return "\n".join(text for text, _ in (*self.summary_lines(), verdict))

    # For a harness that follows its tests itself

    @property
    def has_entries(self) -> bool:
        return bool(self._ledger)

    def briefing(self) -> Briefing:
        return Briefing(
            obstacle=self.destination.obstacle(),
            journal=str(self.destination.journal),
            has_budget=bool(self._budget),
            budget_counts_cost=self._budget.max_cost_usd is not None,
            is_recording=self._recording is not None,
            finished=frozenset(self._earlier.finished if self._earlier else ()),
        )

    def note_environment(self) -> Environment:
        """Before the first run, which may commit, and whose journal would make the tree dirty."""
        with self._lock:
            self._ledger.environment = self._ledger.environment or describe_environment(self._root)
            return self._ledger.environment

    def plan(self, slots: Sequence[Slot], gates: Mapping[str, str]) -> list[str]:
        """Take the executions that are due, in order. Returns what to say before they run."""
        with self._lock:
            self._ledger.place_included(slots)
            kept = {execution.name for execution in self._inherited}
            self._standards.awaited_gates = {c: rate for c, rate in gates.items() if c not in kept}
        return [
            *lines.announce_resuming(self._earlier),
            *lines.announce_baseline(self._standards.baseline, slots),
        ]

    def receive(self, notice: Notice) -> str | None:
        """Returns the answer to `Spent`."""
        if isinstance(notice, Spent):
            return self._budget.spend(notice)
        with self._lock:
            try:
                self._take(notice)
            except Exception as error:
                # On these threads it would be swallowed, and the loss would go unnoticed.
                self._faults.append(f"A part of a test could not be recorded: {error!r}")
        return None

    def _take(self, notice: Notice) -> None:
        match notice:
            case RunEnded():
                self._ledger.add_run(notice)
                self.excuse_gate(notice.case)  # Its entries now say what its gate is.
            case ExecutionEnded():
                self._faults += notice.problems
                self._ledger.settle(notice.verdict)
            case Challenged():
                self._challenged.append(notice)
            case OverBudget():
                self._over_budget.append(notice.case)

    def excuse_gate(self, case: str) -> None:
        """A case that was skipped does not miss its own gate for want of runs."""
        self._standards.awaited_gates.pop(case, None)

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
        if not self._cut_short:
            self._forgiven = sum(map(self._standards.gates(self._ledger).forgives, failures))
        return self._forgiven

    def save(self) -> None:
        """Write the file, unless it already has everything."""
        with self._lock:
            if self._ledger and self._ledger.report is None:
                errors = list(dict.fromkeys(self._cut_short + self._budget_errors() + self._faults))
                complete = not (self._cut_short or self._over_budget)
                self._ledger.publish(complete=complete, errors=errors)
                if self._earlier and not self._ledger.save_error:
                    self._earlier.remove_spent_journals()
                self._record()

    def _record(self) -> None:
        try:
            if self._recording and self._ledger.report:
                self._recording.merge(self._ledger.report)
        except (OSError, EvidenceError) as error:
            self._faults.append(f"The recording could not be brought up to date: {error}")

    def _budget_errors(self) -> list[str]:
        if self._over_budget or self._budget.why_unenforceable:
            return [f"{OVER_BUDGET}: {self._budget.why_exhausted}"]
        return []

    def objections(self, unforgiven: int = 0) -> list[str]:
        """The reasons to fail the suite. `unforgiven` counts the harness's failures that stand."""
        gates, changes = self._standards.gates(self._ledger), self._standards.changes(self._ledger)
        unforgiven += sum(
            not (gates.forgives(each.id) and _failed_in_its_body(each))
            for each in self._inherited
            if each.failed and each.is_finished
        )
        reasons = {
            "the suite was cut short": (gates.all or changes) and self._cut_short,
            "the budget was reached": self._budget_errors(),
            "a gate failed": not gates.are_met,
            "a regression against the baseline": changes and changes.regressed,
            # A replay may rightly have no live run.
            "the baseline has nothing to compare": changes
            and not (changes.cases or self._recorded),
            "a replay drifted": any(
                e.has_ending("replay_drift") for e in executions_of(self._ledger)
            ),
            "a test passed without the work being done": any(
                {"idle", "failing"} & {*(each.survived or ())} for each in self._challenged
            ),
            "the evidence could not be saved": self._ledger.save_error,
            "see the errors above": self._faults,
            f"failures that no gate forgives: {unforgiven}": unforgiven,
        }
        return [reason for reason, holds in reasons.items() if holds]

    def summary_lines(self) -> list[tuple[str, bool]]:
        """All but the verdict, each with whether it is bad news. There may be none."""
        ledger, standards = self._ledger, self._standards
        faults = self._budget_errors() + self._faults
        found = [
            *lines.describe_journals(self.destination.other_journals()),
            *lines.describe_evidence(ledger, self.destination, standards.models, faults),
            *lines.describe_over_budget(self._over_budget),
        ]
        if ledger and self._recording:
            found += lines.describe_recording(self._recording.path, len(self._recording.merged))
        elif ledger and self._recorded and self._live_if_changed:
            found += lines.describe_left_out(self._recorded, ledger)
        found += lines.describe_challenge(self._challenged)
        found += lines.describe_changes(standards.changes(ledger))
        return [*found, *lines.describe_gates(standards.gates(ledger), self._forgiven)]


def _failed_in_its_body(execution: SavedExecution) -> bool:
    failure = execution.entries[0].failure
    return failure is None or failure.phase == "call"

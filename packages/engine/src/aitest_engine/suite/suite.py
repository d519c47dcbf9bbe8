"""`Suite`: the one owner of a batch's journal, evidence file, budget, gates and verdict."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from types import TracebackType
from typing import Self

import aitest_host
from aitest_engine.folders import StrPath
from aitest_engine.guards.allowance import OVER_BUDGET, Spent
from aitest_engine.harness import Harness
from aitest_engine.suite import summary as lines
from aitest_engine.suite.agenda import Agenda
from aitest_engine.suite.budget import Budget
from aitest_engine.suite.destination import Destination
from aitest_engine.suite.execution import Execution
from aitest_engine.suite.in_process import InProcess
from aitest_engine.suite.ledger import Ledger
from aitest_engine.suite.names import CaseNames, Slot
from aitest_engine.suite.notices import (
    Briefing,
    Challenged,
    ExecutionEnded,
    FailedWithoutRun,
    Notice,
    OverBudget,
    RunEnded,
)
from aitest_engine.suite.resuming import Earlier
from aitest_engine.suite.runner import Runner
from aitest_engine.suite.signals import interrupted_by_termination, undisturbed
from aitest_engine.suite.standards import Standards
from aitest_engine.suite.verdict import Failed, Findings, SuiteVerdict, reach_verdict
from aitest_evidence import (
    Environment,
    EvidenceError,
    SuiteReport,
    merge_reports,
    redacted,
)
from aitest_evidence.report import Remainder, refuse_a_recording
from aitest_evidence.views.due import digest_of, key_of, planned_slot, still_due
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
        self._root = Path(root).absolute()
        self.destination = Destination(path, self._root)
        self._recording = None
        if record is not None:  # Only then imported, so that other commands start sooner.
            from aitest_engine.suite.recording_file import RecordingFile

            self._recording = RecordingFile(record, self.destination, self._root)
        minimum = None if min_pass_rate is None else percentage(min_pass_rate)
        self._standards = Standards(
            min_pass_rate=minimum, models=models, baseline=baseline, is_replay=replay is not None
        )
        self._budget = Budget(max_cost_usd, max_tokens)
        self._recorded, self._live_if_changed = replay, live_if_changed
        self._lock = threading.RLock()  # Notices come from the engine's and the workers' threads.
        self._ledger = Ledger(self.destination, name)
        self._findings, self._agenda, self._names = Findings(), Agenda(models), CaseNames()
        self._digests: dict[str, str] = {}
        """That of each planned name, by the name in the entries."""
        self._deselected: Sequence[Slot] = ()
        self._saved_state: object = None
        """What the last save said beyond the entries, of which the ledger sees no change."""
        self._inherited: list[SavedExecution] = []
        self._earlier = None if resume is None else self._resume(Path(resume).absolute())
        self._here: InProcess | None = None
        self._closing = ExitStack()

    def _resume(self, path: Path) -> Earlier:
        commit, is_replay = self.note_environment().git_commit, self._standards.is_replay
        earlier = Earlier(path, self.destination.path, commit, keeps_replays=is_replay)
        if self.destination.path.resolve() in map(Path.resolve, earlier.sources):
            self.destination.adopt_present_file()
        self._ledger.include(earlier.entries)
        self._inherited += earlier.finished.values()
        self._digests = {each.name: key[0] for key, each in earlier.finished.items()}
        self._agenda = Agenda(
            self._standards.models, earlier.owed, was_incomplete=earlier.was_incomplete
        )
        self._ledger.note(due=earlier.owed)
        self._add_errors(*earlier.errors)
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
        runner = Runner(
            briefing, settings, self._recorded, self._names, post=self.receive, ask=self.receive
        )
        self._here = InProcess(runner, self._add_errors)
        self._closing.enter_context(interrupted_by_termination())
        aitest_host.in_this_process.append(self._here)
        self._closing.callback(aitest_host.in_this_process.remove, self._here)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        assert self._here is not None
        with self._closing, undisturbed():
            for reason in self._here.close(error):
                self.cut_short(reason)
            self.save()

    def is_finished(
        self, name: str, iteration: int | None = None, *, model: str | None = None
    ) -> bool:
        """Whether the attempt that is resumed has done this, so that it is to be left out."""
        slot = self._names.slot(self._case_name(name, model), iteration)
        is_finished = self._earlier is not None and key_of(slot) in self._earlier.finished
        if is_finished:
            with self._lock:
                self._agenda.select([slot])
        return is_finished

    def _case_name(self, name: str, model: str | None) -> str:
        with self._lock:
            return self._names.apart(f"{name}[{model}]" if model else name)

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
        case = self._case_name(name, model)
        with self._lock:
            slots = [self._names.slot(case, iteration)]
            self._agenda.select(slots, slots)
        return self._here.execution(case, iteration, model, own_gate)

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
            self._ledger.include_report(merged)
        self._inherited += executions
        self._add_errors(*merged.errors or ())
        if merged.complete is False:
            self.cut_short("A suite that was included had been cut short")

    @property
    def passed(self) -> bool:
        """The verdict. Inside the `with` block, it is that of the executions so far."""
        return not self.verdict().objections

    def summary(self) -> str:
        """The runs, tokens, cost, pass rates, gates and verdict, as lines for a terminal."""
        verdict = self.verdict()
        found = (*self.summary_lines(verdict), verdict.line)
        return "\n".join(text for text, _ in found)

    # For a harness that follows its tests itself

    def briefing(self) -> Briefing:
        return Briefing(
            obstacle=self.destination.obstacle(),
            journal=str(self.destination.journal),
            has_budget=bool(self._budget),
            budget_counts_cost=self._budget.max_cost_usd is not None,
            is_recording=self._recording is not None,
            finished=frozenset(self._earlier.finished if self._earlier else ()),
            redacted_names=self._earlier.redacted_names if self._earlier else {},
        )

    def note_environment(self) -> Environment:
        """Before the first run, which may commit, and whose journal would make the tree dirty."""
        with self._lock:
            return self._ledger.note_environment(self._root)

    def plan(
        self,
        slots: Sequence[Slot],
        evals: Sequence[Slot],
        gates: Mapping[str, str],
        deselected: Sequence[Slot] = (),
    ) -> list[str]:
        """Take the executions that are due, in order. Returns what to say before they run.

        `evals` has those that are known to need a run, and `gates` the cases with their own.
        `deselected` lets the summary name what was still due, and is left out.
        """
        with self._lock:
            self._ledger.place_included(slots)
            self._agenda.select(slots, evals)
            self._deselected = deselected
            self._ledger.note(due=self._agenda.due(if_cut_short=True))
            kept = {key_of(planned_slot(execution))[0] for execution in self._inherited}
            awaited = {case: rate for case, rate in gates.items() if digest_of(case) not in kept}
            self._standards.await_gates(awaited)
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
                self._add_errors(f"A part of a test could not be recorded: {error!r}")
        return None

    def _take(self, notice: Notice) -> None:
        match notice:
            case RunEnded():
                self._take_run(notice)
            case ExecutionEnded():
                self._add_errors(*notice.problems)
                self._ledger.settle(notice.verdict)
            case FailedWithoutRun():
                self._findings.mendable_errors.append(notice.error)
                self._agenda.leave_undone(notice.slot, notice.case)
            case Challenged():
                self._findings.challenged.append(notice)
            case OverBudget():
                self._findings.over_budget.append(notice)
                self._findings.budget_errors[:] = [notice.reason.removesuffix(".")]
                if notice.slot:
                    self._agenda.leave_undone(notice.slot, notice.case)

    def _take_run(self, ended: RunEnded) -> None:
        saved, planned = self._ledger.add_run(ended).name, ended.slot[0]
        self._agenda.mark_started(ended.slot)
        self.excuse_gate(planned)  # Its entries now say what its gate is.
        if self._digests.setdefault(saved, digest := digest_of(planned)) != digest:
            self._add_errors(
                f"Several cases are saved as {saved}, since their names differ only in an agent's"
                " secret. Give them names or ids without it."
            )

    def excuse_gate(self, case: str) -> None:
        """A case that was skipped does not miss its own gate for want of runs."""
        self._standards.excuse_gate(case)

    def _add_errors(self, *errors: str) -> None:
        """Something went wrong, beyond a failed test, that fails the suite even once resumed."""
        with self._lock:
            self._findings.lasting_errors += errors
            self._ledger.note(errors)

    def cut_short(self, reason: str) -> None:
        """Tests or their outcomes may be missing."""
        self._findings.cut_short.append(reason)

    @property
    def why_cut_short(self) -> str | None:
        return self._findings.cut_short[-1] if self._findings.cut_short else None

    def _all_findings(self) -> Findings:
        found, left_out = self._findings, self._agenda.why_incomplete
        unenforceable = self._budget.why_unenforceable and self._budget.why_exhausted
        return replace(
            found,
            cut_short=found.cut_short + ([left_out] if left_out else []),
            budget_errors=[f"{OVER_BUDGET}: {unenforceable}"]
            if unenforceable
            else found.budget_errors,
            still_going=self._here.still_going if self._here else 0,
        )

    def save(self) -> None:
        """Write the file, unless it already has everything."""
        with self._lock:
            found = self._all_findings()
            state = complete, errors, left = found.is_complete, found.errors, self._remainder(found)
            if self._ledger and (self._ledger.report is None or state != self._saved_state):
                self._saved_state = state
                self._ledger.publish(
                    self._ledger.draft(complete=complete, errors=errors, remainder=left)
                )
                if self._earlier and not self._ledger.save_error:
                    self._earlier.remove_spent_journals()
                self._record()

    def _remainder(self, found: Findings) -> Remainder | None:
        if not (errors := list(dict.fromkeys(found.resumable))):
            return None
        due = self._agenda.due(if_cut_short=bool(self._findings.cut_short))
        return Remainder(executions=still_due(due, executions_of(self._ledger)), errors=errors)

    def _record(self) -> None:
        try:
            if self._recording and self._ledger.report:
                self._recording.merge(self._ledger.report)
        except (OSError, EvidenceError) as error:
            failure = f"The recording could not be brought up to date: {error}"
            self._findings.mendable_errors.append(failure)

    def verdict(self, failures: Sequence[Failed] = ()) -> SuiteVerdict:
        """As things stand. `failures` are those that a harness which follows its tests counts."""
        with self._lock:
            return reach_verdict(
                self._ledger,
                self._standards,
                self._all_findings(),
                failures=[*failures, *(self._here.failures if self._here else ())],
                inherited=self._inherited,
            )

    def _names_left_out(self) -> list[str]:
        """As fully as this process knows them, less the secrets that any attempt has shown."""
        known = {digest_of(name): name for name, _ in self._deselected}
        known |= self._earlier.redacted_names if self._earlier else {}
        names = {known.get(digest_of(name), name) for name, _ in self._agenda.left_out}
        return sorted(map(redacted, names))

    def summary_lines(self, verdict: SuiteVerdict) -> list[tuple[str, bool]]:
        """What comes before the verdict, each with whether it is bad news. There may be none."""
        ledger, findings = self._ledger, verdict.findings
        found = [
            *lines.describe_journals(self.destination.other_journals()),
            *lines.describe_evidence(ledger, self.destination, self._standards.models, findings),
            *lines.describe_over_budget(findings.over_budget),
            *lines.describe_still_due(self._names_left_out()),
        ]
        if ledger and self._recording:
            found += lines.describe_recording(self._recording)
        elif ledger and self._recorded and self._live_if_changed:
            found += lines.describe_left_out(self._recorded, ledger)
        found += lines.describe_challenge(findings.challenged)
        found += lines.describe_changes(verdict.changes)
        return [*found, *lines.describe_gates(verdict.gates, len(verdict.forgiven))]

"""A suite's entries: in memory, in the journal, and at last in the file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from aitest_engine.suite.destination import Destination
from aitest_engine.suite.names import Slot
from aitest_engine.suite.notices import RunEnded
from aitest_evidence import (
    Environment,
    EvidenceError,
    Journal,
    SuiteReport,
    TestReport,
    build_suite_report,
    decode_entries,
    describe_environment,
    generate_json,
)
from aitest_evidence.io.sharing import Sharer
from aitest_evidence.report import Remainder
from aitest_evidence.views.due import key_of, planned_slot
from aitest_evidence.views.executions import SavedExecution


@dataclass
class _Execution:
    position: int
    entries: dict[int, TestReport] = field(default_factory=dict)
    """By the order in which their runs started."""


class Ledger:
    def __init__(self, destination: Destination, name: str) -> None:
        self._destination, self._name = destination, name
        self._environment: Environment | None = None
        self._journal_is_whole = True
        self._executions: dict[str | None, _Execution] = {}
        self._sharer = Sharer()
        self._notes: list[tuple[list[str], list[Slot]]] = []
        self.report: SuiteReport | None = None
        """What was last published, or should have been; None if anything came since."""
        self.save_error: str | None = None

    def note_environment(self, root: Path) -> Environment:
        self._environment = self._environment or describe_environment(root)
        return self._environment

    def include_report(self, report: SuiteReport) -> None:
        if not self:
            self._environment = report.environment
        self.include(report.tests)

    def note(self, errors: Iterable[str] = (), due: Iterable[Slot] = ()) -> None:
        """What resuming needs to know if the process is killed. It begins no journal."""
        if any(note := (list(errors), list(due))):
            self.report = None
            self._notes.append(note)
            with suppress(OSError):
                if self._destination.journal.exists():
                    Journal(self._destination.journal).note(*note)

    def add_run(self, ended: RunEnded) -> TestReport:
        """Take a run that has just ended, or the amended result of an earlier one."""
        (entry,) = decode_entries(ended.entry)
        if entry.eval_result is not None:
            self._sharer.shrink(entry.eval_result)
        if self._environment and ended.runtime:
            self._environment.runtime = ended.runtime
        new = _Execution(ended.position)
        execution = self._executions.setdefault(entry.execution_id, new)
        kept = execution.entries.setdefault(ended.order, entry)
        kept.eval_result = entry.eval_result
        self._write_down(kept, whole=True)
        return kept

    def include(self, entries: Iterable[TestReport]) -> None:
        """Take entries that are safe in a file of their own. They come first, unless placed."""
        self.report = None
        for entry in entries:
            kept = self._executions.setdefault(entry.execution_id, _Execution(-1)).entries
            kept[len(kept)] = entry

    def place_included(self, slots: Sequence[Slot]) -> None:
        """Give them the places that they would have had in this suite."""
        positions = {key_of(slot): position for position, slot in enumerate(slots)}
        for execution in self._executions.values():
            if execution.position < 0:
                slot = planned_slot(SavedExecution([execution.entries[0]]))
                execution.position = positions.get(key_of(slot), -1)

    def settle(self, encoded: str) -> None:
        """Give the entries of one execution their test's outcome."""
        (verdict,) = decode_entries(encoded)
        for entry in self._executions[verdict.execution_id].entries.values():
            for name in ("outcome", "finished", "error", "failure", "properties", "redactions"):
                setattr(entry, name, getattr(verdict, name))
            self._write_down(entry, whole=False)

    def _write_down(self, entry: TestReport, *, whole: bool) -> None:
        self.report = None
        journal = Journal(self._destination.journal, self._environment)
        try:
            if self._journal_is_whole and not journal.path.exists():
                # It is new, or a test has cleaned its folder.
                for note in self._notes:
                    journal.note(*note)
                for each in self:
                    journal.append(each)
            elif whole:
                journal.append(entry)
            else:
                journal.settle(entry)
        except OSError:
            self._journal_is_whole = False

    def __bool__(self) -> bool:
        return bool(self._executions)

    def __iter__(self) -> Iterator[TestReport]:
        """In collection order, and a test's attempts in their own."""
        for execution in sorted(self._executions.values(), key=lambda each: each.position):
            for _, entry in sorted(execution.entries.items()):
                yield entry

    def draft(
        self, *, complete: bool, errors: list[str], remainder: Remainder | None = None
    ) -> SuiteReport:
        report = build_suite_report(
            self, self._name, complete=complete, errors=errors, environment=self._environment
        )
        report.remainder = remainder
        return report

    def publish(self, report: SuiteReport) -> None:
        self.report = report
        try:
            with self._destination.replacing():
                generate_json(report, self._destination.path)
        except (OSError, EvidenceError) as error:
            self.save_error = (
                f"could not save the evidence to {self._destination.path}: {error}\n"
                + self._keep_elsewhere(report)
            )
        else:
            self.save_error = None
            with suppress(OSError):
                self._destination.journal.unlink()

    def _keep_elsewhere(self, report: SuiteReport) -> str:
        journal = self._destination.journal
        if self._journal_is_whole and journal.is_file():
            return f"Every run is in {journal}: read it with recover_suite_report."
        try:
            spare = Path(tempfile.mkdtemp(prefix="aitest-")) / self._destination.path.name
            generate_json(report, spare)
        except (OSError, EvidenceError) as error:
            return f"Nor could it go to a temporary folder ({error}). {journal} may hold a part."
        return f"It was saved to {spare} instead."


def journal_alone(notice: object, journal: str) -> None:
    """For a runner whose suite's process is gone, this is the only way left to keep a run."""
    if isinstance(notice, RunEnded):
        Journal(journal).append(*decode_entries(notice.entry))

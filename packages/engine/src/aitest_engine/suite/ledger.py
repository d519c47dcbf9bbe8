"""A suite's entries: in memory, in the journal, and at last in the file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from aitest_engine.suite.destination import Destination
from aitest_engine.suite.notices import RunEnded
from aitest_evidence import (
    Environment,
    EvidenceError,
    Journal,
    SuiteReport,
    TestReport,
    build_suite_report,
    decode_entries,
    generate_json,
)
from aitest_evidence.io.sharing import Sharer


@dataclass
class _Execution:
    case: str
    position: int
    entries: dict[int, TestReport] = field(default_factory=dict)
    """By the order in which their runs started."""


class Ledger:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._journal = Journal(destination.journal)
        self._journal_is_whole = True
        self._executions: dict[str | None, _Execution] = {}
        self._sharer = Sharer()
        self.report: SuiteReport | None = None
        """What was last published, or should have been; None if anything came since."""
        self.save_error: str | None = None

    def add_run(self, ended: RunEnded) -> None:
        """Take a run that has just ended, or the amended result of an earlier one."""
        (entry,) = decode_entries(ended.entry)
        if entry.eval_result is not None:
            self._sharer.shrink(entry.eval_result)
        new = _Execution(ended.case, ended.position)
        execution = self._executions.setdefault(entry.execution_id, new)
        kept = execution.entries.setdefault(ended.order, entry)
        kept.eval_result = entry.eval_result
        self._write_down(kept, whole=True)

    def include(self, entries: Iterable[TestReport], position: int) -> None:
        """Take finished entries, which are safe in a file of their own."""
        self.report = None
        for entry in entries:
            kept = self._executions.setdefault(
                entry.execution_id, _Execution(entry.name, position)
            ).entries
            kept[len(kept)] = entry

    def settle(self, encoded: str) -> None:
        """Give the entries of one execution their test's outcome."""
        (verdict,) = decode_entries(encoded)
        for entry in self._executions[verdict.execution_id].entries.values():
            for name in ("outcome", "error", "failure", "properties", "redactions"):
                setattr(entry, name, getattr(verdict, name))
            self._write_down(entry, whole=False)

    def _write_down(self, entry: TestReport, *, whole: bool) -> None:
        self.report = None
        try:
            if self._journal_is_whole and not self._journal.path.exists():
                # It is new, or a test has cleaned its folder.
                for _, each in self.entries():
                    self._journal.append(each)
            elif whole:
                self._journal.append(entry)
            else:
                self._journal.settle(entry)
        except OSError:
            self._journal_is_whole = False

    def __bool__(self) -> bool:
        return bool(self._executions)

    def entries(self) -> Iterator[tuple[str, TestReport]]:
        """Each entry with its case, in collection order, and a test's attempts in their own."""
        for execution in sorted(self._executions.values(), key=lambda each: each.position):
            for _, entry in sorted(execution.entries.items()):
                yield execution.case, entry

    def drifted(self) -> set[str | None]:
        """The ids of the executions in which a replay drifted."""
        return {
            entry.execution_id
            for _, entry in self.entries()
            if entry.eval_result is not None and entry.eval_result.stop_reason == "replay_drift"
        }

    def case_of(self, execution_id: str | None) -> str | None:
        execution = self._executions.get(execution_id)
        return execution.case if execution else None

    def publish(
        self, name: str, environment: Environment | None, *, complete: bool, errors: list[str]
    ) -> None:
        entries = (entry for _, entry in self.entries())
        self.report = report = build_suite_report(
            entries, name, complete=complete, errors=errors, environment=environment
        )
        try:
            generate_json(report, self._destination.path)
        except (OSError, EvidenceError) as error:
            self.save_error = (
                f"could not save the evidence to {self._destination.path}: {error}\n"
                + self._keep_elsewhere(report)
            )
        else:
            self.save_error = None
            with suppress(OSError):
                self._journal.path.unlink()

    def _keep_elsewhere(self, report: SuiteReport) -> str:
        journal = self._journal.path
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

"""The evidence of an earlier attempt at a suite, from which this one goes on."""

from __future__ import annotations

import glob
from contextlib import suppress
from pathlib import Path

from aitest_engine.suite.destination import JOURNAL_ENDING
from aitest_evidence import (
    Environment,
    EvidenceError,
    TestReport,
    load_suite_report,
    recover_suite_report,
)
from aitest_evidence.records.entry import results_of
from aitest_evidence.redaction.redactor import saved_name
from aitest_evidence.report import refuse_a_recording
from aitest_evidence.views.executions import SavedExecution, executions_of

Slot = tuple[str, int]
"""A case and its repetition."""


def slot_of(name: str, iteration: int | None) -> Slot:
    return saved_name(name), iteration or 1


class Earlier:
    def __init__(self, path: Path, destination: Path) -> None:
        """`path` is a journal, or an evidence file, of which a kill may have left only that."""
        journals = path.parent.glob(glob.escape(path.name) + JOURNAL_ENDING)
        found = [each for each in (path, *journals) if each.is_file()]
        if not found and path.resolve() != destination.resolve():
            raise EvidenceError(
                f"There is nothing to resume at {path}. Check the path. A job that may be on its"
                " first attempt can name the file that it saves to."
            )
        # A resumed suite keeps all that it was given, so the latest has what the others have.
        self.source = max(found, key=lambda each: each.stat().st_mtime_ns, default=None)
        self._journals = [each for each in found if each.suffix == ".journal"]
        self.entries: list[TestReport] = []
        self._commit: str | None = None
        if self.source:
            read = recover_suite_report if self.source.suffix == ".journal" else load_suite_report
            report = read(self.source)
            refuse_a_recording(report, "resumed")
            self.entries = report.tests
            self._commit = report.environment.git_commit if report.environment else None
        self.finished: dict[Slot, SavedExecution] = {
            slot_of(each.name, each.iteration): each
            for each in executions_of(self.entries)
            if each.is_finished
        }
        """Of a test that was rerun, the last attempt."""

    def check_commit(self, environment: Environment) -> None:
        then, now = self._commit, environment.git_commit
        if then and now and then != now:
            raise EvidenceError(
                f"{self.source} cannot be resumed: it tested the commit {then[:12]}, and this is"
                f" {now[:12]}, so their runs are no samples of one thing. Start afresh, or check"
                " out that commit."
            )

    def faults(self) -> list[str]:
        """What failed the earlier attempt in executions that will not run again."""
        return [
            f"{execution.name}: property {name!r} was not JSON when it ran"
            for execution in self.finished.values()
            for name, value in execution.entries[0].properties
            if "<not JSON: " in str(value)
        ]

    def remove_spent_journals(self) -> None:
        """Once the new file is saved, these hold nothing that it lacks."""
        kept = _run_ids(self.entries)
        for journal in self._journals:
            with suppress(OSError, EvidenceError):
                if journal == self.source or _run_ids(recover_suite_report(journal).tests) <= kept:
                    journal.unlink()


def _run_ids(entries: list[TestReport]) -> set[str | None]:
    return {result.run_id for result in results_of(entries)}

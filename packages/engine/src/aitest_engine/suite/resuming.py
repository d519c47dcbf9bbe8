"""The evidence of earlier attempts at a suite, from which this one goes on."""

from __future__ import annotations

import glob
from collections import Counter
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from aitest_engine.suite.destination import JOURNAL_ENDING
from aitest_engine.suite.names import OUTSIDE, Slot, slot_of
from aitest_evidence import (
    EvidenceError,
    SuiteReport,
    TestReport,
    load_suite_report,
    recover_suite_report,
)
from aitest_evidence.io.journal import read_journal
from aitest_evidence.records.entry import results_of
from aitest_evidence.redaction.redactor import PLACEHOLDER
from aitest_evidence.report import refuse_a_recording
from aitest_evidence.views.due import (
    Key,
    digest_of,
    key_of,
    planned_slot,
    still_due,
    without_digest,
)
from aitest_evidence.views.executions import SavedExecution, executions_of, is_finished


class Earlier:
    def __init__(
        self, path: Path, destination: Path, commit: str | None, *, keeps_replays: bool
    ) -> None:
        """`path` is a journal, or an evidence file, beside which kills may have left journals."""
        journals = sorted(path.parent.glob(glob.escape(path.name) + JOURNAL_ENDING))
        found = {each: _read(each) for each in (path, *journals) if each.is_file()}
        if not found and path.resolve() != destination.resolve():
            raise EvidenceError(
                f"There is nothing to resume at {path}. Check the path. A job that may be on its"
                " first attempt can name the file that it saves to."
            )
        usable = _of_commit(found, commit)
        self.sources, reports = list(usable), list(usable.values())
        self._run_ids = {run_id for report in reports for run_id in _run_ids(report)}
        executions = [
            each for each in executions_of(_merged(reports)) if keeps_replays or not each.is_replay
        ]
        self.entries = [entry for execution in executions for entry in execution.entries]
        self.finished: dict[Key, SavedExecution] = {
            key_of(planned_slot(each)): each
            for each in sorted(executions, key=_start)
            if each.is_finished
        }
        """Of a test that was rerun, the last attempt."""
        due = (slot for each in reports if each.remainder for slot in each.remainder.executions)
        outside = key_of(slot_of(OUTSIDE, None))
        self.owed = [slot for slot in still_due(due, executions) if key_of(slot) != outside]
        self.redacted_names = {
            digest_of(name): shown
            for name, _ in (*self.owed, *map(planned_slot, executions))
            if (shown := without_digest(name)) != name and PLACEHOLDER.search(shown)
        }
        """The names that lost an agent's secret, by the digests of the planned ones."""
        self.was_incomplete = any(report.complete is False for report in reports)
        self.errors = list(dict.fromkeys(error for each in reports for error in _lasting(each)))
        """What went wrong that running the rest does not mend."""

    def remove_spent_journals(self) -> None:
        """Once the new file is saved. One with a torn line has what the file lacks."""
        for journal in filter(_is_journal, self.sources):
            with suppress(OSError, EvidenceError):
                now, damage = read_journal(journal)
                if _run_ids(now) <= self._run_ids and not damage:
                    journal.unlink()


def _is_journal(path: Path) -> bool:
    return path.suffix == ".journal"


def _read(path: Path) -> SuiteReport:
    report = recover_suite_report(path) if _is_journal(path) else load_suite_report(path)
    refuse_a_recording(report, "resumed")
    return report


def _of_commit(found: dict[Path, SuiteReport], now: str | None) -> dict[Path, SuiteReport]:
    """A file of an older commit may lie beside the journal of a killed attempt at this one."""
    others = {
        path: then
        for path, report in found.items()
        if now and (then := report.environment and report.environment.git_commit) and then != now
    }
    if now and others and len(others) == len(found):
        path, then = next(iter(others.items()))
        raise EvidenceError(
            f"{path} cannot be resumed: it tested the commit {then[:12]}, and this is"
            f" {now[:12]}, so their runs are no samples of one thing. Start afresh, or check"
            " out that commit."
        )
    return {path: report for path, report in found.items() if path not in others}


def _merged(reports: list[SuiteReport]) -> list[TestReport]:
    """Each run once, with its test's final outcome if any report has that."""
    entries: dict[object, TestReport] = {}
    for report in reports:
        places: Counter[Slot] = Counter()
        for entry in report.tests:
            places[slot := slot_of(entry.name, entry.iteration)] += 1
            run_id = None if entry.eval_result is None else entry.eval_result.run_id
            key = run_id or (slot, places[slot])
            if key not in entries or (is_finished(entry) and not is_finished(entries[key])):
                entries[key] = entry
    return list(entries.values())


def _start(execution: SavedExecution) -> float:
    times = (result.started_at for result in execution.results)
    return min((datetime.fromisoformat(time).timestamp() for time in times if time), default=0)


def _lasting(report: SuiteReport) -> list[str]:
    mended = report.remainder.errors if report.remainder else []
    return [error for error in report.errors or () if error not in mended]


def _run_ids(report: SuiteReport) -> set[str | None]:
    return {result.run_id for result in results_of(report.tests)}

"""The recording that a suite brings up to date."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from aitest_engine.folders import StrPath
from aitest_engine.models.replay.paring import definitions, instructions_key, pared, tool_keys
from aitest_engine.models.replay.recorded import instruction_texts
from aitest_engine.models.replay.recording import newly_recorded, recorded_under
from aitest_engine.models.replay.validity import first_flaw
from aitest_engine.suite.destination import Destination
from aitest_evidence import (
    EvalResult,
    EvidenceError,
    SuiteReport,
    TestReport,
    ToolInfo,
    build_suite_report,
    load_suite_report,
)
from aitest_evidence.io.reader import entry_texts
from aitest_evidence.io.writer import write_recording
from aitest_evidence.records.entry import results_of


class RecordingFile:
    def __init__(self, path: StrPath, evidence: Destination, root: Path) -> None:
        """Raises now, before any run is paid for, if the merge could not be made."""
        self._destination = Destination(path, root)
        self.path = self._destination.path
        if self.path.resolve() == evidence.path.resolve():
            raise EvidenceError(
                f"{self.path} cannot be both the recording and the evidence. Name two files."
            )
        if obstacle := self._destination.obstacle("the recording"):
            raise EvidenceError(f"The suite {obstacle} Name a file that can be written.")
        try:
            self._read()
        except EvidenceError as error:
            raise EvidenceError(f"{error} To start a new recording, name another file.") from None
        self.merged: set[tuple[str, int]] = set()
        self.refused: dict[str, str] = {}
        """Why each case that asked a model could not be recorded."""
        self.set_aside = self._destination.set_aside

    def _read(self) -> tuple[SuiteReport | None, list[bytes]]:
        if not self.path.exists():
            return None, []
        return load_suite_report(self.path), entry_texts(self.path)

    def merge(self, report: SuiteReport) -> None:
        with self._destination.lock():  # Shards may finish together.
            found, texts = self._read()
            old = found or replace(report, tests=[], recorded_tools=None)
            new = newly_recorded(old, report)
            self.refused = _refused(e for e in report.tests if recorded_under(e) not in new)
            if not new:
                return
            if found and not found.is_recording:  # It is evidence, of which the merge drops a part.
                self._destination.keep_a_copy()
            waiting = dict(new)
            entries: list[tuple[TestReport, bytes | None]] = []
            for entry, text in zip(old.tests, texts, strict=True):
                if (case := recorded_under(entry)) in new:
                    entries += ((each, None) for each in waiting.pop(case, ()))
                else:
                    entries.append((entry, text))
            entries += ((each, None) for execution in waiting.values() for each in execution)
            tests = [entry if text else pared(entry) for entry, text in entries]
            runs = results_of([entry for entry, _ in entries])
            recording = replace(
                build_suite_report(tests, old.name),
                # An entry of 4.1 has no time of its own, and is dated by these two.
                timestamp=old.timestamp,
                duration_ms=old.duration_ms,
                is_recording=True,
                recorded_tools=_tools_in_use(runs, old),
                recorded_instructions=_instructions_in_use(runs, old),
            )
            write_recording(recording, self.path, (text for _, text in entries))
            self.merged.update(new)


def _refused(entries: Iterable[TestReport]) -> dict[str, str]:
    return {
        entry.name: reason
        for entry in entries
        if (run := entry.eval_result) is not None
        and run.source != "replay"
        and (reason := first_flaw(run))
    }


def _tools_in_use(runs: list[EvalResult], old: SuiteReport) -> dict[str, ToolInfo]:
    known = {key: tool for run in runs for key, tool in definitions(run).items()}
    known |= old.recorded_tools or {}
    used = {key for run in runs for key in tool_keys(run).values()}
    return {key: known[key] for key in sorted(used & known.keys())}


def _instructions_in_use(runs: list[EvalResult], old: SuiteReport) -> dict[str, list[str]]:
    known = {instructions_key(run): texts for run in runs if (texts := instruction_texts(run))}
    known |= old.recorded_instructions or {}
    used = set(filter(None, map(instructions_key, runs)))
    return {key: known[key] for key in sorted(used & known.keys())}

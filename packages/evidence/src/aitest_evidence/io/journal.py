"""An append-only record of runs, which outlives a killed process."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.building import build_suite_report
from aitest_evidence.io.codec import (
    DECODE_ERRORS,
    encode,
    load_entry,
    stored_entry,
    stored_form,
    with_json_properties,
)
from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.result import EvalResult
from aitest_evidence.records.versions import SCHEMA_VERSION
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.report import Environment, Remainder, SuiteReport
from aitest_evidence.text import printable
from aitest_evidence.views.due import still_due
from aitest_evidence.views.executions import executions_of


class _Header(msgspec.Struct):
    """A journal's first line. One of schema 4.1 has none."""

    schema_version: str
    environment: Environment | None = None


class _Note(msgspec.Struct):
    """A line with what a suite knows beyond its entries."""

    errors: list[str]
    due: list[tuple[str, int]]


class _Line(msgspec.Struct):
    """One line of a journal. An entry without a result settles the run that `run_id` names."""

    run_id: str | None
    entry: Any


class Journal:
    """A file of one JSON line for each run or outcome. Several processes may share it.

    The file is made by the first line. Once a method returns, the line is with the operating
    system, so it survives the death of the process.
    """

    def __init__(
        self, path: str | os.PathLike[str], environment: Environment | None = None
    ) -> None:
        self._header = _Header(SCHEMA_VERSION, environment)
        # Absolute, because tests change directory.
        self.path = Path(path).absolute()

    def __fspath__(self) -> str:
        return str(self.path)

    def append(self, entry: TestReport) -> None:
        """Record `entry`. It replaces any earlier one with the same `eval_result.run_id`."""
        self._write(entry.eval_result.run_id if entry.eval_result is not None else None, entry)

    def settle(self, entry: TestReport) -> None:
        """Record the final form of an entry that was appended, without repeating its result."""
        if entry.eval_result is None or entry.eval_result.run_id is None:
            raise EvidenceError(
                f"{entry.name!r} has no `run_id` to settle. Append it once its outcome is known."
            )
        self._write(entry.eval_result.run_id, replace(entry, eval_result=None), entry.eval_result)

    def note(self, errors: Iterable[str], due: Iterable[tuple[str, int]]) -> None:
        """Add to the suite's errors, and to the cases and repetitions that it has to do."""
        self._append(encode(_Note(redacted(list(errors)), still_due(due))) + b"\n")

    def _write(self, run_id: str | None, entry: TestReport, like: EvalResult | None = None) -> None:
        self._append(encode(_Line(run_id, redacted(with_json_properties(entry)[0], like))) + b"\n")

    def _append(self, line: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b", buffering=0) as file:
            if sys.platform == "win32":
                import msvcrt

                # Only POSIX makes an append atomic. Closing the file unlocks it.
                file.seek(0)
                msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
            # A writer that was killed may have left half a line, which must not swallow this one.
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            if (last := file.read(1)) == b"":
                line = encode(self._header) + b"\n" + line
            elif last != b"\n":
                line = b"\n" + line
            if file.write(line) != len(line):
                raise OSError(f"Only part of a line reached {self.path}. Is the disk full?")


def recover_suite_report(journal: str | os.PathLike[str]) -> SuiteReport:
    """The runs in a journal, with `complete` false. Each unreadable line is named in `errors`."""
    return read_journal(Path(journal))[0]


def read_journal(path: Path) -> tuple[SuiteReport, list[str]]:
    """The report, and those of its errors that tell of damage to the journal."""
    decoder = msgspec.json.Decoder(stored_form(_Line, entry=stored_entry()))
    entries: dict[str | int, TestReport] = {}
    errors, environment = [], None
    notes: list[_Note] = []
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if text.isspace():
                continue
            text = text.removeprefix(b"\xef\xbb\xbf")
            try:
                # Two processes that begin a journal together each write a header.
                if text.startswith(b'{"schema_version"'):
                    environment = _environment_in(text, path) or environment
                    continue
                if text.startswith(b'{"errors"'):
                    notes.append(msgspec.json.decode(text, type=_Note))
                    continue
                line = decoder.decode(text)
            except DECODE_ERRORS as error:
                if number == 1 and text.strip() == b"{":
                    raise EvidenceError(
                        f"{path} is not a journal. Read an evidence file with load_suite_report."
                    ) from None
                errors.append(f"Line {number} of {path.name} is torn or damaged: {error}")
                continue
            entry = load_entry(line.entry)
            if entry.eval_result is None and line.run_id is not None:
                if line.run_id not in entries:
                    errors.append(
                        f"Line {number} of {path.name} says that {entry.name} {entry.outcome}, "
                        f"but its run {line.run_id} is not in the journal."
                    )
                    continue
                entry.eval_result = entries[line.run_id].eval_result
            entries[line.run_id or number] = entry
    damage = list(map(printable, errors))
    noted = dict.fromkeys(error for note in notes for error in note.errors)
    report = build_suite_report(
        entries.values(),
        path.stem,
        complete=False,
        environment=environment,
        errors=[*noted, *damage],
    )
    due = [slot for note in notes for slot in note.due]
    if due and (left := still_due(due, executions_of(report.tests))):
        report.remainder = Remainder(executions=left, errors=[])
    return report, damage


def _environment_in(header: bytes, path: Path) -> Environment | None:
    version = msgspec.json.decode(header, type=dict[str, Any])["schema_version"]
    if version != SCHEMA_VERSION:
        raise EvidenceError(
            printable(f"{path} is a journal of schema {version!r:.40}. Upgrade aitest-evidence.")
        )
    return msgspec.json.decode(header, type=_Header).environment

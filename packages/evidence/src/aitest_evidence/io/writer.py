"""Writing an evidence file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.atomic import write_atomically
from aitest_evidence.io.codec import encode, stored_entry, with_json_properties
from aitest_evidence.records.entry import TestReport
from aitest_evidence.redaction.marks import is_marked_redacted
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.report import SuiteReport
from aitest_evidence.text import printable

_STARTS_A_LINE = re.compile(
    rb'(?<=[,\[])(?=(?:\{"role"|"eval_result"|"attachments"|"input_digests"):)'
)


def generate_json(report: SuiteReport, path: str | os.PathLike[str]) -> None:
    """Write `report` redacted, as indented UTF-8, atomically and durably, creating parent folders.

    A link is written through. If this raises (`OSError`, or `EvidenceError` for a value that
    would not load again), the old file is as it was, and no temporary file is left.
    """
    if Path(path).is_char_device() or Path(path).is_fifo():
        # Such as /dev/null or a pipe, which a rename would destroy.
        with Path(path).open("wb") as stream:
            stream.writelines(_chunks(report))
        return
    write_atomically(path, _chunks(report))


def write_recording(report: SuiteReport, path: Path, texts: Iterable[bytes | None]) -> None:
    """`texts` has, for each entry, the text to keep, or None for one that is to be written."""
    entries = (
        text or _line_for_each_turn(_encode_entry(entry, index))
        for index, (entry, text) in enumerate(zip(report.tests, texts, strict=True))
    )
    write_atomically(path, _file(report, entries), keep_mode=True)


def _line_for_each_turn(entry: bytes) -> bytes:
    """Small, and still fit for a diff. A quote in a string is escaped, so none is broken."""
    return _STARTS_A_LINE.sub(b"\n      ", entry)


def _chunks(report: SuiteReport) -> Iterator[bytes | memoryview]:
    """The file, one entry at a time, so that only one is ever held as JSON."""
    encoded = (_encode_entry(entry, index) for index, entry in enumerate(report.tests))
    return _file(report, map(_indented, encoded))


def _indented(entry: bytes) -> memoryview:
    # Inside two lists the entry gets the indentation that it has in the file.
    nested = msgspec.json.format(b"[[%b]]" % entry)
    return memoryview(nested)[len(b"[\n  [\n    ") : -len(b"\n  ]\n]")]


def _file(
    report: SuiteReport, entries: Iterable[bytes | memoryview]
) -> Iterator[bytes | memoryview]:
    empty = replace(report, tests=[])
    head = msgspec.json.format(encode(empty if is_marked_redacted(report) else redacted(empty)))
    before, after = head.rsplit(b'"tests": []', 1)
    yield before + b'"tests": ['
    for index, entry in enumerate(entries):
        yield b",\n    " if index else b"\n    "
        yield entry
    yield (b"\n  ]" if report.tests else b"]") + after + b"\n"


def _encode_entry(entry: TestReport, index: int) -> bytes:
    try:
        if problems := with_json_properties(entry)[1]:
            raise ValueError(problems[0])
        # Structs check nothing when they are built, and these fields are the caller's own.
        msgspec.json.decode(encode(replace(entry, eval_result=None)), type=stored_entry())
        return encode(redacted(entry))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise EvidenceError(
            printable(redacted(f"Cannot write tests[{index}] ({entry.name!r}): {error}. "))
            + "Correct that value and write the report again."
        ) from error

"""Writing an evidence file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.atomic import write_atomically
from aitest_evidence.io.codec import encode, in_lines, stored_entry, with_json_properties
from aitest_evidence.io.tool_table import TABLE, ToolTable
from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.versions import added_fields
from aitest_evidence.redaction.marks import is_marked_redacted
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.report import SuiteReport
from aitest_evidence.text import printable


def generate_json(report: SuiteReport, path: str | os.PathLike[str]) -> None:
    """Write `report` redacted, as UTF-8, atomically and durably, creating parent folders.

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
    chunks = _chunks(report, texts)
    if path.exists() and path.read_bytes().endswith(b"\r\n"):  # As git checks it out on Windows.
        chunks = (re.sub(rb"\r?\n", b"\r\n", chunk) for chunk in chunks)
    write_atomically(path, chunks, keep_mode=True)


def _chunks(report: SuiteReport, texts: Iterable[bytes | None] | None = None) -> Iterator[bytes]:
    """The file, one entry at a time, so that only one is ever held as JSON."""
    empty = replace(report, tests=[])
    head = msgspec.json.format(encode(empty if is_marked_redacted(report) else redacted(empty)))
    yield head.removesuffix(b"]\n}")  # `tests` is the last field.
    tools = ToolTable(encode)
    kept = [None] * len(report.tests) if texts is None else texts
    for index, (entry, text) in enumerate(zip(report.tests, kept, strict=True)):
        yield b",\n    " if index else b"\n    "
        yield text or in_lines(_encode_entry(entry, index, tools, is_brief=texts is not None))
    yield b"\n  ]" if report.tests else b"]"
    if tools.definitions:
        lines = (b"    %b: %b" % (encode(k), encode(v)) for k, v in tools.definitions.items())
        yield b",\n  %b: {\n%b\n  }" % (encode(TABLE), b",\n".join(lines))
    yield b"\n}\n"


@cache
def _entry_decoder() -> msgspec.json.Decoder[object]:
    return msgspec.json.Decoder(stored_entry())


def _encode_entry(entry: TestReport, index: int, tools: ToolTable, *, is_brief: bool) -> bytes:
    try:
        if problems := with_json_properties(entry)[1]:
            raise ValueError(problems[0])
        # Structs check nothing when they are built, and these fields are the caller's own.
        _entry_decoder().decode(encode(replace(entry, eval_result=None)))
        safe = redacted(entry)
        if (run := safe.eval_result) is not None and (keyed := tools.with_keys(run)) is not run:
            safe = replace(safe, eval_result=keyed)
        return encode(_without_null_additions(safe) if is_brief else safe)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise EvidenceError(
            printable(redacted(f"Cannot write tests[{index}] ({entry.name!r}): {error}. "))
            + "Correct that value and write the report again."
        ) from error


def _without_null_additions(value: object) -> object:
    """A recording may lack the fields that 4.2 added, and they are then read as null."""
    if isinstance(value, list):
        return list(map(_without_null_additions, value))
    if not isinstance(value, msgspec.Struct):
        return value
    added = added_fields(type(value))
    return {
        name: _without_null_additions(part)
        for name, part in asdict(value).items()
        if part is not None or name not in added
    }

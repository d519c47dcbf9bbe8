"""Loading an evidence file."""

from __future__ import annotations

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict, fields

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.codec import (
    DECODE_ERRORS,
    encode,
    in_lines,
    load_entry,
    stored_entry,
    stored_form,
)
from aitest_evidence.io.tool_table import TABLE
from aitest_evidence.records.parts import ToolInfo
from aitest_evidence.records.versions import SCHEMA_VERSION, noting_absence
from aitest_evidence.redaction.marks import mark_redacted
from aitest_evidence.report import SuiteReport
from aitest_evidence.text import printable

MAX_FILE_BYTES = 4 * 1024**3
_TODAYS_FORM = ("4.1", SCHEMA_VERSION)
_MARK_OF_4_0 = rb'"schema_version"\s*:\s*"4\.0"'
_RESTORE = "Restore the file from where it was written, or run the tests again."
_CONFLICT = (
    "it has a conflict from a merge in git. Take one side whole, as with git checkout --ours. If it"
    " is a recording, then record the tests that it lacks."
)


class _Header(msgspec.Struct):
    schema_version: Any


class _Texts(msgspec.Struct):
    tests: list[msgspec.Raw]
    tool_definitions: dict[str, msgspec.Raw] | None = None


def load_suite_report(path: str | os.PathLike[str]) -> SuiteReport:
    """Read an evidence file of schema 4.0 or later, as a report of today's schema.

    Every field of the file's version must be there; fields that it does not have are ignored.
    Raises `EvidenceError` for what the file holds, and `OSError` if it cannot be read.
    """
    file = Path(path)
    try:
        with _collector_paused():
            return _decode(_read(file))
    except (EvidenceError, *DECODE_ERRORS) as error:
        reason = _explain(error)
        if file.suffix == ".journal":
            reason = "it is a journal. Read it with recover_suite_report."
        raise EvidenceError(printable(f"Cannot load {file}: {reason}")) from None


def entry_texts(path: Path) -> list[bytes]:
    """Each entry of a file that has been loaded, as it stands there, or with its tools."""
    data = _read(path)
    if re.search(_MARK_OF_4_0, data) and not re.search(rb'"input_digests"\s*:', data):
        raise EvidenceError(f"{path} is in schema 4.0, which cannot be replayed. Name a new file.")
    stored = msgspec.json.decode(data, type=_Texts)
    if stored.tool_definitions:  # Its keys would mean nothing in another file.
        return [in_lines(encode(entry)) for entry in _decode(data).tests]
    return list(map(bytes, stored.tests))


def _read(file: Path) -> bytes:
    if (size := file.stat().st_size) > MAX_FILE_BYTES:
        raise EvidenceError(
            f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES // 1024**3} GiB. "
            "Run the suite in shards, each with a file of its own."
        )
    data = file.read_bytes()
    if not data.startswith(b"{\n"):  # Which is UTF-8, and how each file is written.
        from json import detect_encoding

        if (encoding := detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode("utf-8")
    if not data or data.isspace():
        raise EvidenceError(f"it is empty. {_RESTORE}")
    return data


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Decoding makes no cycles, and looking for them takes half of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _decode(data: bytes) -> SuiteReport:
    try:
        return _decode_strict_json(data)
    except msgspec.DecodeError as error:
        if b"\n<<<<<<< " in data:  # No line of JSON starts so.
            raise EvidenceError(_CONFLICT) from None
        if isinstance(error, msgspec.ValidationError) or not re.search(_MARK_OF_4_0, data):
            raise
        from aitest_evidence.io import schema_4_0

        try:
            repaired = schema_4_0.as_strict_json(data)
        except ValueError:
            raise error from None
        return _decode_strict_json(repaired)


def _decode_strict_json(data: bytes) -> SuiteReport:
    """The version may come last, so each form is tried. A wrong one fails at the first entry."""
    problems: dict[str, Exception] = {}
    for decode, versions in ((_decode_todays_form, _TODAYS_FORM), (_decode_4_0, ("4.0",))):
        try:
            return mark_redacted(decode(data))
        except msgspec.ValidationError as error:
            problems |= dict.fromkeys(versions, error)
    version = msgspec.json.decode(data, type=_Header).schema_version
    if isinstance(version, str) and version in problems:
        raise problems[version]
    raise EvidenceError(
        f"its schema_version is {version!r:.40}, and only 4.0 to {SCHEMA_VERSION} can be "
        "read. For a newer file, upgrade aitest-evidence. Archive an older one and run the tests "
        "again."
    )


def _decode_todays_form(data: bytes) -> SuiteReport:
    report, may_lack_a_field = noting_absence(
        lambda: msgspec.json.decode(data, type=_stored_report())
    )
    # A recording keeps each entry in the version in which it was written.
    if may_lack_a_field and report.schema_version == SCHEMA_VERSION and not report.is_recording:
        from aitest_evidence.io.added_fields import outline_of_a_report

        msgspec.json.decode(data, type=outline_of_a_report())  # Its error says which, and where.
    stored = asdict(report)
    table = stored.pop(TABLE)
    tools = table and {key: ToolInfo(**asdict(tool)) for key, tool in table.items()}
    entries = enumerate(stored["tests"])
    stored["tests"] = [load_entry(entry, tools, f"$.tests[{at}]") for at, entry in entries]
    stored["schema_version"] = SCHEMA_VERSION
    return SuiteReport(**stored)


def _decode_4_0(data: bytes) -> SuiteReport:
    from aitest_evidence.io import schema_4_0

    return schema_4_0.decode(data)


@cache
def _stored_report() -> Any:
    tests = list[stored_entry()]  # type: ignore[misc,valid-type]
    report = stored_form(SuiteReport, schema_version=Literal[_TODAYS_FORM], tests=tests)
    # The table is as new as a tool's newest field, so all are required.
    tool = msgspec.defstruct("ToolInfo", [(each.name, each.type) for each in fields(ToolInfo)])
    table = (TABLE, dict[str, tool] | None, None)  # type: ignore[valid-type]
    return msgspec.defstruct("SuiteReport", [table], bases=(report,), kw_only=True)


def _explain(error: BaseException) -> str:
    if isinstance(error, EvidenceError):
        return str(error)
    if isinstance(error, RecursionError):
        return f"it is nested too deeply, past Python's recursion limit. {_RESTORE}"
    if isinstance(error, UnicodeError) or "Invalid UTF-8" in str(error):
        return f"it is not valid Unicode text ({error}). Save it as UTF-8. {_RESTORE}"
    if not isinstance(error, msgspec.ValidationError):
        return f"it is cut off or is not JSON ({error}). {_RESTORE}"
    missing = re.fullmatch(r"Object missing required field `(.+?)`(?: - at `(.+)`)?", str(error))
    if missing:
        return f"the required field `{missing[2] or '$'}.{missing[1]}` is missing. {_RESTORE}"
    return f"it does not follow its schema: {error}. {_RESTORE}"

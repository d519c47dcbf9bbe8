"""Entries to JSON and back."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import asdict, fields, replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.sharing import SharedLines
from aitest_evidence.io.tool_table import put_tools_back
from aitest_evidence.json_values import to_json_value
from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.parts import ToolInfo
from aitest_evidence.records.versions import ABSENT, is_added
from aitest_evidence.redaction.marks import mark_redacted
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.text import printable

# All that msgspec raises for text that is not the JSON asked for.
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
_LONG_PARTS = (b"attachments", b"input_digests", b"effective_system_prompt")
_LINE_BREAKS = (
    *((b',"%b":' % name, b',\n      "%b":' % name) for name in _LONG_PARTS),
    (b'{"role":', b'\n      {"role":'),
)


def stored_form(struct: type[msgspec.Struct], **types: Any) -> Any:
    """A twin of `struct` without the defaults that serve constructors, and with other `types`."""
    stored = [
        (field.name, types.get(field.name, field.type), *[ABSENT] * is_added(field.type))
        for field in fields(struct)
    ]
    return msgspec.defstruct(struct.__name__, stored, kw_only=True)  # type: ignore[arg-type]


@cache
def stored_entry() -> Any:
    """`TestReport` as it must be in JSON: without its defaults."""
    return stored_form(TestReport)


def load_entry(
    stored: msgspec.Struct, tools: Mapping[str, ToolInfo] | None = None, place: str = "entry"
) -> TestReport:
    """The entry that was decoded as `stored_entry()`. `tools` are those of its file."""
    entry = TestReport(**asdict(stored))
    if (run := entry.eval_result) is not None and (run.available_tools or run.subagent_invocations):
        put_tools_back(run, tools, f"{place}.eval_result")
    return as_loaded(entry)


def as_loaded(entry: TestReport) -> TestReport:
    """It was redacted when it was saved, so it is not scanned again."""
    if entry.eval_result is not None:
        mark_redacted(entry.eval_result)
    return mark_redacted(entry)


def encode(value: object) -> bytes:
    r"""Compact JSON. UTF-8 has no lone surrogates, so each becomes the text `\udXXX`."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        import json

        text = json.dumps(msgspec.to_builtins(value, enc_hook=_plain), ensure_ascii=False)
        text = re.sub(r"[\ud800-\udfff]", lambda match: rf"\\u{ord(match[0]):04x}", text)
        return msgspec.json.encode(json.loads(text))  # Because `json` writes NaN.


def in_lines(entry: bytes) -> bytes:
    """An entry's JSON with a line for each turn and each long part, for `grep` and for diffs.

    Indenting it would add a sixth to a short run. A quote in a string is escaped, so none is cut.
    """
    entry = entry.replace(b',"eval_result":', b',\n      "eval_result":', 1)
    for text, broken in _LINE_BREAKS:
        entry = broken.join(entry.rsplit(text))  # To find all, twice as fast as `replace`.
    return entry


def _plain(value: object) -> Any:
    if isinstance(value, SharedLines):
        return str(value)
    plain, problem = to_json_value(value)
    if problem:
        raise TypeError(problem)
    return plain


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def with_json_properties(entry: TestReport) -> tuple[TestReport, list[str]]:
    """`entry`, with a placeholder for whatever in its properties is not JSON, and the problems."""
    properties, problems = [], []
    for name, value in entry.properties:
        plain, problem = to_json_value(value)
        properties.append((name, plain if problem else value))
        if problem:
            problems.append(printable(redacted(f"{entry.name}: property {name!r}: {problem}")))
    return replace(entry, properties=properties) if problems else entry, problems


def encode_entries(entries: Iterable[TestReport]) -> str:
    """Entries as one string, to carry them to another process. Secrets are redacted."""
    return encode([redacted(with_json_properties(entry)[0]) for entry in entries]).decode("utf-8")


def decode_entries(text: str) -> list[TestReport]:
    """The entries that `encode_entries` was given."""
    try:
        stored = msgspec.json.decode(text, type=list[stored_entry()])  # type: ignore[misc]
    except DECODE_ERRORS as error:
        raise EvidenceError(
            f"Cannot read the entries that another process sent: {printable(str(error))}. "
            "Install the same version of aitest-evidence on both sides."
        ) from error
    return [load_entry(entry) for entry in stored]

"""Keeping secrets and terminal controls out of what pytest prints and writes for a test."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest

from aitest_engine import Redactor
from aitest_evidence import printable, to_json_value
from aitest_evidence.mapping import Place, map_leaves

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PYGMENTS_RESET = "\x1b[39;49;00m"
# GitHub Actions obeys a line of output such as `::add-mask::x`.
_WORKFLOW_COMMAND = re.compile(r"^([ \t]*)::(?=[a-zA-Z-]+(?: |::))", re.MULTILINE)


def without_colours(text: str) -> str:
    """Less the colours that pytest puts into an assertion's diff for a terminal."""
    return _COLOUR.sub("", text) if _PYGMENTS_RESET in text else text


def clean_report(report: pytest.TestReport, redactor: Redactor, *, is_eval: bool) -> None:
    """Redact a report in place. An eval's may hold captured text, and is made inert as well."""

    def clean(text: str) -> str:
        if is_eval:
            text = printable(redactor.text(without_colours(text)))
            return _WORKFLOW_COMMAND.sub(r"\1:\\x3a", text)
        return redactor.text(text)

    for name in ("longrepr", "sections", "wasxfail", "context"):
        if hasattr(report, name):
            setattr(report, name, _map_text(getattr(report, name), clean))
    report.user_properties = [
        _clean_property(name, value, redactor, is_eval=is_eval)
        for name, value in report.user_properties
    ]


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Change each string in a failure's representation, which is a tree of dataclasses."""

    def changed(part: Any, _: Place) -> Any:
        for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
            inner = _map_text(getattr(part, field.name), change)
            object.__setattr__(part, field.name, inner)  # Some are frozen.
        return change(part) if isinstance(part, str) else part

    return map_leaves(value, changed, keep_tuples=True)


def _clean_property(
    name: str, value: object, redactor: Redactor, *, is_eval: bool
) -> tuple[str, object]:
    plain, problem = to_json_value(value)
    if problem and not isinstance(value, dict | list | tuple):
        with suppress(Exception):
            plain = printable(str(value))  # As JUnit would show it.
    found: list[str] = []
    label, plain = redactor.value([printable(str(name)), plain], "", found)
    # An eval's values are always made plain: xdist loses a worker to one that it cannot send.
    return (label, plain) if found or is_eval else (name, value)

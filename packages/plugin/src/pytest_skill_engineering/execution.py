"""One attempt at one test: its runs, its phases' reports, and the entries that they make."""

from __future__ import annotations

import inspect
import traceback
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pytest

from aitest_engine import Redactor
from aitest_evidence import ComparisonRole, EvalResult, Failure, to_json_value
from pytest_skill_engineering.hygiene import without_colours
from pytest_skill_engineering.plan import gate_of
from pytest_skill_engineering.repetitions import case_of, iteration_of, nodeid_of

Phase = Literal["setup", "call", "teardown"]
UNFINISHED = "The test did not finish"


@dataclass(eq=False, kw_only=True)
class RunSlot:
    """One call of `copilot_eval`, one side of `ab_run`, or one message of a conversation."""

    execution: Execution
    order: int
    """Its place among the test's runs, by when it started, counted from 0."""
    role: ComparisonRole | None
    draft: dict[str, Any]
    """The fields of its entry until the test's outcome is known."""
    result: EvalResult | None = None
    sent_ending: object = None
    """How the result ended when it was last sent. Closing a session can still change that."""


@dataclass
class _Step:
    """A phase or a subtest. Plugins may yet change its outcome, so the report itself is kept."""

    report: pytest.TestReport
    message: str | None
    file: str | None
    line: int | None

    @property
    def failed(self) -> bool:
        return self.report.outcome not in ("passed", "skipped")  # Such as "rerun".


@dataclass(eq=False)
class Execution:
    item: pytest.Item
    redactor: Redactor
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    phase: Phase = "setup"
    runs: list[RunSlot] = field(default_factory=list)
    cut_short: str | None = None
    """Why the test was not left to finish."""
    settled: bool = False
    _steps: list[_Step] = field(default_factory=list)

    @property
    def case(self) -> str:
        return case_of(self.item)

    @property
    def iteration(self) -> int | None:
        return iteration_of(self.item)

    @property
    def is_saved(self) -> bool:
        return self.item.get_closest_marker("aitest_skip_report") is None

    @property
    def results(self) -> list[EvalResult]:
        return [run.result for run in self.runs if run.result is not None]

    def add_report(self, report: pytest.TestReport, error: BaseException | None) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = file = line = None
        if crash is not None:
            message = "\n".join([crash.message, *_grouped_messages(error)])
            file, line = self._place(Path(crash.path), crash.lineno, error)
        elif report.failed:
            message = report.longreprtext
        self._steps.append(_Step(report, message, file, line))

    def _place(self, path: Path, line: int, error: BaseException | None) -> tuple[str, int]:
        """Where it was raised or, if that is inside a library, the test's line that led there."""
        root = self.item.config.rootpath
        if error and (not path.is_relative_to(root) or "site-packages" in path.parts):
            for frame, number in traceback.walk_tb(error.__traceback__):
                if Path(frame.f_code.co_filename) == self.item.path:
                    path, line = self.item.path, number
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix(), line

    def name_last_subtest(self, heading: str | None) -> None:
        if self._steps and (step := self._steps[-1]).message:
            step.message = f"{heading}: {step.message}"

    def properties(self) -> tuple[list[tuple[str, Any]], list[str]]:
        """The properties so far as plain JSON, and what was wrong with them."""
        properties, problems = [], []
        for name, value in list(self.item.user_properties):
            plain, problem = to_json_value(value)
            label, name_problem = to_json_value(name)
            if name_problem or not isinstance(label, str):
                problem = "its name must be a string"
            properties.append((str(label), plain))
            if problem:
                problems.append(
                    f"{nodeid_of(self.item)}: property {label!r}: {problem}. Record only null,"
                    " booleans, finite numbers, strings, lists, and dicts with string keys."
                )
        if (gate := gate_of(self.item)) is not None:  # For whoever gates the merged shards.
            properties.append(("aitest.min_pass_rate", float(gate)))
        return properties, [self.redactor.text(problem) for problem in problems]

    def fields(self, properties: list[tuple[str, Any]]) -> dict[str, Any]:
        """What this test's entries share, as things stand, with secrets redacted."""
        outcome, error, failure = self._verdict()
        redactions: list[str] = []
        if error:
            plain = without_colours(error)
            error = self.redactor.text(plain)
            redactions += ["error"] if error != plain else []
        texts = {
            "name": self.case,
            "nodeid": nodeid_of(self.item),
            "properties": properties,
            "docstring": _docstring(getattr(self.item, "function", None)),
            "class_docstring": _docstring(getattr(self.item, "cls", None)),
        }
        return {
            **{key: self.redactor.value(text, key, redactions) for key, text in texts.items()},
            "iteration": self.iteration,
            "execution_id": self.id,
            "outcome": outcome,
            "error": error,
            "failure": failure,
            "redactions": redactions,
        }

    def _verdict(self) -> tuple[str, str | None, Failure | None]:
        steps = list(self._steps)
        failures = [step for step in steps if step.failed]
        messages = [step.message for step in failures if step.message]
        unfinished = self.cut_short or not any(step.report.when == "teardown" for step in steps)
        if unfinished:
            messages.append(f"{UNFINISHED}: {self.cut_short}" if self.cut_short else UNFINISHED)
        if failures:
            first = failures[0]
            failure = Failure(phase=first.report.when, file=first.file, line=first.line)
            return "failed", "\n\n".join(messages) or first.report.longreprtext, failure
        if unfinished:
            return "failed", messages[0], Failure(phase=self.phase, file=None, line=None)
        # Subtests report before their test does, and one that is skipped does not skip the test.
        last = [step for step in steps if step.report.when != "teardown"][-1]
        return last.report.outcome, last.message, None


def _grouped_messages(error: BaseException | None) -> list[str]:
    """The errors inside a group, such as several failed cleanups, whose own message is a count."""
    if not isinstance(error, BaseExceptionGroup):
        return []
    return [
        message
        for inner in error.exceptions
        for message in _grouped_messages(inner)
        or ["".join(traceback.format_exception_only(inner)).rstrip()]
    ]


def _docstring(owner: object) -> str | None:
    text = None if owner is None else owner.__doc__
    return inspect.cleandoc(text) if isinstance(text, str) else None

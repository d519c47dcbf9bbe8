"""The verdict on one test, from pytest's reports of its phases and subtests."""

from __future__ import annotations

import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest

from aitest_engine.suite.execution import Verdict, unfinished
from aitest_evidence import Failure
from pytest_skill_engineering.hygiene import without_colours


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


@dataclass
class Phases:
    item: pytest.Item
    cut_short: str | None = None
    """Why the test was not left to finish."""
    _steps: list[_Step] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(step.failed for step in self._steps)

    @property
    def have_passed(self) -> bool:
        """Before the teardown. A test reports after its subtests."""
        last = self._steps[-1].report if self._steps else None
        return bool(last and last.passed) and not (self.failed or self.cut_short)

    @property
    def is_to_be_rerun(self) -> bool:
        return any(str(step.report.outcome) == "rerun" for step in self._steps)

    def add_report(self, report: pytest.TestReport, error: BaseException | None) -> None:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = file = line = None
        if crash is not None:
            message = "\n".join([crash.message, *_grouped_messages(error)])
            file, line = self._place(Path(crash.path), crash.lineno, error)
        elif report.failed:
            message = report.longreprtext
        self._steps.append(_Step(report, message and without_colours(message), file, line))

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

    def verdict(self, phase: Literal["setup", "call", "teardown"]) -> Verdict:
        steps = list(self._steps)
        failures = [step for step in steps if step.failed]
        messages = [step.message for step in failures if step.message]
        is_finished = not self.cut_short and any(step.report.when == "teardown" for step in steps)
        if not is_finished:
            messages.append(unfinished(self.cut_short))
        if failures:
            first = failures[0]
            failure = Failure(phase=first.report.when, file=first.file, line=first.line)
            error = "\n\n".join(messages) or first.report.longreprtext
            last = failures[-1].report
            twice = failure.phase == "call" and last.when == "teardown" and last.failed
            return Verdict("failed", error, failure, finished=is_finished, cleanup_failed_too=twice)
        if not is_finished:
            return Verdict(
                "failed", messages[0], Failure(phase=phase, file=None, line=None), finished=False
            )
        # Subtests report before their test does, and one that is skipped does not skip the test.
        own = [step for step in steps if step.report.when != "teardown"] or steps
        return Verdict(own[-1].report.outcome, own[-1].message)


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

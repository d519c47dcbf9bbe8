"""Writes the suite's lines to pytest's terminal, with a verdict that fits the exit status."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from aitest_engine import Suite
    from aitest_engine.suite.verdict import SuiteVerdict

Line = tuple[str, bool]


class Terminal:
    def __init__(self, config: pytest.Config, verdict: Callable[[], SuiteVerdict]) -> None:
        self._config, self._verdict = config, verdict
        self._notices: list[str] = []
        self._summary_is_due = self._said_passed = False

    def add_notices(self, notices: list[str]) -> None:
        self._notices += notices

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def show_notices(self) -> None:
        self._write([(line, False) for line in self.take_notices()])

    def expect_summary(self) -> None:
        self._summary_is_due = True

    def summarize(self, suite: Suite) -> None:
        self._summary_is_due, verdict = False, self._verdict()
        if lines := suite.summary_lines(verdict):
            self._said_passed = not verdict.objections
            self._write([*lines, verdict.line], title="aitest")

    def finish(self, suite: Suite) -> None:
        if self._summary_is_due:  # After some endings pytest asks for none.
            self.summarize(suite)
        elif self._said_passed and (verdict := self._verdict()).objections:
            self._write([verdict.line])  # Some checks, such as --max-warnings, come later.

    def _write(self, lines: list[Line], title: str | None = None) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and title:
            terminal.write_sep("=", title)
        for text, is_bad in lines:
            if terminal:
                terminal.write_line(text, red=is_bad)
            else:
                print(text, file=sys.stderr)

"""Writes the suite's lines to pytest's terminal, with a verdict that fits the exit status."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from aitest_engine import Suite

Line = tuple[str, bool]


class Terminal:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._notices: list[str] = []
        self._session: pytest.Session | None = None
        self._summary_is_due = self._said_passed = False

    def add_notices(self, notices: list[str]) -> None:
        self._notices += notices

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def show_notices(self) -> None:
        self._write([(line, False) for line in self.take_notices()])

    def expect_summary(self, session: pytest.Session) -> None:
        self._session, self._summary_is_due = session, True

    def summarize(self, suite: Suite) -> None:
        self._summary_is_due = False
        lines = suite.summary_lines()
        if lines:
            verdict = self._verdict(suite)
            self._said_passed = not verdict[1]
            self._write([*lines, verdict], title="aitest")

    def finish(self, suite: Suite) -> None:
        if self._summary_is_due:  # After some endings pytest asks for none.
            self.summarize(suite)
        elif self._said_passed and (verdict := self._verdict(suite))[1]:
            self._write([verdict])  # Some checks, such as --max-warnings, come after the summary.

    def _verdict(self, suite: Suite) -> Line:
        from aitest_engine.suite.summary import describe_verdict

        session = self._session
        if session and session.exitstatus == pytest.ExitCode.OK:
            return describe_verdict([])
        reasons = ["the suite was cut short"] if suite.why_cut_short else []
        reasons += suite.objections(session.testsfailed if session else 0)
        if session and not reasons:
            reasons.append(f"pytest's exit status is {int(session.exitstatus)}")
        return describe_verdict(reasons)

    def _write(self, lines: list[Line], title: str | None = None) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and title:
            terminal.write_sep("=", title)
        for text, is_bad in lines:
            if terminal:
                terminal.write_line(text, red=is_bad)
            else:
                print(text, file=sys.stderr)

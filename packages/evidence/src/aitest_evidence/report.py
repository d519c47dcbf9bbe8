"""The report: one evidence file's entries, with its totals and views.

Each view is imported on first use, so that loading a file does not pay for it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from aitest_evidence.errors import EvidenceError
from aitest_evidence.records.entry import TestReport, results_of
from aitest_evidence.records.parts import ToolInfo
from aitest_evidence.records.versions import ABSENT, Added
from aitest_evidence.redaction.routes import Record, redacted
from aitest_evidence.text import excerpt
from aitest_evidence.totals import known_total

if TYPE_CHECKING:
    from aitest_evidence.views.rates import PassRate


class Environment(Record, kw_only=True):
    """What produced the evidence."""

    packages: dict[str, str]
    """The version of each of our packages that was installed, and of the SDK."""
    runtime: str | None
    """The Copilot runtime's version; null if none started."""
    python: str
    """Python's version."""
    platform: str
    """The operating system and processor."""
    git_commit: str | None
    """The commit under test; null outside a git repository."""
    git_dirty: bool | None
    """Whether the tree had uncommitted changes."""


class Remainder(Record, kw_only=True):
    """What a suite left for an attempt that resumes it."""

    executions: list[tuple[str, int]]
    """The case and repetition of each execution that is known to be due, and is not finished.
    A case that has not started has only its file, function and model, since the rest may hold an
    agent's secret. A name that lacks a part ends with a digest of the whole."""
    errors: list[str]
    """Those of the suite's `errors` that running the rest mends, such as an interruption."""


class SuiteReport(Record, kw_only=True, dict=True):
    """One evidence file."""

    schema_version: str
    """Always `4.2` once loaded."""
    name: str
    """The suite's name."""
    timestamp: str
    """When it was built, in ISO 8601. It has an offset, unless it came from 4.0."""
    duration_ms: float
    """The sum of the entries' durations."""
    complete: bool | None
    """4.1. False if the suite was cut short, so that runs or outcomes may be missing."""
    errors: list[str] | None
    """4.1. What went wrong with the suite or its evidence, beyond tests that failed."""
    remainder: Added[Remainder] = ABSENT
    """4.2. What is left to do; null if nothing is known to be."""
    environment: Environment | None
    """4.1. What produced it; null if unknown."""
    passed: int
    """How many entries passed."""
    failed: int
    """How many entries failed."""
    skipped: int
    """How many entries were skipped or failed as expected."""
    models_without_pricing: list[str]
    """The models that were used and had no price."""
    suite_docstring: str | None
    """A description of the suite, if it has one."""
    is_recording: Added[bool] = ABSENT
    """4.2. True if it holds only what a replay needs, from any number of commands."""
    recorded_tools: Added[dict[str, ToolInfo]] = ABSENT
    """4.2. In a recording, each definition of a tool under test, by its name and digest."""
    recorded_instructions: Added[dict[str, list[str]]] = ABSENT
    """4.2. In a recording, the texts of each set of instruction files, by their digests."""
    tests: list[TestReport]
    """One entry for each captured run."""

    def _describe(self) -> str:
        notes = ", cut short" if self.complete is False else ""
        if self.errors:
            notes += f", {len(self.errors)} error(s)"
        return (
            f"<SuiteReport {excerpt(self.name)}: {self.passed} passed, {self.failed} failed, "
            f"{self.skipped} skipped{notes}>"
        )

    @property
    def total(self) -> int:
        """How many entries there are: captured runs, not test functions."""
        return len(self.tests)

    @property
    def pass_rate(self) -> float | None:
        """Passed executions as a percentage of passed and failed ones; None if there are none."""
        from aitest_evidence.views.executions import executions_of

        counted = [execution for execution in executions_of(self.tests) if execution.counts]
        return 100 * sum(not each.failed for each in counted) / len(counted) if counted else None

    @property
    def total_tokens(self) -> int | None:
        """The tokens of all runs; None if any part is unknown."""
        return known_total([result.total_tokens for result in results_of(self.tests)])

    @property
    def total_cost_usd(self) -> float | None:
        """The cost of all runs; None if any part is unknown."""
        return known_total([result.cost_usd for result in results_of(self.tests)], math.fsum)

    def pass_rates(self) -> list[PassRate]:
        """Each case's passes over its executions on one model, in collection order.

        Skips, replays and tests that were cut off do not count. A case with no other is left out.
        """
        from aitest_evidence.views.rates import pass_rates

        return pass_rates(self.tests)

    def run_rows(self) -> list[dict[str, Any]]:
        """One flat row for each entry, with `parameter.<name>` and `property.<name>` columns.

        In all three tables `entry` is the position in `tests`. Sort by it for that order: a row
        with a column's first value moves up into the first 100, where polars looks for types.
        """
        from aitest_evidence.views.rows import run_rows

        return run_rows(redacted(self.tests))

    def tool_call_rows(self) -> list[dict[str, Any]]:
        """One flat row for each tool call. `subagent` is None for the agent's own."""
        from aitest_evidence.views.rows import tool_call_rows

        return tool_call_rows(redacted(self.tests))

    def tool_rows(self) -> list[dict[str, Any]]:
        """One row for each tool offered: its calls, its unused parameters and its size."""
        from aitest_evidence.views.tool_use import tool_rows

        refuse_a_recording(self, "asked which tools were offered")
        return tool_rows(redacted(self.tests))

    def usage_rows(self) -> list[dict[str, Any]]:
        """One flat row for each model request. `subagent` is None for the agent's own."""
        from aitest_evidence.views.rows import usage_rows

        return usage_rows(redacted(self.tests))


def refuse_a_recording(report: SuiteReport | None, use: str) -> None:
    if report is not None and report.is_recording:
        raise EvidenceError(
            f"A recording cannot be {use}: it keeps one chosen run of each case, and only what a"
            " replay needs. Use evidence that --aitest-json saved."
        )

"""The records of a whole suite. These structs are the schema's reference."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from msgspec import UNSET, Struct, field

from aitest_evidence import tables
from aitest_evidence.brief import brief
from aitest_evidence.rates import PassRate, pass_rates
from aitest_evidence.run import EvalResult
from aitest_evidence.text import excerpt
from aitest_evidence.totals import known_total

SCHEMA_VERSION = "4.1"

# The default of a field that is taken from the result. None would be a value.
_FROM_RESULT: Any = UNSET


class Failure(Struct, kw_only=True, gc=False):
    """Where a test failed."""

    phase: Literal["setup", "call", "teardown"]
    """The phase that failed first."""
    file: str | None
    """The file that raised; null if unknown."""
    line: int | None
    """The line in it, counted from 1."""


class TestReport(Struct, kw_only=True):
    """One captured run, with the outcome of the test that made it.

    The defaults serve code that builds an entry. A file must have every field.
    """

    __test__: ClassVar[bool] = False

    name: str
    """The case: the test's id without the repetition."""
    nodeid: str | None = None
    """4.1. The id that pytest can rerun."""
    iteration: int | None = None
    """The repetition, counted from 1; null if the test is not repeated."""
    execution_id: str | None = _FROM_RESULT
    """4.1. Shared by the entries of one execution of a test; a rerun gets another."""
    outcome: Literal["passed", "failed", "skipped"]
    """The test's outcome after cleanup. An expected failure is `skipped`."""
    error: str | None = None
    """The whole assertion message; null if there was none."""
    failure: Failure | None = None
    """4.1. Where the test failed; null if it did not."""
    properties: list[tuple[str, Any]] = field(default_factory=list)
    """The names and values given to `record_property`."""
    redactions: list[str] | None = field(default_factory=list)
    """4.1. The paths in this entry, outside `eval_result`, at which a secret was replaced."""
    duration_ms: float = _FROM_RESULT
    """How long the run took."""
    docstring: str | None = None
    """The test's docstring."""
    class_docstring: str | None = None
    """Its class's docstring."""
    agent_id: str = _FROM_RESULT
    """The agent's name, with its side in a comparison."""
    eval_name: str = _FROM_RESULT
    """The same as `agent_id`."""
    model: str | None = _FROM_RESULT
    """The model that was asked for or, if none was named, the one that answered."""
    eval_result: EvalResult | None
    """The run."""

    # Fields of 4.0 that have no meaning here. We write them null or empty.
    assertions: list[Any] = field(default_factory=list)
    skill_name: str | None = None
    system_prompt_name: str | None = None

    def __post_init__(self) -> None:
        self.properties = _pairs(self.properties)
        result = self.eval_result
        configuration = (result.configuration if result else None) or {}
        role = result.comparison_role if result else None
        if self.agent_id is _FROM_RESULT:
            name = configuration.get("name") or self.name
            self.agent_id = f"{name} ({role})" if role else name
        if self.eval_name is _FROM_RESULT:
            self.eval_name = self.agent_id
        if self.model is _FROM_RESULT:
            self.model = configuration.get("model") or (result.model_used if result else None)
        if self.duration_ms is _FROM_RESULT:
            self.duration_ms = result.duration_ms if result else 0.0
        if self.execution_id is _FROM_RESULT:
            # A run is an execution of its own, unless it is half of a comparison.
            self.execution_id = result.run_id if result and not role else None

    def __repr__(self) -> str:
        iteration = "" if self.iteration is None else f" #{self.iteration}"
        error = f", {excerpt(self.error)}" if self.error else ""
        return (
            f"<TestReport {excerpt(self.name, 120)}{iteration} {self.outcome}, "
            f"agent {excerpt(self.eval_name)}{error}>"
        )

    def brief(self) -> dict[str, Any]:
        """This entry as plain data to read, without what every run repeats.

        The system prompt, digests, skill descriptions and image data are left out, and
        `available_tools` holds only names. It cannot be loaded as evidence.
        """
        return brief(self)


def _pairs(properties: Any) -> list[tuple[str, Any]]:
    match properties:
        case Mapping():
            return list(properties.items())
        case [*pairs] if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            return pairs
    raise TypeError("properties must be a list of (name, value) pairs, or a dict.")


class Environment(Struct, kw_only=True):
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


class SuiteReport(Struct, kw_only=True):
    """One evidence file."""

    schema_version: str
    """Always `4.1` once loaded."""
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
    tests: list[TestReport]
    """One entry for each captured run."""

    def __repr__(self) -> str:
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
        """Passed entries as a percentage of passed and failed ones; None if there are none."""
        counted = self.passed + self.failed
        return 100 * self.passed / counted if counted else None

    @property
    def total_tokens(self) -> int | None:
        """The tokens of all runs; None if any part is unknown."""
        parts = [entry.eval_result.total_tokens for entry in self.tests if entry.eval_result]
        return known_total(parts)

    @property
    def total_cost_usd(self) -> float | None:
        """The cost of all runs; None if any part is unknown."""
        parts = [entry.eval_result.cost_usd for entry in self.tests if entry.eval_result]
        return known_total(parts, math.fsum)

    def pass_rates(self) -> list[PassRate]:
        """Each case's passes over its executions, in collection order.

        Skips and replays do not count, and a case that has nothing else is left out.
        """
        return pass_rates(self.tests)

    def run_rows(self) -> list[dict[str, Any]]:
        """One flat row for each entry, with its properties under `property.<name>`.

        In all three tables `entry` is the position in `tests`. Sort by it for that order: a row
        with a column's first value moves up into the first 100, where polars looks for types.
        """
        return tables.run_rows(self.tests)

    def tool_call_rows(self) -> list[dict[str, Any]]:
        """One flat row for each tool call. `subagent` is None for the agent's own."""
        return tables.tool_call_rows(self.tests)

    def usage_rows(self) -> list[dict[str, Any]]:
        """One flat row for each model request. `subagent` is None for the agent's own."""
        return tables.usage_rows(self.tests)

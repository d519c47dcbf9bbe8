"""The records of a whole suite. These structs are the schema's reference."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from msgspec import Struct

from aitest_evidence.run import EvalResult


class Failure(Struct, kw_only=True, gc=False):
    """Where a test failed."""

    phase: Literal["setup", "call", "teardown"]
    """The phase that failed first."""
    file: str | None
    """The file that raised; null if unknown."""
    line: int | None
    """The line in it, counted from 1."""


class TestReport(Struct, kw_only=True):
    """One captured run, with the outcome of the test that made it."""

    __test__: ClassVar[bool] = False

    name: str
    """The case: the test's id without the repetition."""
    nodeid: str | None
    """4.1. The id that pytest can rerun."""
    iteration: int | None
    """The repetition, counted from 1; null if the test is not repeated."""
    execution_id: str | None
    """4.1. Shared by the entries of one execution of a test; a rerun gets another."""
    outcome: Literal["passed", "failed", "skipped"]
    """The test's outcome after cleanup. An expected failure is `skipped`."""
    error: str | None
    """The whole assertion message; null if there was none."""
    failure: Failure | None
    """4.1. Where the test failed; null if it did not."""
    properties: list[tuple[str, Any]]
    """The names and values given to `record_property`."""
    redactions: list[str] | None
    """4.1. The paths in this entry, outside `eval_result`, at which a secret was replaced."""
    duration_ms: float
    """How long the run took."""
    docstring: str | None
    """The test's docstring."""
    class_docstring: str | None
    """Its class's docstring."""
    agent_id: str
    """The agent's name, with its side in a comparison."""
    eval_name: str
    """The same as `agent_id`."""
    model: str | None
    """The model that was asked for or, if none was named, the one that answered."""
    eval_result: EvalResult | None
    """The run."""

    # Fields of 4.0 that have no meaning here. We write them null or empty.
    assertions: list[Any]
    skill_name: str | None
    system_prompt_name: str | None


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

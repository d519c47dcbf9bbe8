"""An entry: one run, with the outcome of the test that made it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal

from msgspec import UNSET, field

from aitest_evidence.records.brief import brief
from aitest_evidence.records.result import EvalResult
from aitest_evidence.records.versions import ABSENT, Added
from aitest_evidence.redaction.routes import Record, redacted
from aitest_evidence.text import excerpt

UNFINISHED = "The test did not finish"
MODEL_PARAMETER = "aitest_model"

# The default of a field that is taken from the result. None would be a value.
_FROM_RESULT: Any = UNSET


class Failure(Record, kw_only=True, gc=False):
    """Where a test failed."""

    phase: Literal["setup", "call", "teardown"]
    """The phase that failed first."""
    file: str | None
    """The file that raised; null if unknown."""
    line: int | None
    """The line in it, counted from 1."""


class TestReport(Record, kw_only=True, dict=True):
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
    parameters: Added[dict[str, str]] = ABSENT
    """4.2. The id of each of the test's parameters, by name."""
    fixture: Added[str] = ABSENT
    """4.2. The fixture that made the run, if its scope is wider than one test."""
    execution_id: str | None = _FROM_RESULT
    """4.1. Shared by the entries of one execution of a test; a rerun gets another."""
    outcome: Literal["passed", "failed", "skipped"]
    """The test's outcome after cleanup. An expected failure is `skipped`."""
    finished: Added[bool] = ABSENT
    """4.2. False if a signal or the suite's budget cut the test off, so that no rate counts it."""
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
        configuration = (result.configuration if result is not None else None) or {}
        role = result.comparison_role if result is not None else None
        if self.agent_id is _FROM_RESULT:
            name = configuration.get("name") or self.name
            self.agent_id = f"{name} ({role})" if role else name
        if self.eval_name is _FROM_RESULT:
            self.eval_name = self.agent_id
        if self.model is _FROM_RESULT:
            self.model = configuration.get("model") or (
                result.model_used if result is not None else None
            )
        if self.duration_ms is _FROM_RESULT:
            self.duration_ms = result.duration_ms if result is not None else 0.0
        if self.execution_id is _FROM_RESULT:
            # A run is an execution of its own, unless it is half of a comparison.
            self.execution_id = result.run_id if result is not None and not role else None

    def _describe(self) -> str:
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
        return brief(redacted(self))


def results_of(entries: Iterable[TestReport]) -> list[EvalResult]:
    return [entry.eval_result for entry in entries if entry.eval_result is not None]


def _pairs(properties: Any) -> list[tuple[str, Any]]:
    match properties:
        case Mapping():
            return list(properties.items())
        case [*pairs]:
            for pair in pairs:  # Faster than `all`, and each copy of an entry comes here.
                if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                    break
            else:
                return pairs
    raise TypeError("properties must be a list of (name, value) pairs, or a dict.")

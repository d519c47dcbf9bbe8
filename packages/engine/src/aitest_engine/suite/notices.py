"""What a runner tells its suite. They can be pickled, for a runner in another process."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RunEnded:
    """Sent again, with the same `order`, if the result is amended."""

    entry: str
    """Encoded, and without its test's outcome."""
    case: str
    min_pass_rate: str | None
    position: int
    """The test's place in the file."""
    order: int
    """The run's place among those of its test, by when it started."""
    runtime: str | None


@dataclass(frozen=True, kw_only=True)
class ExecutionEnded:
    verdict: str
    """An encoded entry without a result."""
    problems: list[str]


Notice = RunEnded | ExecutionEnded

"""Pass rates over the executions of each case."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.result import ComparisonRole, EvalResult
from aitest_evidence.views.executions import SavedExecution, by_case, executions_of

_Z_95 = 1.959963984540054


class PassRate(NamedTuple):
    """How often one case passed. `rate`, `low` and `high` run from 0 to 1."""

    name: str
    """The case."""
    executions: int
    """How many times it passed or failed. The runs of one execution count once."""
    passes: int
    """How many times it passed."""
    rate: float
    """Passes over executions."""
    low: float
    """The lower end of the 95% Wilson interval."""
    high: float
    """The upper end."""
    incomplete: int
    """How many of the failed executions had a run that did not complete."""
    model: str | None
    """The model that it ran on. A case that ran on two has a rate for each."""


class SideRate(NamedTuple):
    """How often the test's own check of one side of a comparison passed."""

    name: str
    model: str | None
    role: ComparisonRole
    checked: int
    passes: int
    unchecked: int
    """The executions that recorded no check of this side."""
    results: list[EvalResult]


def samples(entries: Iterable[TestReport]) -> list[SavedExecution]:
    """The executions that say something new of a model."""
    return [each for each in executions_of(entries) if each.counts and not each.is_replay]


def pass_rates(entries: Iterable[TestReport]) -> list[PassRate]:
    return [pass_rate(*case, found) for case, found in by_case(samples(entries)).items()]


def pass_rate(name: str, model: str | None, executions: Sequence[SavedExecution]) -> PassRate:
    failures = [execution for execution in executions if execution.failed]
    total, passes = len(executions), len(executions) - len(failures)
    incomplete = sum(
        any(not (r.success or r.stop_reason == "stopped") for r in each.results)
        for each in failures
    )
    return PassRate(
        name, total, passes, passes / total, *interval(passes, total), incomplete, model
    )


def side_rates(entries: Iterable[TestReport]) -> list[SideRate]:
    """For each case whose test recorded `baseline_verification` or `treatment_verification`."""
    rates = []
    for (name, model), executions in by_case(samples(entries)).items():
        checks: dict[ComparisonRole, list[bool | None]] = defaultdict(list)
        results: dict[ComparisonRole, list[EvalResult]] = defaultdict(list)
        for execution in executions:
            own: dict[ComparisonRole, list[bool | None]] = defaultdict(list)
            for entry, verified in zip(execution.entries, verifications(execution), strict=True):
                if (result := entry.eval_result) is not None and (role := result.comparison_role):
                    own[role].append(verified)
                    results[role].append(result)
            for role, found in own.items():
                checks[role].append(None if None in found else all(found))
        if any(check is not None for found in checks.values() for check in found):
            for role, found in checks.items():
                unchecked = found.count(None)
                counts = len(found) - unchecked, found.count(True), unchecked
                rates.append(SideRate(name, model, role, *counts, results[role]))
    return rates


def verifications(execution: SavedExecution) -> list[bool | None]:
    """The user's own check of each entry's run; None where none was recorded."""
    places: dict[str, list[int]] = defaultdict(list)
    for index, entry in enumerate(execution.entries):
        role = None if entry.eval_result is None else entry.eval_result.comparison_role
        places[f"{role}_verification" if role else "verification"].append(index)
    found: list[bool | None] = [None] * len(execution.entries)
    for name, indexes in places.items():
        checks = [_passed(value) for key, value in execution.entries[0].properties if key == name]
        if len(checks) != len(indexes):  # They cannot be paired, so together they cover each run.
            checks = [None if not checks or None in checks else all(checks)] * len(indexes)
        for index, check in zip(indexes, checks, strict=True):
            found[index] = check
    return found


def _passed(value: object) -> bool | None:
    check = value.get("passed") if isinstance(value, dict) else value
    return check if isinstance(check, bool) else None


def interval(hits: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval. With no trial, it is everything."""
    return _wilson_lower_bound(hits, trials), 1 - _wilson_lower_bound(trials - hits, trials)


def _wilson_lower_bound(hits: int, trials: int) -> float:
    if hits == 0:
        return 0.0
    spread = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    return (hits + _Z_95**2 / 2 - spread) / (trials + _Z_95**2)

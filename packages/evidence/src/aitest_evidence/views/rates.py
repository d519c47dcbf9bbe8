"""Pass rates over the executions of each case."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from aitest_evidence.records.entry import TestReport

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


def pass_rates(entries: Iterable[TestReport]) -> list[PassRate]:
    cases: dict[str, dict[str | int, list[TestReport]]] = {}
    # Without an id, an execution is a row of neighbours that agree in all that its entries share.
    neighbours = groupby(entries, lambda entry: (entry.name, entry.iteration, entry.outcome))
    for position, ((name, _, outcome), group) in enumerate(neighbours):
        executions = cases.setdefault(name, {})
        for entry in group:
            replayed = entry.eval_result is not None and entry.eval_result.source == "replay"
            if outcome != "skipped" and not replayed:
                executions.setdefault(entry.execution_id or position, []).append(entry)
    return [_rate(name, list(found.values())) for name, found in cases.items() if found]


def _rate(name: str, executions: list[list[TestReport]]) -> PassRate:
    failures = [entries for entries in executions if any(e.outcome == "failed" for e in entries)]
    total = len(executions)
    passes = total - len(failures)
    return PassRate(
        name=name,
        executions=total,
        passes=passes,
        rate=passes / total,
        low=_wilson_lower_bound(passes, total),
        high=1 - _wilson_lower_bound(len(failures), total),
        incomplete=sum(
            any(e.eval_result is not None and not e.eval_result.success for e in entries)
            for entries in failures
        ),
    )


def _wilson_lower_bound(hits: int, trials: int) -> float:
    if hits == 0:
        return 0.0
    spread = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    return (hits + _Z_95**2 / 2 - spread) / (trials + _Z_95**2)

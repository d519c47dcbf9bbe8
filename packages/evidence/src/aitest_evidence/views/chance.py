"""Exact, one-sided tests of whether a pass rate has dropped by more than chance."""

from __future__ import annotations

from collections.abc import Sequence
from math import comb, fsum
from typing import NamedTuple

CASE_LEVEL = 0.05
"""For all the single cases together."""
SUITE_LEVEL = 0.04
"""Counts are whole numbers, so each test raises far fewer false alarms than its level allows."""

_ROUNDING = 1 + 1e-9  # So that a p of exactly the level counts.


class Count(NamedTuple):
    passes: int
    executions: int

    def __str__(self) -> str:
        return f"{self.passes}/{self.executions}"


Counts = tuple[Count, Count]
"""One case, then and now."""


def within(p_value: float, level: float) -> bool:
    return p_value <= level * _ROUNDING


def _chances(old: Count, new: Count) -> dict[int, float]:
    """The chance of each number of passes now, if the case's passes had fallen at random."""
    passes, executions = old.passes + new.passes, old.executions + new.executions
    fewest, most = max(0, passes - old.executions), min(passes, new.executions)
    ways = comb(executions, passes)
    return {
        now: comb(new.executions, now) * comb(old.executions, passes - now) / ways
        for now in range(fewest, most + 1)
    }


def p_of_drop(cases: Sequence[Counts]) -> float:
    """The chance of so few passes now. For one case it is Fisher's test.

    For several, each case is shuffled by itself, so that a change in the mix of cases is no drop.
    """
    distributions = [_chances(old, new) for old, new in cases]
    excess = sum(new.passes for _, new in cases) - sum(map(min, distributions))
    spread = [1.0]  # The chance of each number of passes above the fewest that there could be.
    for chances in (each for each in distributions if len(each) > 1):
        wider = [0.0] * min(len(spread) + len(chances) - 1, excess + 1)
        for step, chance in enumerate(chances.values()):
            for above, so_far in enumerate(spread[: max(len(wider) - step, 0)], step):
                wider[above] += chance * so_far
        spread = wider
    return min(fsum(spread), 1.0)


def level_for_each(cases: Sequence[Counts]) -> float:
    """Tarone's correction: share the level only among the cases whose counts could reach it."""
    smallest = [next(iter(_chances(old, new).values())) for old, new in cases]
    shares = 1
    while sum(within(p, CASE_LEVEL / shares) for p in smallest) > shares:
        shares += 1
    return CASE_LEVEL / shares

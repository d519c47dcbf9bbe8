"""How a part of the engine ends a run, and how its messages suggest a name."""

import difflib
from collections.abc import Iterable

from aitest_evidence import StopReason

LIMITS = {
    "tool_budget_exceeded": "max_tool_calls",
    "turn_limit_exceeded": "max_turns",
    "token_budget_exceeded": "max_tokens",
    "cost_budget_exceeded": "max_cost_usd",
}
"""The endings at a budget, each with its setting."""


class RunStopped(Exception):
    """Ends the run with this reason. It becomes the result's error and never reaches the caller."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason: StopReason = reason
        self.message = message


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A space, then a sentence with the nearest known name or else the first few."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1) or [n for n in names if name in n]
    if nearest:
        return f" Did you mean {nearest[0]!r}?"
    return f" There are: {', '.join(names[:20])}{', ...' * (len(names) > 20)}." if names else ""

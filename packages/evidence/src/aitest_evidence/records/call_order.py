"""Whether tools were called one after another."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from aitest_evidence.records.parts import Turn
from aitest_evidence.text import did_you_mean

_MOST_SHOWN = 50


def why_not_in_order(
    turns: Sequence[Turn], names: Sequence[str], offered: Collection[str]
) -> str | None:
    """What breaks the order, with the calls that were made. None if nothing does."""
    replies = [[call.name for call in turn.tool_calls] for turn in turns if turn.tool_calls]
    found = 0
    matched: list[str] = []
    for reply in replies:
        if names[found] in reply:
            found, matched = found + 1, reply
            if found == len(names):
                return None
    missing = names[found]
    if not any(missing in reply for reply in replies):
        reason = f"the agent never called {missing!r}."
        if offered and missing not in offered:
            reason += f" It was offered no such tool.{did_you_mean(missing, offered)}"
    elif matched.count(missing) > (missing == names[found - 1]):
        reason = f"{missing!r} was in the same reply as {names[found - 1]!r}, so they ran at once."
    else:
        reason = f"no call of {missing!r} came after {names[found - 1]!r}."
    return f"{reason}\n{_listed(replies)}"


def _listed(replies: list[list[str]]) -> str:
    if not replies:
        return "It made no calls."
    lines = [f"  {n}. {', '.join(reply)}" for n, reply in enumerate(replies[:_MOST_SHOWN], 1)]
    more = [f"  and {len(replies) - _MOST_SHOWN} more"] * (len(replies) > _MOST_SHOWN)
    return "\n".join(["Its calls, one reply to a line:", *lines, *more])

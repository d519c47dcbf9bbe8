"""Vally's `tool-calls`: calls that must or must not occur, alone, in order or side by side."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from aitest_engine.loaders.eval_files.observed import Observed
from aitest_engine.loaders.eval_files.patterns import Pattern, Undecided
from aitest_evidence import ToolCall
from aitest_evidence.text import first_few


@dataclass(frozen=True, kw_only=True)
class CallPattern:
    name: Pattern
    needed_arguments: dict[str, Pattern]
    """`command` and `path`. To ask them of a tool that has none is a mistake in the file."""
    arguments: dict[str, Pattern]
    all_arguments: Pattern | None
    result: Pattern | None
    at_step: int | None
    before_step: int | None
    min_count: int
    is_final: bool

    def matches(self, call: ToolCall) -> bool:
        if not self.name.is_in(call.name):
            return False
        texts = {key: value for key, value in call.arguments.items() if isinstance(value, str)}
        if missing := self.needed_arguments.keys() - texts.keys():
            raise Undecided(f"the tool {call.name!r} was given no `{min(missing)}`")
        each = (*self.needed_arguments.items(), *self.arguments.items())
        return (
            all(key in texts and pattern.is_in(texts[key]) for key, pattern in each)
            and (not self.all_arguments or self.all_arguments.is_in(_json(call.arguments)))
            and (not self.result or self.result.is_in(_result_text(call)))
        )

    def is_on_time(self, step: int) -> bool:
        return self.at_step in (None, step) and (not self.before_step or step < self.before_step)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _result_text(call: ToolCall) -> str:
    """Vally searches the runtime's result object as JSON. A call that failed has none."""
    return _json({"content": call.result or ""}) if call.success else ""


def required(wanted: CallPattern, seen: Observed) -> str | None:
    hits = [
        bool(call.completion_received) and wanted.matches(call) and wanted.is_on_time(reply.step)
        for reply in seen.replies
        for call in reply.turn.tool_calls
    ]
    if sum(hits) < wanted.min_count:
        return f"{sum(hits)} such call(s) among {_names(seen)}"
    return f"the last call was {seen.calls[-1]!r}" if wanted.is_final and not hits[-1] else None


def disallowed(unwanted: CallPattern, seen: Observed) -> str | None:
    if found := next(filter(unwanted.matches, seen.calls), None):
        return f"there was {found!r}"
    named = [call for call in seen.calls if unwanted.name.is_in(call.name)]
    seen.refuse_redacted([_json(call.arguments) for call in named])
    seen.refuse_redacted([_result_text(call) for call in named if unwanted.result])
    return None


def in_sequence(wanted: Sequence[CallPattern], seen: Observed) -> str | None:
    remaining = iter(seen.calls)
    for position, pattern in enumerate(wanted, 1):
        if not any(map(pattern.matches, remaining)):
            return f"call {position} does not follow in {_names(seen)}"
    return None


def in_parallel(wanted: Sequence[CallPattern], seen: Observed) -> str | None:
    for reply in seen.replies:
        calls = reply.turn.tool_calls
        choices = [[n for n, call in enumerate(calls) if each.matches(call)] for each in wanted]
        if _each_gets_its_own(choices):
            return None
    return f"no one reply has all of them, in {_names(seen)}"


def _each_gets_its_own(choices: list[list[int]]) -> bool:
    """A bipartite matching: one who holds a choice gives it up if it can take another."""
    holders: dict[int, int] = {}

    def take(taker: int, tried: set[int]) -> bool:
        for choice in choices[taker]:
            if choice not in tried:
                tried.add(choice)
                if choice not in holders or take(holders[choice], tried):
                    holders[choice] = taker
                    return True
        return False

    return all(take(taker, set()) for taker in range(len(choices)))


def _names(seen: Observed) -> str:
    return f"[{first_few([call.name for call in seen.calls], 30)}]"

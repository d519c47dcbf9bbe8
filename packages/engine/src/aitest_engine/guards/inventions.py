"""Tells a password that the model made up, as for a test it writes, from one that it was shown.

The first is no secret, and a replay could not restore it, since no tool gave it.
"""

from __future__ import annotations

from typing import Any

from aitest_evidence import EvalResult
from aitest_evidence.json_values import MAX_VALUE_DEPTH
from aitest_evidence.mapping import Place, map_leaves
from aitest_evidence.records.parts import asked_arguments
from aitest_evidence.redaction.redactor import TextRedactor


def notice_in_order(result: EvalResult, redactor: TextRedactor) -> None:
    """Have `redactor` learn the conversation's credentials, less those that the model made up."""
    shown: list[str] = []

    def is_made_up(value: str) -> bool:
        return not result.attachments and not any(value in text for text in shown)

    def written(part: Any, place: Place) -> None:
        if isinstance(part, str):
            redactor.notice(part, str(place[1]) if place else "", is_made_up)

    for _, run in result.walk():
        shown.append(run.effective_system_prompt or "")
        redactor.notice(shown[-1])
        for turn in run.turns:
            if turn.role == "assistant":
                calls = list(map(asked_arguments, turn.tool_calls))
                for each in (turn.commentary, turn.content, *calls):
                    map_leaves(each, written, levels=MAX_VALUE_DEPTH)  # The rest is not kept.
            else:
                shown.append(turn.model_view or turn.content)
                redactor.notice(turn.content)
        map_leaves(run.reasoning_traces, written)

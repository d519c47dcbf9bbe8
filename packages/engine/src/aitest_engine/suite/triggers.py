"""Trigger tests: whether a prompt makes the model take a skill, for the price of that decision."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from aitest_engine.agent import CopilotEval, checked_agent
from aitest_engine.capture.endings import bad_ending
from aitest_engine.capture.known_gaps import hides_no_call
from aitest_engine.config.interventions import SkillDecision
from aitest_evidence import EvalResult, printable, redacted
from aitest_evidence.records.result import (
    SKILL_TOOL,
    describe_ending,
    why_skill_absence_is_unproven,
)

TRIGGER_PROPERTY = "aitest.trigger"
"""Has `skill`, `expected` and `triggered`, which is null where the run does not show it."""


def stopping_at_the_decision(
    agent: CopilotEval, skill: str, expected: bool, within_turns: int
) -> CopilotEval:
    if not isinstance(skill, str) or not isinstance(expected, bool):
        raise TypeError("skill_trigger takes the skill's name, and expected=True or False.")
    if type(within_turns) is not int or within_turns < 1:
        raise ValueError(f"within_turns must be a whole number, 1 or more, not {within_turns!r}.")
    if checked_agent(agent).stop_when:
        raise ValueError("skill_trigger ends the run itself. Leave out the agent's stop_when.")
    return replace(agent, stop_when=SkillDecision(skill, within_turns), max_turns=None)


def decision(result: EvalResult, skill: str) -> tuple[bool | None, str]:
    """Whether the model took the skill, or None if the run does not show it, and that in words."""
    if result.stop_reason not in ("completed", "stopped"):
        return None, describe_ending(result)
    taken = [
        str(call.arguments.get("skill"))
        for _, run in result.walk()
        for call in run.tool_calls_for(SKILL_TOOL)
        if call.success and run.skill_was_invoked(str(call.arguments.get("skill")))
    ]
    if doubt := _why_a_reply_is_no_decision(result, was_taken=skill in taken):
        return None, doubt
    if skill in taken:
        listed = result.skill_discovery.skills if result.skill_discovery else []
        if not any(each.name == skill and each.description_sent for each in listed):
            return (
                None,
                "the model was never offered its description, and took it by its name alone",
            )
        return True, "the model invoked it"
    # As far as it went, which is all that a trigger test claims.
    so_far = msgspec.structs.replace(result, success=True)
    if result.capture_errors and all(map(hides_no_call, result.capture_errors)):
        so_far = msgspec.structs.replace(so_far, evidence_complete=True, capture_errors=[])
    if doubt := why_skill_absence_is_unproven(so_far, skill):
        return None, printable(redacted(doubt, like=result))
    replies = sum(turn.role == "assistant" for turn in result.turns)
    choice = f"{', '.join(map(repr, dict.fromkeys(taken)))} instead" if taken else "no skill"
    words = f"the model took {choice} within {replies} of its replies"
    if failed := [call for call in result.tool_calls_for(SKILL_TOOL) if call.success is False]:
        words += f". It tried {failed[0]!r}"
    return False, words


def _why_a_reply_is_no_decision(result: EvalResult, *, was_taken: bool) -> str | None:
    """The runtime goes on after any reply that has a call, however it ended."""
    for _, run in result.walk():
        replies = [turn for turn in run.turns if turn.role == "assistant"]
        for reply in replies:
            if (ending := bad_ending(reply.finish_reason)) is None:
                continue
            was_continued = not reply.tool_calls and reply is not replies[-1]
            if not (ending[0] == "reply_cut" and (was_taken or was_continued)):
                return f"a reply was not whole (finish_reason {reply.finish_reason!r})"
    return None


def assert_decision(skill: str, expected: bool, triggered: bool | None, words: str) -> None:
    __tracebackhide__ = True
    if triggered is not expected:
        wanted = "to trigger" if expected else "not to trigger"
        raise AssertionError(printable(f"Expected the prompt {wanted} {skill!r}, but {words}"))

"""Turns one agent's recorded turns back into the replies of a model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from aitest_engine.models.replay.placeholders import was_redacted
from aitest_engine.models.replay.translation import Translation
from aitest_engine.wire.messages import Call, ModelRequest, Reply, Usage
from aitest_evidence import EvalResult, ToolCall, ToolInfo, UsageInfo
from aitest_evidence.records.parts import asked_arguments

# The runtime clears arguments that are no JSON, and only its notice to the model keeps them.
_BROKEN_ARGUMENTS = re.compile(
    r"The arguments for the tool call .*? cleared\. Arguments: (.*)\. JSON parse error", re.DOTALL
)


class Track:
    """The replies of one agent to one message, and how far they have been played."""

    def __init__(self, recorded: EvalResult, label: str, read_by: str | None = None) -> None:
        self.recorded, self.label = recorded, label
        self.read_by = read_by
        """For a background subagent, the call that was waiting for its answer."""
        self.turns = [turn for turn in recorded.turns if turn.role == "assistant"]
        self._places = [at for at, turn in enumerate(recorded.turns) if turn.role == "assistant"]
        self.played = 0
        self.first_event = 0
        """Where, among the run's events, those of the latest reply begin."""

    def told_before_next_reply(self) -> list[str]:
        """What the runtime itself added since the latest reply, such as a skill's body."""
        start = self._places[self.played - 1] if self.played else 0
        turns = self.recorded.turns[start : self._places[self.played]]
        texts = [turn.content if turn.role == "system" else turn.model_view for turn in turns]
        first = None if self.played else self.recorded.effective_system_prompt
        return [text for text in (first, *texts) if text]

    @property
    def pending(self) -> list[ToolCall]:
        """The recorded calls of the latest reply."""
        return self.turns[self.played - 1].tool_calls if self.played else []

    def next_reply(self, request: ModelRequest, translation: Translation) -> Reply:
        index, recorded = self.played, self.recorded
        self.played += 1
        turn, place = self.turns[index], f"turns[{self._places[index]}]"

        def today(text: str, field: str) -> str:
            has_secret = "[REDACTED:" in text and was_redacted(recorded, field)
            return translation.with_secrets(text) if has_secret else translation.written(text)

        return replace(
            as_billed(recorded, index),
            text=today(turn.content, f"{place}.content") or (None if turn.tool_calls else ""),
            calls=tuple(_call(call, request.tools, translation) for call in turn.tool_calls),
            commentary=turn.commentary and today(turn.commentary, f"{place}.commentary"),
            finish_reason=turn.finish_reason or self._unsaid_ending(index),
            reasoning=today("\n\n".join(self._reasoning(index)), "reasoning_traces") or None,
        )

    def _unsaid_ending(self, index: int) -> str | None:
        """In 4.1, the only sign that a reply was cut is that another follows it at once."""
        turn, places = self.turns[index], self._places
        is_followed = places[index + 1 : index + 2] == [places[index] + 1]
        return "length" if is_followed and turn.content and not turn.tool_calls else None

    def _reasoning(self, index: int) -> list[str]:
        traces, turns = self.recorded.reasoning_traces, self.recorded.reasoning_turns
        if turns is None:  # 4.1 keeps the order of reasoning, but not the reply of each part.
            return traces[index : None if index == len(self.turns) - 1 else index + 1]
        pairs = zip(traces, turns, strict=True)
        return [text for text, at in pairs if self.recorded.turns[at] is self.turns[index]]


def as_billed(recorded: EvalResult, index: int) -> Reply:
    """An empty reply with the model, the tokens and the charge of this recorded one."""
    if not 0 <= index < len(recorded.usage):
        return Reply(usage=None)
    usage = recorded.usage[index]
    return Reply(usage=_usage(usage), model=usage.model, ai_credits=usage.ai_credits)


def _call(call: ToolCall, tools: Sequence[ToolInfo], translation: Translation) -> Call:
    asked = asked_arguments(call)
    if not call.arguments and (broken := _BROKEN_ARGUMENTS.match(call.result or "")):
        return Call(call.name, translation.with_secrets(broken[1]), call.call_id)
    if (call.error or "").startswith("Expected JSON object") and "input" in asked:
        return Call(call.name, translation.with_secrets(str(asked["input"])), call.call_id)
    arguments = translation.arguments(call.name, asked)
    is_free_form = any(tool.name == call.name and tool.input_schema is None for tool in tools)
    free = arguments.get("input") if is_free_form else None
    return Call(call.name, free if isinstance(free, str) else arguments, call.call_id)


def _usage(usage: UsageInfo) -> Usage | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    read = min(usage.cache_read_tokens or 0, usage.input_tokens)
    return Usage(
        usage.input_tokens,
        usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=min(usage.cache_write_tokens or 0, usage.input_tokens - read),
        reasoning_tokens=usage.reasoning_tokens or 0,
    )

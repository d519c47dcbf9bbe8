"""What a replay reads from a recorded run, beyond its fields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from aitest_engine.models.replay.times import Span
from aitest_evidence import EvalResult, SuiteReport, ToolCall, Turn
from aitest_evidence.records.tool_names import TOOL_SEARCH

_BEFORE_A_FILE, _AFTER_A_FILE = "<custom_instruction>\n", "\n</custom_instruction>"
_INSTRUCTION_FILE = re.compile(rf"{_BEFORE_A_FILE}(.*?)\n*{_AFTER_A_FILE}", re.DOTALL)


def folders_of(result: EvalResult) -> Mapping[str, str]:
    """The folders of a recorded run, by name."""
    folders = (result.configuration or {}).get("folders")
    return folders if isinstance(folders, dict) else {}


def session_of(result: EvalResult) -> str | None:
    """What the messages of one conversation share, and no others do."""
    return folders_of(result).get("temporary") or result.run_id


def model_of(recorded: EvalResult | None, asked: str | None) -> str | None:
    """Where Copilot chose the model, its choice also decided which tools were built in."""
    return recorded.model_used if asked in (None, "auto") and recorded is not None else asked


def prompt_of(result: EvalResult) -> str:
    return next((turn.content for turn in result.turns if turn.role == "user"), "")


def instruction_texts(result: EvalResult) -> list[str]:
    """The system prompt has the instruction files' texts, though not their names."""
    return _INSTRUCTION_FILE.findall(str(result.effective_system_prompt or ""))


def system_prompt_of(instruction_texts: list[str]) -> str:
    """A system prompt with these instruction files' texts, and nothing else."""
    return "".join(_BEFORE_A_FILE + text + _AFTER_A_FILE for text in instruction_texts)


def span_of(result: EvalResult) -> Span | None:
    """None in schema 4.1."""
    if result.started_at is None:
        return None
    start = datetime.fromisoformat(result.started_at).timestamp()
    offset = (result.configuration or {}).get("utc_offset_s")
    return Span(start, start + result.duration_ms / 1000, offset)


def span_of_suite(report: SuiteReport) -> Span | None:
    """It is dated at its end. None if that date cannot be read."""
    try:
        end = datetime.fromisoformat(report.timestamp)
    except ValueError:
        return None
    offset = end.utcoffset()
    start = end.timestamp() - report.duration_ms / 1000
    return Span(start, end.timestamp(), None if offset is None else offset.total_seconds())


def seen(call: ToolCall) -> str:
    """What the model was told of a call."""
    return (call.result or "") if call.model_view is None else call.model_view


def told_of(call: ToolCall) -> str:
    """The text of the tool's turn that tells of a call."""
    return f"[{call.name}] {seen(call)}"


def turns_of_hooks(turns: Sequence[Turn]) -> list[Turn]:
    """A hook that keeps an agent from stopping gives its reason as a further prompt."""
    prompt = next((turn for turn in turns if turn.role == "user"), None)
    return [turn for turn in turns if turn.role in ("hook", "user") and turn is not prompt]


def told_by_tools_and_hooks(result: EvalResult) -> Iterator[str]:
    for _, run in result.walk():
        yield from map(seen, run.all_tool_calls)
        yield from (turn.content for turn in turns_of_hooks(run.turns))


def searched_for_tools(result: EvalResult) -> bool:
    calls = (call for _, run in result.walk() for call in run.all_tool_calls)
    return any(c.name == TOOL_SEARCH and "does not exist" not in (c.error or "") for c in calls)

"""Ends each MCP call at the moment when its server answered.

The runtime reports that end later and, of calls that ran at the same time, not always in order.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from aitest_evidence import EvalResult, ToolCall

_MILLISECOND = timedelta(milliseconds=1)


class Answer(NamedTuple):
    server: str
    call_id: str | None
    """None if the answer, or its request, was too long for the runtime's log."""
    time: datetime


def end_at_answers(result: EvalResult, answers: Iterable[Answer]) -> None:
    times: dict[tuple[str | None, str | None], list[datetime]] = defaultdict(list)
    for server, call_id, time in sorted(answers, key=lambda answer: answer.time):
        times[server, call_id].append(time)
    calls = (call for _, run in result.walk() for call in run.all_tool_calls if call.mcp_server)
    for start, end, call in sorted(filter(None, map(_timed, calls)), key=lambda it: it[1]):
        for waiting in (times[call.mcp_server, call.call_id], times[call.mcp_server, None]):
            index = bisect_left(waiting, start)
            if index < len(waiting) and waiting[index] < end + _MILLISECOND:
                call.duration_ms = (waiting.pop(index) - start) / _MILLISECOND
                break


def ran_at(call: ToolCall, time: datetime) -> bool:
    if timed := _timed(call):
        return timed[0] <= time < timed[1] + _MILLISECOND
    return call.started_at is not None and datetime.fromisoformat(call.started_at) <= time


def _timed(call: ToolCall) -> tuple[datetime, datetime, ToolCall] | None:
    if call.started_at is None or call.duration_ms is None:
        return None
    start = datetime.fromisoformat(call.started_at)
    return start, start + call.duration_ms * _MILLISECOND, call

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
    """`answers` are in the order of their arrival."""
    times: dict[tuple[str | None, str | None], list[datetime]] = defaultdict(list)
    latest = None
    for server, call_id, time in answers:
        # Within one millisecond, only their order tells them apart.
        latest = max(time, latest + timedelta(microseconds=1)) if latest else time
        times[server, call_id].append(latest)
    calls = (call for _, run in result.walk() for call in run.all_tool_calls if call.mcp_server)
    for start, end, call in sorted(filter(None, map(_timed, calls)), key=lambda it: it[1]):
        for waiting in (times[call.mcp_server, call.call_id], times[call.mcp_server, None]):
            index = bisect_left(waiting, start)
            if index < len(waiting) and waiting[index] < end + _MILLISECOND:
                call.duration_ms = (waiting.pop(index) - start) / _MILLISECOND
                break


def _timed(call: ToolCall) -> tuple[datetime, datetime, ToolCall] | None:
    if call.started_at is None or call.duration_ms is None:
        return None
    start = datetime.fromisoformat(call.started_at)
    return start, start + call.duration_ms * _MILLISECOND, call

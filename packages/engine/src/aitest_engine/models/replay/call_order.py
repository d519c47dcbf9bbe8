"""Lets a replay's calls take effect in the recorded order.

In a recording, they ran one by one (`CallLine`). In other evidence they may have run at the
same time, and then a call's end is the best sign of when it took effect.
"""

from __future__ import annotations

import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

import anyio

from aitest_engine.capture import events as ev
from aitest_engine.guards.permissions import only_reads
from aitest_engine.models.call_line import HEAD_START_S
from aitest_engine.models.protocol import MessageInFlight
from aitest_engine.models.replay.recorded import told_of
from aitest_engine.news import News
from aitest_evidence import EvalResult, ToolCall, Turn

# These end when other work does, and have no effect of their own to wait for.
_WAITING_TOOLS = ("task", "read_agent", "write_agent", "read_bash", "read_powershell")
_READING_TOOLS = {"view", "grep", "rg", "glob"}
_TICK_S = 0.001  # A start is saved in whole milliseconds.
# Long calls stay side by side, or a replay would take the sum of their times.
_LONG_S = 0.5
_LEAST_LEAD_S = 0.05
# Not for ever, since one call may be waiting for another.
_PATIENCE_S = 1.5
_PATIENCE_IF_SURE_S = 10.0
_RAN_TOGETHER = (
    "ran at the same time in the recording. If one affects the other, that may be the cause."
    " --aitest-record gives each call a second to itself."
)


@dataclass(eq=False)
class _Place:
    call: ToolCall
    reply: Turn
    started: float | None
    """In Unix time; None in schema 4.1."""
    took_s: float
    only_reads: bool = False
    rank: int = 0
    writer_before: _Place | None = None
    # The rest is of today's run.
    is_held: bool = False
    has_ended: bool = False
    awaited_since: float | None = None
    """When it was let run or, until it asks, when another call first waited for it."""
    news: News = field(default_factory=News)
    """That it was let run, or has ended."""

    @property
    def ended(self) -> float:
        return round((self.started or 0) + self.took_s, 6)

    @property
    def took_effect(self) -> float:
        """A slow call comes before those that began once its head start was over."""
        return min(self.ended, (self.started or 0) + HEAD_START_S)

    def ran_beside(self, other: _Place) -> bool:
        if self.started is None or other.started is None:
            return self.reply is other.reply
        return self.started + _TICK_S < other.ended and other.started + _TICK_S < self.ended

    def patience_for(self, earlier: _Place) -> float:
        """How long to wait for a call that took effect before this one did."""
        if not self.ran_beside(earlier):
            return _PATIENCE_IF_SURE_S + 3 * earlier.took_s
        if earlier.took_s <= _LONG_S:
            return _PATIENCE_S + 3 * earlier.took_s
        lead = (self.started or 0) - (earlier.started or 0)
        return min(max(lead, _LEAST_LEAD_S), HEAD_START_S)


class _Queue:
    """Calls in their order. Each waits for one other at a time, and only that one wakes it."""

    def __init__(self, places: Sequence[_Place]) -> None:
        # Unlike a dict, an OrderedDict finds its first key at once after many were deleted.
        self._unended = OrderedDict.fromkeys(places)
        self._unended_writers = OrderedDict.fromkeys(it for it in places if not it.only_reads)
        writer = None
        for rank, place in enumerate(places):
            place.rank, place.writer_before = rank, writer
            writer = writer if place.only_reads else place

    def end(self, place: _Place) -> None:
        place.has_ended = True
        self._unended.pop(place, None)
        self._unended_writers.pop(place, None)
        place.news.announce()

    def obstacle_to(self, place: _Place) -> tuple[_Place, float] | None:
        """An earlier call to wait for, and until when."""
        if place.has_ended:
            return None
        while (writer := place.writer_before) and writer.has_ended:
            place.writer_before = writer.writer_before
        if writer and writer.is_held:  # It is watching those further ahead.
            return writer, math.inf
        now = anyio.current_time()
        for earlier in self._unended_writers if place.only_reads else self._unended:
            if earlier.rank >= place.rank:
                break
            if earlier.is_held:
                return earlier, math.inf
            earlier.awaited_since = earlier.awaited_since or now
            if (deadline := earlier.awaited_since + place.patience_for(earlier)) > now:
                return earlier, deadline
        return None


class CallOrder:
    """One message's, subagents included."""

    def __init__(self, recorded: EvalResult, message: MessageInFlight) -> None:
        self._message = message
        orders = [_as_told(run) for _, run in recorded.walk()]
        places = [place for order in orders for place in order]
        if all(place.started for place in places):
            orders = [sorted(places, key=lambda place: place.took_effect)]
        readers = _calls_that_only_read(recorded)
        for place in places:
            place.only_reads = place.call.name in _READING_TOOLS or place.call.call_id in readers
        self._queues: dict[_Place, _Queue] = {}
        for order in orders:
            self._queues |= dict.fromkeys(order, _Queue(order))
        self._places = {id(place.call): place for place in places}
        self._today: dict[ev.CallKey, _Place] = {}
        self._has_halted = False
        message.log.follow(self._take)

    def expect(self, calls: Sequence[ToolCall], agent_id: str | None) -> None:
        """This agent is about to be given the reply with these recorded calls."""
        for call in calls:
            if place := self._places.get(id(call)):
                self._today[agent_id, call.call_id] = place

    async def wait_for_turn(self, call_id: str | None, agent_id: str | None) -> None:
        if (place := self._today.get((agent_id, call_id))) is None:
            return
        queue, place.is_held = self._queues[place], True
        try:
            while not self._message.is_halted and (obstacle := queue.obstacle_to(place)):
                earlier, deadline = obstacle
                with anyio.CancelScope(deadline=deadline):
                    await earlier.news.wait()
        finally:
            place.is_held, place.awaited_since = False, anyio.current_time()
            place.news.announce()

    def note_on_overlap(self, call: ToolCall) -> str:
        """A line for a drift that calls made at the same time may have caused; else nothing."""
        if (place := self._places.get(id(call))) is None:
            return ""
        # Only this call's server, or for any other tool, the tools that are of no server.
        near = [it for it in self._places.values() if it.call.mcp_server == call.mcp_server]
        ended = [it for it in near if it.has_ended]
        pairs = [(place, other) for other in near] + [*pairwise(ended)][::-1]
        for first, second in pairs:
            may_interfere = first is not second and not (first.only_reads and second.only_reads)
            if may_interfere and first.ran_beside(second):
                return f"\n{first.call.name} and {second.call.name} {_RAN_TOGETHER}"
        return ""

    def _take(self, events: Sequence[ev.Event]) -> None:
        for key in ev.ended_calls(events):
            if place := self._today.get(key):
                self._queues[place].end(place)
        if self._message.is_halted and not self._has_halted:
            self._has_halted = True
            for place in self._queues:
                place.news.announce()


def _calls_that_only_read(recorded: EvalResult) -> set[str | None]:
    """Their ids. One that two calls have counts only if both did."""
    asked = recorded.permissions or ()
    writers = {each.call_id for each in asked if not only_reads(each.kind, each.request)}
    return {each.call_id for each in asked} - writers


def _as_told(run: EvalResult) -> list[_Place]:
    """One agent's calls that ran, in the order in which it was told their results."""
    ranks: dict[_Place, int] = {}
    untold: dict[str, deque[_Place]] = defaultdict(deque)
    for index, turn in enumerate(run.turns):
        if turn.role == "assistant":
            untold.clear()
            for place in _places_in(turn):
                ranks[place] = index
                untold[told_of(place.call)].append(place)
        elif turn.role == "tool" and (alike := untold.get(turn.content)):
            ranks[alike.popleft()] = index
    return sorted(ranks, key=ranks.__getitem__)


def _places_in(reply: Turn) -> Iterator[_Place]:
    by_id = {call.call_id: call for call in reversed(reply.tool_calls)}  # The first one runs.
    for call in reversed(by_id.values()):
        ran = call.duration_ms is not None and not (call.denied or call.injected)
        if ran and call.name not in _WAITING_TOOLS:
            started = call.started_at and datetime.fromisoformat(call.started_at).timestamp()
            yield _Place(call, reply, started or None, (call.duration_ms or 0) / 1000)

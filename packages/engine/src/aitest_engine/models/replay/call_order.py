"""Lets a replay's calls take effect in the recorded order.

In a recording, they ran one by one (`CallLine`). In other evidence they may have run at the
same time, and then a call's end is the best sign of when it took effect.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

import anyio

from aitest_engine.capture import events as ev
from aitest_engine.guards.permissions import only_reads
from aitest_engine.models.call_line import HEAD_START_S
from aitest_engine.models.protocol import MessageInFlight
from aitest_engine.models.replay.recorded import seen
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
    queue: deque[_Place] = field(default_factory=deque)
    """The calls among which it has its place, less those at the front that have ended today."""
    has_ended: bool = False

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
        if self.only_reads and earlier.only_reads:
            return 0
        if not self.ran_beside(earlier):
            return _PATIENCE_IF_SURE_S + 3 * earlier.took_s
        if earlier.took_s <= _LONG_S:
            return _PATIENCE_S + 3 * earlier.took_s
        lead = (self.started or 0) - (earlier.started or 0)
        return min(max(lead, _LEAST_LEAD_S), HEAD_START_S)


class CallOrder:
    """One message's, subagents included."""

    def __init__(self, recorded: EvalResult, message: MessageInFlight) -> None:
        self._message = message
        queues = [_as_told(run) for _, run in recorded.walk()]
        places = [place for queue in queues for place in queue]
        if all(place.started for place in places):
            queues = [sorted(places, key=lambda place: place.took_effect)]
        readers = _calls_that_only_read(recorded)
        for queue in map(deque, queues):
            for place in queue:
                place.queue = queue
                place.only_reads = (
                    place.call.name in _READING_TOOLS or place.call.call_id in readers
                )
        self._places = {id(place.call): place for place in places}
        self._today: dict[ev.CallKey, _Place] = {}
        self._events_read = len(message.log.events)

    def expect(self, calls: Sequence[ToolCall], agent_id: str | None) -> None:
        """This agent is about to be given the reply with these recorded calls."""
        self._read_events()
        for call in calls:
            if place := self._places.get(id(call)):
                self._today[agent_id, call.call_id] = place

    async def wait_for_turn(self, call_id: str | None, agent_id: str | None) -> None:
        if (place := self._today.get((agent_id, call_id))) is None:
            return
        for earlier in list(self._ahead_of(place)):
            with anyio.move_on_after(place.patience_for(earlier)):
                await self._until_ended(earlier)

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

    def _ahead_of(self, place: _Place) -> Iterator[_Place]:
        self._read_events()
        while place.queue and place.queue[0].has_ended:
            place.queue.popleft()
        for other in () if place.has_ended else place.queue:
            if other is place:
                return
            if not other.has_ended:
                yield other

    async def _until_ended(self, place: _Place) -> None:
        def is_over() -> bool:
            self._read_events()
            return place.has_ended or self._message.is_halted

        await self._message.log.wait_until(is_over)

    def _read_events(self) -> None:
        events = self._message.log.events
        for key in ev.ended_calls(events[self._events_read :]):
            if place := self._today.get(key):
                place.has_ended = True
        self._events_read = len(events)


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
                untold[f"[{place.call.name}] {seen(place.call)}"].append(place)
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

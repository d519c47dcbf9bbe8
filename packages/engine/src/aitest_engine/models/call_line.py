"""While a recording is made, lets calls that could affect each other run one by one.

No client can see when a call takes effect inside a server. Only if it runs alone is the order
known, so that a replay can repeat it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import anyio

from aitest_engine.capture import events as ev
from aitest_engine.guards.permissions import only_reads
from aitest_engine.models.protocol import MessageInFlight

HEAD_START_S = 1.0
"""How long a call has to itself. It may be slow, or be waiting for the next one."""


@dataclass(eq=False)
class _Call:
    only_reads: bool
    alone_until: float | None = None
    """None while it waits."""


class CallLine:
    """One message's, subagents included. Calls go in the order in which they ask."""

    def __init__(self, message: MessageInFlight) -> None:
        self._message, self._log, self._events_read = message, message.log, 0
        self._calls: dict[ev.CallKey, _Call] = {}

    async def wait_for_turn(self, request: Mapping[str, Any], agent_id: str | None) -> None:
        self._drop_those_that_ended()
        key = agent_id, request.get("toolCallId")
        reads = only_reads(str(request.get("kind")), request)
        if key in self._calls:  # It asks for the second time.
            own = self._calls[key]
            own.only_reads &= reads
            await self._log.wait_until(lambda: own.alone_until)
            return
        ahead = [(k, it) for k, it in self._calls.items() if not (reads and it.only_reads)]
        own = self._calls[key] = _Call(reads)
        for earlier in ahead:
            await self._wait_for(*earlier)
        own.alone_until = anyio.current_time() + HEAD_START_S
        self._log.wake()

    async def _wait_for(self, key: ev.CallKey, earlier: _Call) -> None:
        def has_ended() -> bool:
            self._drop_those_that_ended()
            return self._calls.get(key) is not earlier or self._message.is_halted

        await self._log.wait_until(lambda: earlier.alone_until)
        with anyio.CancelScope(deadline=earlier.alone_until or 0):
            await self._log.wait_until(has_ended)

    def _drop_those_that_ended(self) -> None:
        events = self._log.events
        for key in ev.ended_calls(events[self._events_read :]):
            self._calls.pop(key, None)
        self._events_read = len(events)

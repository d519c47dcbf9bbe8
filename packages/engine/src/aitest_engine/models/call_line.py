"""While a recording is made, lets calls that could affect each other run one by one.

No client can see when a call takes effect inside a server. Only if it runs alone is the order
known, so that a replay can repeat it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
    began: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)
    alone_until: float = 0.0

    async def until_its_turn_is_over(self) -> None:
        await self.began.wait()
        with anyio.CancelScope(deadline=self.alone_until):
            await self.ended.wait()


class CallLine:
    """One message's, subagents included. Calls go in the order in which they ask."""

    def __init__(self, message: MessageInFlight) -> None:
        self._message = message
        self._calls: dict[ev.CallKey, _Call] = {}
        # Only the latest writer and the calls since, as that writer waits for all before it.
        self._writers: list[_Call] = []
        self._readers: list[_Call] = []
        message.log.follow(self._take)

    async def wait_for_turn(self, request: Mapping[str, Any], agent_id: str | None) -> None:
        key = agent_id, request.get("toolCallId")
        reads = only_reads(str(request.get("kind")), request)
        if own := self._calls.get(key):  # It asks for the second time.
            if own.only_reads and not reads:
                own.only_reads = False
                self._writers.append(own)
            await own.began.wait()
            return
        own = self._calls[key] = _Call(reads)
        ahead = [*self._writers]
        if reads:
            self._readers.append(own)
        else:
            ahead += self._readers
            self._writers, self._readers = [own], []
        try:
            for earlier in () if self._message.is_halted else ahead:
                await earlier.until_its_turn_is_over()
        finally:
            own.alone_until = anyio.current_time() + HEAD_START_S
            own.began.set()

    def _take(self, events: Sequence[ev.Event]) -> None:
        for key in list(self._calls) if self._message.is_halted else ev.ended_calls(events):
            if call := self._calls.pop(key, None):
                call.ended.set()

"""One message in flight: its events, its budget, and why it stops."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from aitest_engine.capture import events as ev
from aitest_engine.capture.transcript import usage_info
from aitest_engine.errors import RunStopped
from aitest_engine.guards.limits import Budget
from aitest_engine.session.prompt import Prompt
from aitest_engine.threads import Caller

# A hook or a request can overtake the event that announces it, though only by milliseconds.
_EVENT_LAG_S = 2.0


class Run:
    """It is made on the caller's thread, and from then on lives on the engine's loop."""

    budget: Budget

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.caller = Caller()
        self.events: list[ev.Event] = []
        self.prompt_sent = False
        self.stopped: RunStopped | None = None
        """The first reason to stop. From then on no call is admitted."""
        self.halted = asyncio.Event()
        """Set when there is nothing more to wait for, and the session is to be aborted."""
        self.idle = asyncio.Event()
        self.last_error: ev.SessionError | None = None
        self.agents_with_known_tools: set[str] = set()
        # For each call that waits to be admitted, those before it in its reply.
        self._earlier_calls: dict[str, list[str]] = {}
        self._turn_reserved: set[str | None] = set()
        self._news = asyncio.Event()

    def note(self, payload: Any, agent_id: str | None = None) -> None:
        self.events.append(ev.Event(payload, agent_id, time=datetime.now(UTC)))

    @contextlib.contextmanager
    def capturing(self, what: str) -> Iterator[None]:
        """The run has been paid for, so a failure here costs only this part of its evidence."""
        try:
            yield
        except Exception as error:
            self.note(ev.Gap(f"{what} could not be captured: {error!r}"))

    def stop(self, stopped: RunStopped) -> None:
        """End the run now."""
        self.stopped = self.stopped or stopped
        self.halted.set()

    def spend(self, take: Callable[[], None]) -> None:
        """Take from the budget. Without enough, calls that are running may still finish."""
        try:
            take()
        except RunStopped as stopped:
            self.stopped = self.stopped or stopped

    def reserve_turn(self, agent_id: str | None) -> None:
        """This agent is about to need a model reply."""
        if agent_id not in self._turn_reserved:
            self._turn_reserved.add(agent_id)
            self.spend(self.budget.take_turn)

    def receive(self, event: ev.Event) -> None:
        self.events.append(event)
        if not self.prompt_sent:
            return
        match event.payload:
            case ev.RequestStarted():
                self.reserve_turn(event.agent_id)  # For a request that nothing announced.
                if self.stopped:
                    self.halted.set()
            case ev.Usage() | ev.Compacted() as paid:
                if usage := paid if isinstance(paid, ev.Usage) else paid.usage():
                    self.spend(lambda: self.budget.take_usage(usage_info(usage)))
            case ev.AssistantMessage(model=str()) as message:
                self._replied(message, event.agent_id)
            case ev.ServerChanged(status="failed") as server if event.agent_id:
                cause = f"A subagent's MCP server {server.server_name!r} failed: {server.error}"
                self.stop(RunStopped("execution_error", cause))
            case ev.ToolCompleted(tool_call_id=call_id):
                self._earlier_calls.pop(call_id, None)
            case ev.SessionError() as error if event.agent_id is None:
                self.last_error = error
            # The idle event of an earlier message's abort can come late.
            case ev.Idle(aborted=aborted) if event.agent_id is None and (
                self.stopped or not aborted
            ):
                self.idle.set()
        self._news.set()

    def _replied(self, message: ev.AssistantMessage, agent_id: str | None) -> None:
        if agent_id is None and (message.content or message.tool_requests):
            self.last_error = None  # The runtime got over it.
        if not message.chunk_index:
            self._turn_reserved.discard(agent_id)
        if message.tool_requests:
            self.reserve_turn(agent_id)
            calls = [request.tool_call_id for request in message.tool_requests]
            self._earlier_calls |= {id_: calls[:index] for index, id_ in enumerate(calls)}

    def all_are_idle(self) -> bool:
        """Whether the main agent has nothing more to do, and each subagent has ended."""
        busy: set[str | None] = {None}
        for event in self.events:
            match event.payload:
                case ev.SubagentStarted() | ev.RequestStarted():
                    busy.add(event.agent_id)
                case ev.SubagentEnded() | ev.AgentIdle():
                    busy.discard(event.agent_id)
        return not busy

    @contextlib.asynccontextmanager
    async def turn_of(self, call_id: str) -> AsyncIterator[None]:
        """Calls are admitted in the model's order, once their reply's usage has been counted."""
        waiting = self._earlier_calls
        await self.catch_up(lambda: call_id in waiting and not waiting.keys() & waiting[call_id])
        try:
            yield
        finally:
            waiting.pop(call_id, None)
            self._news.set()

    async def catch_up(self, has_arrived: Callable[[], bool]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_LAG_S):
                while not has_arrived():
                    self._news.clear()
                    await self._news.wait()

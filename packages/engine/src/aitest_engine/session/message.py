"""One message in flight: its events, its limits, and why it stops. Nothing else changes those."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

import anyio

from aitest_engine.callbacks import Caller
from aitest_engine.capture import events as ev
from aitest_engine.capture.log import EventLog
from aitest_engine.capture.model_events import Answered, History
from aitest_engine.capture.transcript import usage_info
from aitest_engine.config.prompt import Prompt
from aitest_engine.errors import RunStopped
from aitest_engine.guards.limits import Limits
from aitest_engine.news import News
from aitest_engine.session.failures import unexpected

# Out of time, we wait this long for the abort and as long again for the session's end.
HURRIED_S = 0.7
UNHURRIED_S = 10.0


class Message:
    """A message that has a reason to end is *stopped*: it admits no further call. Once the calls
    that were running have finished it is *halted*: nothing is waited for, and the session is
    aborted.

    The runtime has no hook before a model request, but it waits for those around a tool call. So a
    stopped message holds these hooks until the abort, and no further request is made.
    """

    _limits: Limits

    def __init__(self, prompt: Prompt, caller: Caller) -> None:
        self.prompt, self.caller = prompt, caller
        self.log = EventLog()
        self._stopped: RunStopped | None = None
        self._is_halted = self._prompt_sent = self._is_idle = self._is_concluded = False
        self._work: anyio.CancelScope | None = None
        self._began, self.started_at = time.perf_counter(), datetime.now(UTC)
        self._deadline: float | None = None
        self._last_error: ev.SessionError | None = None
        self._turn_reserved: set[str | None] = set()
        # By agent, since two may use the same call id.
        self._waiting_calls: dict[str | None, list[str]] = defaultdict(list)
        self._is_next: dict[ev.CallKey, News] = defaultdict(News)
        self._running_calls: set[ev.CallKey] = set()
        self._let_run: set[ev.CallKey] = set()  # Also those that only wait for a subagent.
        self._calls_unlisted: set[str | None] = set()
        self._hooks_released = anyio.Event()

    @property
    def stopped(self) -> RunStopped | None:
        """The first reason to stop."""
        return self._stopped

    @property
    def is_halted(self) -> bool:
        return self._is_halted

    @property
    def prompt_sent(self) -> bool:
        return self._prompt_sent

    @property
    def is_idle(self) -> bool:
        """Whether the runtime has said that it has nothing more to do."""
        return self._is_idle

    @property
    def ran_to_its_end(self) -> bool:
        return self._is_concluded and not self._stopped

    @property
    def last_error(self) -> ev.SessionError | None:
        """The main agent's error, unless the runtime got over it."""
        return self._last_error

    # Its course

    @contextmanager
    def until_halted(self, why_timed_out: Callable[[], RunStopped] | None = None) -> Iterator[None]:
        """Work that a halt or the time limit cancels. An error in it stops the message."""
        with anyio.CancelScope() as self._work:
            if self._is_halted:
                self._work.cancel()
            try:
                yield
            except Exception as error:
                self.stop(unexpected(error, started=self._prompt_sent))
        if self._work.cancelled_caught and not self._is_halted and why_timed_out:
            self.stop(why_timed_out())

    def follow(self, earlier: Message) -> None:
        """Take over what has arrived since the earlier message's result was made."""
        self.log.add(*earlier.log.take())

    def start_clock(self, timeout_s: float) -> None:
        assert self._work is not None
        self._began = time.perf_counter()  # Or the first run would seem slower than the rest.
        self.started_at = datetime.now(UTC)
        self._deadline = self._work.deadline = anyio.current_time() + timeout_s

    def begin_sending(self, limits: Limits) -> None:
        self.raise_if_stopped()
        self._limits, self._prompt_sent = limits, True

    def raise_if_stopped(self) -> None:
        if self._stopped:
            raise self._stopped

    def stop(self, reason: RunStopped) -> None:
        """End the message now. An earlier reason is kept."""
        self._stopped = self._stopped or reason
        self._halt()

    def stop_after_calls(self, reason: RunStopped) -> None:
        """End the message once the calls that are running have finished."""
        self._stopped = self._stopped or reason

    def interrupt(self) -> None:
        """A message that has ended by itself keeps its ending."""
        if not self._is_concluded:
            self.stop(RunStopped("interrupted", "The run was interrupted before it ended."))

    def conclude(self, reason: RunStopped | None) -> None:
        """Give the final reason, which in a replay may not be the one that it seemed to be."""
        self._stopped, self._is_concluded = reason, True

    def _halt(self) -> None:
        self._is_halted = True
        self.log.wake()
        if self._work:
            self._work.cancel()

    @contextmanager
    def capturing(self, what: str) -> Iterator[None]:
        """The run has been paid for, so a failure here costs only this part of its evidence."""
        try:
            yield
        except Exception as error:
            self.log.note(ev.Gap(f"{what} could not be captured: {error!r}"))

    # Its time

    @property
    def duration_ms(self) -> float:
        return (time.perf_counter() - self._began) * 1000

    @property
    def time_left_s(self) -> float:
        if self._deadline is None or (self._stopped and self._stopped.reason == "interrupted"):
            return 0.0
        return self._deadline - anyio.current_time()

    @property
    def patience_s(self) -> float:
        """How long to wait for the runtime: never much past the time limit, nor an interruption."""
        return max(HURRIED_S, min(UNHURRIED_S, self.time_left_s))

    # What the runtime reports

    def receive(self, event: ev.Event) -> None:
        self.log.add(event)
        if not self._prompt_sent:
            return
        match event.payload:
            case ev.RequestStarted():
                self.reserve_turn(event.agent_id)  # For a request that nothing announced.
                if self._stopped:
                    self._halt()
            case ev.UsageReported() | ev.Compacted() | Answered() as paid:
                self._paid(paid, event.agent_id)
            case ev.AssistantMessage(model=str()) | ev.HookStarted() as announcement:
                self._announced(announcement, event.agent_id)
            case ev.ServerChanged(status="failed") as server if event.agent_id:
                cause = f"A subagent's MCP server {server.server_name!r} failed: {server.error}"
                self.stop(RunStopped("execution_error", cause))
            case ev.ToolCompleted(tool_call_id=call_id):
                self._completed(call_id, event.agent_id)
            case ev.SessionError() as error if event.agent_id is None:
                self._last_error = error
            # The idle event of an earlier message's abort can come late.
            case ev.Idle(aborted=aborted) if event.agent_id is None and (
                self._stopped or not aborted
            ):
                self._is_idle = True

    def receive_unreadable_end(self) -> None:
        self._is_idle = True
        self.log.wake()

    def _paid(self, paid: ev.UsageReported | ev.Compacted | Answered, agent_id: str | None) -> None:
        if isinstance(paid, Answered):
            if tokens := paid.tokens_beside_output:
                model = paid.response_chunk.model or ""
                self._count(partial(self._limits.take_more_output, model, tokens))
        elif usage := paid if isinstance(paid, ev.UsageReported) else paid.usage():
            self._count(partial(self._limits.take_usage, usage_info(usage)))
            if usage.is_of_a_reply:  # Not every reply has a message, but each has its usage.
                self._turn_reserved.discard(agent_id)
                self._waiting_calls[agent_id] = []
                if usage.num_tool_calls:
                    self._calls_unlisted.add(agent_id)
                    self.reserve_turn(agent_id)

    def _announced(self, event: ev.AssistantMessage | ev.HookStarted, agent_id: str | None) -> None:
        """Line up a reply's calls. If one has odd arguments, only their hook lists them."""
        if isinstance(event, ev.AssistantMessage):
            calls = [request.tool_call_id for request in event.tool_requests]
            if agent_id is None and (event.content or calls):
                self._last_error = None
        else:
            calls = [call.id for call in event.input.tool_calls if agent_id in self._calls_unlisted]
        if calls:
            self._calls_unlisted.discard(agent_id)
            self._waiting_calls[agent_id] += calls
            self._wake_the_next(agent_id)
            self.reserve_turn(agent_id)

    def _completed(self, call_id: str, agent_id: str | None) -> None:
        """A call that was denied, or does not exist, ends without a hook."""
        self._leave_line(call_id, agent_id)
        self._let_run.discard((agent_id, call_id))
        if (agent_id, call_id) in self._running_calls:
            self.call_ran(call_id, agent_id)
            if self._stopped and not self._running_calls:
                self._halt()

    async def wait_for_history(self) -> None:
        """The main agent's history is a model event, which the session's end can overtake."""
        if self._is_idle and not self._stopped:
            await self.log.catch_up(self._has_history)

    def _has_history(self) -> bool:
        own = [event.payload for event in self.log.events if event.agent_id is None]
        model_events = [each for each in own if isinstance(each, Answered | History)]
        if model_events:
            return isinstance(model_events[-1], History)
        return not any(isinstance(each, ev.UsageReported) for each in own)

    def all_agents_are_idle(self) -> bool:
        """Whether the main agent has nothing more to do, and each subagent has ended."""
        busy: set[str | None] = {None}
        for event in self.log.events:
            match event.payload:
                case ev.SubagentStarted() | ev.RequestStarted():
                    busy.add(event.agent_id)
                case ev.SubagentEnded() | ev.AgentIdle():
                    busy.discard(event.agent_id)
        return not busy

    # Its limits

    def _count(self, take: Callable[[], None]) -> None:
        """Past a limit, the calls that are running may still finish."""
        try:
            take()
        except RunStopped as stopped:
            self.stop_after_calls(stopped)

    def reserve_turn(self, agent_id: str | None) -> None:
        """This agent is about to need a model reply."""
        if agent_id not in self._turn_reserved:
            self._turn_reserved.add(agent_id)
            self._count(self._limits.take_turn)

    async def wait_in_line(self, call_id: str, agent_id: str | None) -> None:
        """Calls are admitted in the model's order, once their reply's usage has been counted."""
        await self.log.catch_up(
            lambda: self._waiting_calls[agent_id][:1] == [call_id], self._is_next[agent_id, call_id]
        )
        self._leave_line(call_id, agent_id)

    async def wait_for_its_reply(self, call_id: str, agent_id: str | None) -> None:
        """A call with broken arguments has no hook before it, so it has not waited in line, and
        the hook after it can overtake the reply that asked for it.
        """
        call = agent_id, call_id
        await self.log.catch_up(
            lambda: call in self._let_run or call_id in self._waiting_calls[agent_id]
        )

    def _leave_line(self, call_id: str, agent_id: str | None) -> None:
        with suppress(ValueError):
            self._waiting_calls[agent_id].remove(call_id)
            self._wake_the_next(agent_id)

    def _wake_the_next(self, agent_id: str | None) -> None:
        if line := self._waiting_calls[agent_id]:
            self._is_next[agent_id, line[0]].announce()

    def admit(self, call_id: str, agent_id: str | None, *, only_waits: bool) -> RunStopped | None:
        """Count a call that has waited in line. Returns why it may not run, if it may not."""
        if not self._stopped:
            self._count(self._limits.take_call)
        if self._stopped:
            self.log.note(ev.Refused(call_id, self._stopped.message), agent_id)
        else:
            self.let_run(call_id, agent_id, only_waits=only_waits)
        return self._stopped

    def let_run(self, call_id: str, agent_id: str | None, *, only_waits: bool = False) -> None:
        self.log.note(ev.Admitted(call_id), agent_id)
        self._let_run.add((agent_id, call_id))
        if not only_waits:
            self._running_calls.add((agent_id, call_id))

    def call_ran(self, call_id: str, agent_id: str | None) -> None:
        self._running_calls.discard((agent_id, call_id))

    async def hold_if_stopped(self, agent_id: str | None) -> None:
        """Keep this agent from its next request, unless a call of its own will still do that."""
        if self._stopped and all(agent != agent_id for agent, _ in self._running_calls):
            if not self._running_calls:
                self._halt()
            await self.hold()

    async def hold_prompt_if_stopped(self, agent_id: str | None) -> None:
        """The runtime does not finish an abort while the main agent's prompt is held."""
        if agent_id or not self._stopped:
            await self.hold_if_stopped(agent_id)
            return
        self._halt()
        await self.log.wait_until(
            lambda: self._hooks_released.is_set() or self.log.payloads(ev.AbortBegun)
        )

    async def hold(self) -> None:
        await self._hooks_released.wait()

    def release_hooks(self) -> None:
        """The runtime has taken the abort, so the hooks that are held can return."""
        self._hooks_released.set()
        self.log.wake()

"""Takes one conversation's messages in order, and delivers their results."""

from __future__ import annotations

import asyncio
import math
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio

from aitest_engine.callbacks import log_failure, notify
from aitest_engine.config.fields import AgentConfig
from aitest_engine.guards.allowance import close_account
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness, Ticket
from aitest_engine.models.choice import ModelChoice
from aitest_engine.pending import PendingResult
from aitest_engine.session.failures import unexpected
from aitest_engine.session.message import Message
from aitest_engine.session.outcome import with_cleanup_failure
from aitest_engine.session.session import Session, Shared, Surroundings
from aitest_evidence import EvalResult


@dataclass(frozen=True)
class _Sent:
    pending: PendingResult
    ticket: Ticket


@dataclass(frozen=True)
class _EndSession:
    hurried: bool


class Conversation:
    """`hold` is its one task on the engine's loop. The other public methods are for any thread."""

    def __init__(
        self, agent: AgentConfig, harness: Harness, shared: Shared, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._agent, self._harness, self._shared, self._loop = agent, harness, shared, loop
        self._redactor = Redactor(for_one_conversation=True)
        self._redactor.learn(agent)
        self._surroundings = Surroundings.of(harness, Path.cwd())
        self._post, self._inbox = anyio.create_memory_object_stream[_Sent | _EndSession](math.inf)
        self._unanswered: set[PendingResult] = set()
        self._last_delivered: tuple[Ticket, EvalResult] | None = None
        self.is_closed = False
        self.session_ended: Future[str | None] = Future()
        """Done once the session is gone. It has a failure to clean up that no result told of."""
        self.session_ended.set_running_or_notify_cancel()

    def send(self, pending: PendingResult) -> None:
        sent = _Sent(pending, self._harness.ticket_for(pending))
        self._unanswered.add(pending)
        self._loop.call_soon_threadsafe(self._offer, sent)

    def interrupt(self) -> list[Future[EvalResult]]:
        """Stop the messages that were sent. Returns their results to come."""
        unanswered = list(self._unanswered)
        for pending in unanswered:
            pending.interrupt()
        return [pending.future for pending in unanswered]

    def end_session(self, *, hurried: bool) -> Future[str | None]:
        """Once the messages that were sent have their results. Later ones fail."""
        self._loop.call_soon_threadsafe(self._offer, _EndSession(hurried))
        return self.session_ended

    def close(self) -> None:
        """No further message will be sent."""
        self.is_closed = True
        self._loop.call_soon_threadsafe(self._post.close)

    def _offer(self, item: _Sent | _EndSession) -> None:
        if (
            self._post.statistics().open_send_streams
            and self._post.statistics().open_receive_streams
        ):
            self._post.send_nowait(item)

    async def hold(self) -> None:
        try:
            with self._inbox:
                await self._converse()
        except Exception as error:  # A fault of ours must not leave a caller waiting.
            self.is_closed = True
            for pending in self._unanswered:
                pending.future.set_exception(error)
            raise
        finally:
            if not self.session_ended.done():
                self.session_ended.set_result(None)

    async def _converse(self) -> None:
        first = await self._next()
        recorded = first.ticket.recorded if isinstance(first, _Sent) else None
        choice = ModelChoice(
            self._agent, self._redactor, recorded, live_if_changed=self._harness.live_if_changed
        )
        session, unanswered = await self._in_session(choice, first)
        if (
            unanswered
            and not session.cleanup_failure
            and choice.leaves_replay(unanswered[1].stopped)
        ):
            workspace = await session.hand_over_workspace()
            session, unanswered = await self._in_session(choice, first, workspace)
        if unanswered:
            await self._deliver(session, *unanswered, session.cleanup_failure)
        late_failure = None if unanswered else session.cleanup_failure
        await self._report_late(late_failure)
        self.session_ended.set_result(late_failure)
        async for late in self._inbox:
            if isinstance(late, _Sent):
                message = self._message_for(late.pending)
                message.stop(session.why_ended)
                await self._deliver(session, late, message)

    async def _in_session(
        self, choice: ModelChoice, item: _Sent | _EndSession, workspace: Path | None = None
    ) -> tuple[Session, tuple[_Sent, Message] | None]:
        """Returns the session once it has ended, with the message that ended it, if one did."""
        model = choice.new_model()
        session = Session(self._agent, model, self._redactor, self._surroundings, self._shared)
        if isinstance(item, _EndSession):
            return session, None
        sent, message = item, self._message_for(item.pending)

        async def deliver() -> None:
            await self._deliver(session, sent, message)

        try:
            async with session.open(message, workspace, once_clean=deliver):
                while True:
                    choice.expect(sent.ticket.recorded)
                    await session.exchange(message, sent.ticket.purses)
                    if sent.pending.is_last or not session.can_go_on:
                        break  # Its result is to tell of the cleanup.
                    await deliver()
                    if isinstance(item := await self._next(), _EndSession):
                        session.close_on_request(hurried=item.hurried)
                        break
                    sent, message = item, self._message_for(item.pending)
        except Exception as error:
            if sent.pending in self._unanswered:
                message.stop(unexpected(error, started=message.prompt_sent))
            else:
                session.note_late_error(error)
        return session, (sent, message) if sent.pending in self._unanswered else None

    async def _next(self) -> _Sent | _EndSession:
        return await anext(self._inbox, _EndSession(hurried=True))

    def _message_for(self, pending: PendingResult) -> Message:
        message = Message(pending.prompt, pending.caller)
        if pending.is_interrupted:
            message.interrupt()
        pending.on_interruption(partial(self._loop.call_soon_threadsafe, message.interrupt))
        return message

    async def _deliver(
        self, session: Session, sent: _Sent, message: Message, cleanup_failure: str | None = None
    ) -> None:
        result = await session.result_of(message, cleanup_failure)
        close_account(sent.ticket.purses, result, message.stopped)
        if on_result := sent.ticket.on_result:
            await notify("on_result", on_result, result)
        self._last_delivered = sent.ticket, result
        self._unanswered.discard(sent.pending)
        sent.pending.future.set_result(result)

    async def _report_late(self, failure: str | None) -> None:
        """A result never changes once it is delivered, so a harness that saves gets a new one."""
        if failure and self._last_delivered:
            ticket, result = self._last_delivered
            if ticket.on_amended:
                amended = with_cleanup_failure(result, failure)
                await notify("on_amended", ticket.on_amended, amended)
            else:
                log_failure(failure, result)

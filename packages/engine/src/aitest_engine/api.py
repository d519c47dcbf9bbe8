"""The ways to run an agent: one message, many at once, or a conversation."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial

import anyio

import aitest_host
from aitest_engine.agent import CopilotEval, checked_agent
from aitest_engine.callbacks import notify
from aitest_engine.config.prompt import Attachment, Prompt, checked_prompt
from aitest_engine.engine import started_engine, the_engine
from aitest_engine.harness import Harness
from aitest_engine.pending import PendingResult
from aitest_engine.session.conversation import Conversation
from aitest_evidence import EvalResult


async def run_copilot(
    agent: CopilotEval,
    prompt: str,
    *,
    attachments: Sequence[Attachment] | None = None,
    harness: Harness | None = None,
) -> EvalResult:
    """Give `agent` one message in a session of its own, and return all that happened.

    A run that fails returns a result that says so. Only a mistake in the call raises.
    """
    pending = PendingResult(checked_prompt(prompt, attachments), is_last=True)
    return await _run_alone(checked_agent(agent), pending, harness)


async def run_many(
    cases: Iterable[tuple[CopilotEval, str]],
    concurrency: int = 8,
    *,
    on_progress: Callable[[int, EvalResult], object] | None = None,
    harness: Harness | None = None,
) -> list[EvalResult]:
    """Run each agent and prompt, `concurrency` at a time. The results are in the order given.

    `on_progress(index, result)`, plain or async, is called on this loop as each ends. If it raises,
    the error goes to the loop's handler and the runs go on, since their results would be lost.
    """
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ValueError(f"concurrency must be a whole number, 1 or more, not {concurrency!r}.")
    # All are checked first, so that a mistake in the last does not waste the others.
    checked = [_checked_case(case) for case in cases]
    waiting = iter(enumerate(checked))
    results: dict[int, EvalResult] = {}
    engine = the_engine()
    interruptions = engine.interruptions

    async def work() -> None:
        for index, (agent, prompt) in waiting:
            pending = PendingResult(prompt, is_last=True)
            if engine.interruptions != interruptions:
                pending.interrupt()
            result = results[index] = await _run_alone(agent, pending, harness)
            if on_progress:
                await notify("on_progress", partial(on_progress, index), result, KeyboardInterrupt)

    async with anyio.create_task_group() as workers:
        for _ in range(min(concurrency, len(checked))):
            workers.start_soon(work)
    return [results[index] for index in range(len(checked))]


class Chat:
    """An open session, in which the agent remembers the earlier messages."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    async def send(
        self, prompt: str, *, attachments: Sequence[Attachment] | None = None
    ) -> EvalResult:
        """One message, with a result, usage and limits of its own."""
        if self._conversation.is_closed:
            raise RuntimeError("This session is closed. Send inside its `async with` block.")
        pending = PendingResult(checked_prompt(prompt, attachments), is_last=False)
        self._conversation.send(pending)
        return await pending.result()

    @property
    def cleanup_error(self) -> str | None:
        """What could not be removed when the session ended, after its last result."""
        ended = self._conversation.session_ended
        return ended.result() if ended.done() else None


@contextlib.asynccontextmanager
async def open_session(
    agent: CopilotEval, *, harness: Harness | None = None
) -> AsyncIterator[Chat]:
    """A conversation with `agent`. A failure to start is the first message's result."""
    conversation = _start_conversation(checked_agent(agent), harness)
    hurried = True
    try:
        yield Chat(conversation)
        hurried = False
    finally:
        conversation.interrupt()
        ended = conversation.end_session(hurried=hurried)
        conversation.close()
        with anyio.CancelScope(shield=True):
            await asyncio.wrap_future(ended)


def interrupt_runs(*, close_sessions: bool = True) -> None:
    """End every run in flight as `interrupted`, and wait until their results are delivered.

    It blocks, and needs no running event loop: it is for a harness that is shutting down. Cases
    that wait in `run_many` end the same way, unstarted.
    """
    if engine := started_engine():
        engine.interrupt(close_sessions=close_sessions)


def _checked_case(case: tuple[CopilotEval, str]) -> tuple[CopilotEval, Prompt]:
    match case:
        case (agent, prompt):
            return checked_agent(agent), checked_prompt(prompt, None)
    raise TypeError("Each case must be a pair, as in run_many([(agent, prompt), ...]).")


def _start_conversation(agent: CopilotEval, harness: Harness | None) -> Conversation:
    for supervisor in aitest_host.supervisors():
        harness = supervisor.supervise(agent, harness)
    return the_engine().start_conversation(agent, harness or Harness())


async def _run_alone(
    agent: CopilotEval, pending: PendingResult, harness: Harness | None
) -> EvalResult:
    conversation = _start_conversation(agent, harness)
    try:
        conversation.send(pending)
    finally:
        conversation.close()
    return await pending.result()

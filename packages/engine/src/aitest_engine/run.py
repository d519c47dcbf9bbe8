"""The ways to run an agent: one message, many at once, or a conversation."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from aitest_engine.config import CopilotEval
from aitest_engine.harness import Harness
from aitest_engine.session.conversation import Conversation, interrupt_all, interrupted
from aitest_engine.session.prompt import Attachment, Prompt, checked_prompt
from aitest_engine.session.run import Run
from aitest_engine.threads import engine_loop, errors_reported, has_engine_loop, submit
from aitest_evidence import EvalResult

_INTERRUPT_PATIENCE_S = 15

_interruptions = [0]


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
    checked = checked_prompt(prompt, attachments)
    return await _send(_conversation(agent, harness), checked, last=True)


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
    interruptions = _interruptions[0]

    async def work() -> None:
        for index, (agent, prompt) in waiting:
            stopped = _interruptions[0] != interruptions
            results[index] = await _send(
                _conversation(agent, harness), prompt, last=True, stopped=stopped
            )
            with errors_reported("on_progress"):
                if on_progress and inspect.isawaitable(shown := on_progress(index, results[index])):
                    await shown

    async with asyncio.TaskGroup() as workers:
        for _ in range(min(concurrency, len(checked))):
            workers.create_task(work())
    return [results[index] for index in range(len(checked))]


class Chat:
    """An open session, in which the agent remembers the earlier messages."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation: Conversation | None = conversation

    async def send(
        self, prompt: str, *, attachments: Sequence[Attachment] | None = None
    ) -> EvalResult:
        """One message, with a result, usage and limits of its own."""
        if self._conversation is None:
            raise RuntimeError("This session is closed. Send inside its `async with` block.")
        return await _send(self._conversation, checked_prompt(prompt, attachments), last=False)


@contextlib.asynccontextmanager
async def open_session(
    agent: CopilotEval, *, harness: Harness | None = None
) -> AsyncIterator[Chat]:
    """A conversation with `agent`. A failure to start is the first message's result."""
    conversation = _conversation(agent, harness)
    chat, hurried = Chat(conversation), True
    try:
        yield chat
        hurried = False
    finally:
        chat._conversation = None
        await asyncio.shield(asyncio.wrap_future(submit(conversation.close(hurried=hurried))))


def interrupt_runs(*, close_sessions: bool = True) -> None:
    """End every run in flight as `interrupted`, and wait until their results are delivered.

    It blocks, and needs no running event loop: it is for a harness that is shutting down. Cases
    that wait in `run_many` end the same way, unstarted.
    """
    _interruptions[0] += 1
    if has_engine_loop():
        with contextlib.suppress(TimeoutError):
            submit(interrupt_all(close=close_sessions)).result(_INTERRUPT_PATIENCE_S)


def _checked_agent(agent: CopilotEval) -> CopilotEval:
    if not isinstance(agent, CopilotEval):
        raise TypeError(f"The agent must be a CopilotEval, not {type(agent).__name__}.")
    return agent


def _checked_case(case: tuple[CopilotEval, str]) -> tuple[CopilotEval, Prompt]:
    match case:
        case (agent, prompt):
            return _checked_agent(agent), checked_prompt(prompt, None)
    raise TypeError("Each case must be a pair, as in run_many([(agent, prompt), ...]).")


def _conversation(agent: CopilotEval, harness: Harness | None) -> Conversation:
    return Conversation(_checked_agent(agent), harness or Harness())


async def _send(
    conversation: Conversation, prompt: Prompt, *, last: bool, stopped: bool = False
) -> EvalResult:
    run = Run(prompt)
    if stopped:
        run.stop(interrupted())
    outcome = asyncio.wrap_future(submit(conversation.send(run, last=last)))
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        # The run is stopped, cleaned up and delivered before the cancellation goes on.
        engine_loop().call_soon_threadsafe(run.stop, interrupted())
        await asyncio.wait([outcome])
        raise

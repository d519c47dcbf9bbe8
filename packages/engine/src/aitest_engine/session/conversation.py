"""Puts one session's messages in order, delivers their results, and lets them be interrupted."""

from __future__ import annotations

import asyncio
import inspect

from aitest_engine.config import CopilotEval
from aitest_engine.errors import RunStopped
from aitest_engine.harness import Harness
from aitest_engine.session.lifecycle import Session
from aitest_engine.session.message import HURRIED_S, UNHURRIED_S, Message, add_cleanup_failure
from aitest_engine.session.run import Run
from aitest_engine.threads import errors_reported
from aitest_evidence import EvalResult

_open: set[Conversation] = set()


def interrupted() -> RunStopped:
    return RunStopped("interrupted", "The run was interrupted before it ended.")


class Conversation:
    """It is made on the caller's thread. Its methods run on the engine's loop."""

    def __init__(self, agent: CopilotEval, harness: Harness) -> None:
        self._session = Session(agent, harness)
        self._one_at_a_time = asyncio.Lock()
        self._runs: list[Run] = []
        self._last: EvalResult | None = None

    async def send(self, run: Run, *, last: bool) -> EvalResult:
        harness = self._session.harness
        cue = harness.replay and harness.replay.take(harness.comparison_role, run.prompt.text)
        _open.add(self)
        self._runs.append(run)
        try:
            async with self._one_at_a_time:
                if cue:
                    self._session.follow(cue)
                result = self._last = await Message(self._session, run).result(last=last)
                with errors_reported("on_result"):
                    if harness.on_result and inspect.isawaitable(done := harness.on_result(result)):
                        await done
                return result
        finally:
            self._runs.remove(run)
            if self._session.link is None and not self._runs:
                _open.discard(self)

    async def interrupt(self) -> None:
        """Stop the messages that were sent, and wait for their results."""
        for run in self._runs:
            run.stop(interrupted())
        async with self._one_at_a_time:
            pass

    async def close(self, *, hurried: bool) -> None:
        """End the session. A failure to clean up is written into the last result."""
        await self.interrupt()
        async with self._one_at_a_time:
            patience_s = HURRIED_S if hurried else UNHURRIED_S
            failure = await self._session.end(None, patience_s, gently=not hurried)
            _open.discard(self)
            if failure and self._last:
                add_cleanup_failure(self._last, self._session.redactor.text(failure.message))


async def interrupt_all(*, close: bool) -> None:
    await asyncio.gather(*(c.close(hurried=True) if close else c.interrupt() for c in list(_open)))

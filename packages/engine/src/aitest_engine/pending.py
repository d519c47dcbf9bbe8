"""The caller's handle on a message whose result is still to come."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

import anyio

from aitest_engine.callbacks import Caller
from aitest_engine.config.prompt import Prompt
from aitest_evidence import EvalResult


class PendingResult:
    """It is made on the caller's loop. Any thread may use it."""

    def __init__(self, prompt: Prompt, *, is_last: bool) -> None:
        self.prompt = prompt
        self.is_last = is_last
        """Whether the session ends with this message, whose result then tells of the cleanup."""
        self.caller = Caller()
        self.future: Future[EvalResult] = Future()
        self.future.set_running_or_notify_cancel()  # So that it cannot be cancelled.
        self._interruption: Future[None] = Future()

    def interrupt(self) -> None:
        """End the run as `interrupted`, unless it has ended. It still gets a result."""
        self._interruption.cancel()

    @property
    def is_interrupted(self) -> bool:
        return self._interruption.cancelled()

    def on_interruption(self, react: Callable[[], object]) -> None:
        """Have `react` called, on the thread that interrupts."""
        self._interruption.add_done_callback(lambda _: react())

    async def result(self) -> EvalResult:
        try:
            return await asyncio.wrap_future(self.future)
        except asyncio.CancelledError:
            # The run is stopped, cleaned up and delivered before the cancellation goes on.
            self.interrupt()
            with anyio.CancelScope(shield=True):
                await asyncio.wrap_future(self.future)
            raise

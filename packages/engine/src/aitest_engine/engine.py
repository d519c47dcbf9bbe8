"""The engine: the event loop, the warm runtimes and the open conversations of this process.

An SDK client is bound to one loop, so sessions live on a loop of ours that outlasts any caller's.
"""

from __future__ import annotations

import asyncio
import atexit
import math
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from aitest_engine.capture.snapshot import Snapshots
from aitest_engine.config.fields import AgentConfig
from aitest_engine.harness import Harness
from aitest_engine.runtime.pool import RuntimePool
from aitest_engine.session.conversation import Conversation
from aitest_engine.session.session import Shared

T = TypeVar("T")

INTERRUPT_PATIENCE_S = 15
# On Windows the SDK writes to the runtime from these threads, which must never be all taken.
_SDK_THREADS = 256


class Engine:
    """Its methods may be called from any thread."""

    def __init__(self) -> None:
        self.interruptions = 0
        self._conversations: set[Conversation] = set()
        ready = threading.Event()
        threading.Thread(
            target=anyio.run, args=(self._live, ready), name="aitest-engine", daemon=True
        ).start()
        ready.wait()

    async def _live(self, ready: threading.Event) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(_SDK_THREADS))
        self._loop.set_exception_handler(_log_unless_harmless)
        # A tool that never returns keeps its thread, and must not starve later runs.
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        async with anyio.create_task_group() as self._tasks:
            self.shared = Shared(runtimes=RuntimePool(self._tasks), snapshots=Snapshots())
            ready.set()
            await anyio.sleep_forever()

    def submit(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        """Start `work` on the engine's loop. Its failure goes to the future, and no further."""
        outcome: Future[T] = Future()

        async def task() -> None:
            try:
                outcome.set_result(await work())
            except Exception as error:
                outcome.set_exception(error)

        self._loop.call_soon_threadsafe(self._tasks.start_soon, task)
        return outcome

    def start_conversation(self, agent: AgentConfig, harness: Harness) -> Conversation:
        conversation = Conversation(agent, harness, self.shared, self._loop)
        self._conversations.add(conversation)
        held = self.submit(conversation.hold)
        held.add_done_callback(lambda _: self._conversations.discard(conversation))
        return conversation

    def interrupt(self, *, close_sessions: bool) -> None:
        """End every run in flight, and block until their results are delivered."""
        self.interruptions += 1
        endings: list[Future[Any]] = []
        for conversation in list(self._conversations):
            endings += conversation.interrupt()
            if close_sessions:
                endings.append(conversation.end_session(hurried=True))
        wait(endings, INTERRUPT_PATIENCE_S)


def _log_unless_harmless(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # The SDK sets the answer of a call that we have meanwhile given up on.
    if not isinstance(context.get("exception"), asyncio.InvalidStateError):
        loop.default_exception_handler(context)


_lock = threading.Lock()
_engines: dict[int, Engine] = {}  # By process id: in a fork, the parent's loop does not run.


def the_engine() -> Engine:
    """This process's engine. It starts at first use, and ends with the process."""
    with _lock:
        if os.getpid() not in _engines:
            _engines[os.getpid()] = Engine()
        return _engines[os.getpid()]


def started_engine() -> Engine | None:
    return _engines.get(os.getpid())


def runtime_version() -> str | None:
    """The version of the runtime that this process last started; None if it started none."""
    engine = started_engine()
    return engine.shared.runtimes.version if engine else None


@atexit.register
def _end_the_runtimes() -> None:
    if engine := started_engine():
        engine.shared.runtimes.kill_all()

"""The engine's own event loop, and the way back from it to the caller's code.

An SDK client is bound to one loop, so sessions live on a loop of ours that outlasts any caller's.
It is plain asyncio: anyio's portal must be closed by its owner, and its worker threads block exit.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

# The SDK writes to the runtime from the default executor, which must never be all taken.
_WORKER_THREADS = 256

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process id: a fork has no loop running.


def engine_loop() -> asyncio.AbstractEventLoop:
    """The loop on which all sessions run. It starts at first use and ends with the process."""
    with _lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(_WORKER_THREADS))
            loop.set_exception_handler(_report)
            threading.Thread(target=loop.run_forever, name="aitest-engine", daemon=True).start()
        return loop


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # The SDK sets the answer of a call that we have meanwhile given up on.
    if not isinstance(context.get("exception"), asyncio.InvalidStateError):
        loop.default_exception_handler(context)


def has_engine_loop() -> bool:
    return os.getpid() in _loops


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Start `work` on the engine's loop, from any thread."""
    return asyncio.run_coroutine_threadsafe(work, engine_loop())


async def in_daemon_thread(function: Callable[[], T]) -> T:
    """Run code that may never return. Unlike an executor's thread, this one cannot block exit."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="aitest-callback", daemon=True).start()
    return await asyncio.wrap_future(outcome)


@contextlib.contextmanager
def errors_reported(callback: str) -> Iterator[None]:
    """For a callback that only watches: its failure is logged, and costs no result."""
    try:
        yield
    except Exception as error:
        context = {"message": f"{callback} raised", "exception": error}
        asyncio.get_running_loop().call_exception_handler(context)


class CallbackError(Exception):
    """The user's code raised. The message is that exception's type and text."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}: {error}")


class Caller:
    """The loop and context of whoever asked for a run. Their callbacks run there."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call an async function on the caller's loop, or a plain one in a thread."""
        if inspect.iscoroutinefunction(function):
            return await self.on_loop(lambda: function(*args, **kwargs))

        def guarded() -> Any:
            try:
                return self._context.copy().run(function, *args, **kwargs)
            except BaseException as error:  # sys.exit and pytest.fail are no Exception.
                raise CallbackError(error) from error

        value = await in_daemon_thread(guarded)
        return await self.on_loop(lambda: value) if inspect.isawaitable(value) else value

    async def on_loop(self, function: Callable[[], Any]) -> Any:
        """Call `function` on the caller's loop, and await there what it returns."""

        async def guarded() -> Any:
            try:
                value = function()
                return await value if inspect.isawaitable(value) else value
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as error:
                # Awaiting a task that was cancelled raises CancelledError too.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise CallbackError(error) from error

        started = self._context.copy().run(asyncio.run_coroutine_threadsafe, guarded(), self._loop)
        return await asyncio.wrap_future(started)

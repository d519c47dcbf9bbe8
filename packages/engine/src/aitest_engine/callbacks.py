"""Calling the user's code from the engine's loop, so that nothing in it can harm that loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, TypeVarTuple

import anyio.to_thread

from aitest_evidence import EvalResult, printable, redacted

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run blocking code. A cancellation does not wait for it, and neither does Python's exit."""
    return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)


class CallbackError(Exception):
    """The user's code raised. The message is that exception's type and text."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}: {error}")


@contextmanager
def as_callback_error(*passing: type[BaseException]) -> Iterator[None]:
    """`sys.exit()` and `pytest.fail()` raise no `Exception`, and would end a task or its loop."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, (GeneratorExit, *passing)):
            raise
        # Awaiting another task that was cancelled raises CancelledError too.
        if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
            raise
        raise CallbackError(error) from error


def _is_being_cancelled() -> bool:
    try:
        task = asyncio.current_task()
    except RuntimeError:  # This is a thread without a loop.
        return False
    return bool(task and task.cancelling())


async def awaited(value: Any) -> Any:
    """What a function returned, whether it was plain or async."""
    return await value if inspect.isawaitable(value) else value


def as_text(answer: object) -> str:
    """What a function returned, if it had to be text."""
    if not isinstance(answer, str):
        raise CallbackError(TypeError(f"it returned {type(answer).__name__}, not text"))
    return answer


async def notify(
    name: str,
    watcher: Callable[[EvalResult], object],
    result: EvalResult,
    *passing: type[BaseException],
) -> None:
    """Show a result to a function that only watches. Its failure is logged, and costs nothing."""
    try:
        with as_callback_error(*passing):
            await awaited(watcher(result))
    except CallbackError as error:
        trace = "".join(traceback.format_exception(error.__cause__))
        log_failure(f"{name} raised\n{trace.rstrip()}", result)


def log_failure(message: str, result: EvalResult) -> None:
    """The loop's handler gets only text, since an exception's secrets could not be redacted."""
    safe = printable(redacted(message, like=result))
    asyncio.get_running_loop().call_exception_handler({"message": safe})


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
            with as_callback_error():
                return self._context.copy().run(function, *args, **kwargs)

        value = await in_thread(guarded)
        return await self.on_loop(lambda: value) if inspect.isawaitable(value) else value

    async def on_loop(self, function: Callable[[], Any]) -> Any:
        """Call `function` on the caller's loop, and await there what it returns."""

        async def guarded() -> Any:
            with as_callback_error(KeyboardInterrupt):  # There, it is the user's Ctrl-C.
                return await awaited(function())

        started = self._context.copy().run(asyncio.run_coroutine_threadsafe, guarded(), self._loop)
        return await asyncio.wrap_future(started)

"""Turning a cancelled job into an orderly stop, and seeing that stop through."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

# Ctrl-C, a cancelled job, and a closed terminal where there is such a signal; with their defaults.
_STOPPING: dict[int, Callable[[int, FrameType | None], object] | signal.Handlers] = {
    signal.SIGINT: signal.default_int_handler,
    **{getattr(signal, n): signal.SIG_DFL for n in ("SIGTERM", "SIGHUP") if hasattr(signal, n)},
}
# `timeout` and `uv run` deliver one cancellation twice, and the second must not undo the first.
_ECHO_S = 2


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """Make each request to stop one KeyboardInterrupt, unless the user handles that signal."""
    owner, quiet_until = os.getpid(), 0.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal quiet_until
        if os.getpid() != owner:  # A child that a test forked dies as it would have without us.
            signal.signal(number, _STOPPING[number])
            signal.raise_signal(number)
        elif time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _ECHO_S
            raise KeyboardInterrupt(signal.Signals(number).name)

    numbers = list(_STOPPING) if _on_main_thread() else []
    for number in numbers:
        if signal.getsignal(number) is _STOPPING[number]:
            signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, _STOPPING[number])


@contextmanager
def undisturbed() -> Iterator[None]:
    """Drop further requests to stop, for the moment that it takes to save what was paid for."""
    numbers = list(_STOPPING) if _on_main_thread() else []
    # Not SIG_IGN, which a child process would inherit.
    before = {
        number: signal.signal(number, lambda *_: None)
        for number in numbers
        if callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

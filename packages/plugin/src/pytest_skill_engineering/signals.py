"""Turning a cancelled job into an orderly stop, and seeing that stop through."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import pytest

# A cancelled job, and a closed terminal where there is such a signal.
_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# `timeout` and `uv run` deliver one cancellation twice, and the second must not undo the first.
_ECHO_S = 2


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def interrupt_on_termination(config: pytest.Config) -> None:
    """Make SIGTERM act as Ctrl-C until pytest ends, unless the user has a handler for it."""
    owner, quiet_until = os.getpid(), 0.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal quiet_until
        if os.getpid() != owner:  # A child that a test forked dies as it would have without us.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _ECHO_S
            raise KeyboardInterrupt(signal.Signals(number).name)

    def restore() -> None:
        for number in _ENDING:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, signal.SIG_DFL)

    if _on_main_thread():
        for number in _ENDING:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, interrupt)
        config.add_cleanup(restore)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Drop further requests to stop, for the moment that it takes to save what was paid for."""
    numbers = [signal.SIGINT, *_ENDING] if _on_main_thread() else []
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

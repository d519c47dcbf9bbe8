"""Saving the evidence before pytest-timeout's `thread` method ends the process without cleanup.

That method is the default on Windows. The `signal` method raises in the test, and needs no help.
"""

from __future__ import annotations

import threading
from typing import Any

import pytest
import pytest_timeout  # type: ignore[import-untyped]

from pytest_skill_engineering.link import LINK, SuddenExit


class ThreadTimeouts:
    def __init__(self) -> None:
        self._timer: threading.Timer | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        if settings.method != "thread":
            return None
        self._timer = threading.Timer(settings.timeout, _expire, (item, settings))
        self._timer.start()
        return True

    @pytest.hookimpl(optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        self.pytest_timeout_cancel_timer()


def _expire(item: pytest.Item, settings: Any) -> None:
    if not settings.disable_debugger_detection and pytest_timeout.is_debugging():
        return
    link = item.config.stash[LINK]
    reason = f"pytest-timeout ended the process after {settings.timeout:g} s"
    try:
        link.halt(reason)
        link.post(SuddenExit(reason))
    finally:
        pytest_timeout.timeout_timer(item, settings)

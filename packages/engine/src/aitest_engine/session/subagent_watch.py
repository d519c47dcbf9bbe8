"""Brings the model events of a session's subagents into the log of the message in flight."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio

from aitest_engine.callbacks import in_thread
from aitest_engine.capture.subagent_log import SubagentLog
from aitest_engine.session.message import Message


class SubagentWatch:
    """It begins with the first subagent, so that a run without any does not pay for the files."""

    def __init__(self, folder: Path, log_to: Callable[[Path], Awaitable[None]]) -> None:
        self._log, self._log_to = SubagentLog(folder), log_to
        self._has_begun = False
        self._reading = anyio.Lock()

    async def begin(self, message: Message) -> None:
        if not self._has_begun:
            self._has_begun = True
            with message.capturing("What subagents were sent"):
                await self._log_to(self._log.folder)

    async def catch_up(self, message: Message) -> None:
        if self._has_begun:
            with message.capturing("What subagents were sent"):
                async with self._reading:
                    for event in await in_thread(self._log.new_events):
                        message.receive(event)

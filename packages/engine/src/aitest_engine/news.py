"""Lets tasks on the engine's loop wait until something may have changed."""

from __future__ import annotations

import anyio


class News:
    def __init__(self) -> None:
        self._next: anyio.Event | None = None

    def announce(self) -> None:
        if self._next:
            self._next.set()
            self._next = None

    async def wait(self) -> None:
        self._next = self._next or anyio.Event()
        await self._next.wait()

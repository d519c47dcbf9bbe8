"""Keeps runtimes warm between runs: one for each setting that belongs to a whole client."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.abc import TaskGroup

from aitest_engine.guards.processes import end_processes
from aitest_engine.runtime.process import Runtime, Settings

_MOST_IDLE = 4


class RuntimePool:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._warm: dict[Settings, Runtime] = {}  # The one used longest ago comes first.
        self._sessions: dict[Runtime, set[str]] = {}
        self.version: str | None = None
        """That of the runtime that was started last."""

    @asynccontextmanager
    async def lease(self, settings: Settings, session_id: str) -> AsyncIterator[Runtime]:
        """A runtime for one session. It may still be starting."""
        runtime = self._warm.pop(settings, None)
        if runtime is None or not runtime.is_usable:
            runtime = Runtime(settings)
            self._sessions[runtime] = set()
            self._tasks.start_soon(self._start, runtime)
        self._warm[settings] = runtime
        self._sessions[runtime].add(session_id)
        try:
            yield runtime
        finally:
            self._sessions[runtime].discard(session_id)
            if not runtime.is_usable:
                self.retire(runtime)
            await self._end_the_unwanted()

    async def _start(self, runtime: Runtime) -> None:
        await runtime.start()
        self.version = runtime.version or self.version

    def retire(self, runtime: Runtime) -> None:
        """Give it no further session. It ends when its last one does."""
        if self._warm.get(runtime.settings) is runtime:
            del self._warm[runtime.settings]

    async def _end_the_unwanted(self) -> None:
        idle = [runtime for runtime in self._warm.values() if not self._sessions[runtime]]
        for runtime in idle[:-_MOST_IDLE]:
            self.retire(runtime)
        for runtime, sessions in list(self._sessions.items()):
            if not sessions and self._warm.get(runtime.settings) is not runtime:
                await runtime.end()
                self._sessions.pop(runtime, None)

    def kill_all(self) -> None:
        """For the exit of the process, when the loop can no longer be relied on."""
        for runtime, sessions in list(self._sessions.items()):
            runtime.kill()
            if sessions:
                end_processes(set(sessions))

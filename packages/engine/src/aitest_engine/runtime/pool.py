"""Keeps runtimes warm between runs: one for each setting that belongs to a whole client."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from aitest_engine.callbacks import in_thread
from aitest_engine.guards.processes import end_processes
from aitest_engine.runtime.process import Runtime, Settings

_MOST_IDLE = 4


class RuntimePool:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._warm: dict[Settings, Runtime] = {}  # The one used longest ago comes first.
        self._sessions: dict[Runtime, set[str]] = {}
        self._may_have_orphans: set[Runtime] = set()
        self._ending_orphans = anyio.Lock(fast_acquire=True)
        self.version: str | None = None
        """That of the runtime that was started last."""

    @asynccontextmanager
    async def lease(
        self,
        settings: Settings,
        session_id: str,
        *,
        starts_processes: bool,
        on_survivors: Callable[[list[str]], None],
    ) -> AsyncIterator[Runtime]:
        """A runtime for one session. It may still be starting.

        `on_survivors` gets the processes that should have ended with this lease, and would not.
        """
        async with self._ending_orphans:  # Or this session's servers could be taken for some.
            runtime = self._take(settings, session_id)
        if starts_processes:
            self._may_have_orphans.add(runtime)
        try:
            yield runtime
        finally:
            self._sessions[runtime].discard(session_id)
            if not runtime.is_usable:
                self.retire(runtime)
            try:
                on_survivors(await self._end_orphans(runtime))
            finally:
                on_survivors(await self._end_the_unwanted())

    def _take(self, settings: Settings, session_id: str) -> Runtime:
        runtime = self._warm.pop(settings, None)
        if runtime is None or not runtime.is_usable:
            runtime = Runtime(settings)
            self._sessions[runtime] = set()
            self._tasks.start_soon(self._start, runtime)
        self._warm[settings] = runtime
        self._sessions[runtime].add(session_id)
        return runtime

    async def _end_orphans(self, runtime: Runtime) -> list[str]:
        """Nothing tells whose they are, so they wait for the last of the runtime's sessions."""
        async with self._ending_orphans:
            if runtime in self._may_have_orphans and not self._sessions.get(runtime):
                self._may_have_orphans.discard(runtime)
                return await in_thread(runtime.end_orphans)
        return []

    async def _start(self, runtime: Runtime) -> None:
        await runtime.start()
        self.version = runtime.version or self.version

    def retire(self, runtime: Runtime) -> None:
        """Give it no further session. It ends when its last one does."""
        if self._warm.get(runtime.settings) is runtime:
            del self._warm[runtime.settings]

    async def _end_the_unwanted(self) -> list[str]:
        survivors = []
        idle = [runtime for runtime in self._warm.values() if not self._sessions[runtime]]
        for runtime in idle[:-_MOST_IDLE]:
            self.retire(runtime)
        for runtime, sessions in list(self._sessions.items()):
            if not sessions and self._warm.get(runtime.settings) is not runtime:
                survivors += await runtime.end()
                self._sessions.pop(runtime, None)
        return survivors

    def kill_all(self) -> None:
        """For the exit of the process, when the loop can no longer be relied on."""
        for runtime, sessions in list(self._sessions.items()):
            runtime.kill()
            if sessions:
                end_processes(set(sessions))

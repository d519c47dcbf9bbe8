"""Keeps runtimes warm between runs: one for each setting that belongs to a whole client."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import importlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import psutil

from aitest_engine.errors import RunStopped
from aitest_engine.guards.environment import TEMPORARY_FOLDER_VARIABLES
from aitest_engine.guards.processes import end_processes
from aitest_engine.runtime.locate import locate_runtime
from aitest_engine.workspace import new_folder, remove_tree

if TYPE_CHECKING:
    from aitest_engine.runtime.client import Client

_MOST_IDLE = 4
_START_TIMEOUT_S = 30


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is fixed when a runtime starts."""

    mode: Literal["copilot-cli", "empty"] = "copilot-cli"
    intercept: bool = False
    """Whether model requests pass through us, which costs time that ordinary runs are spared."""
    signed_in: bool = False
    """Whether it uses the user's stored login, and so their Copilot home folder."""
    environment: frozenset[tuple[str, str]]


class Runtime:
    """One runtime process, and the sessions that use it. It lives on the engine's loop."""

    client: Client

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.sessions: set[str] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = new_folder("runtime-")
        self.temporary = self._folder / "tmp"
        self.booting = asyncio.create_task(self._boot())
        self._connecting: asyncio.Task[None] | None = None

    async def _boot(self) -> None:
        """What no run's time limit should pay for: the download, and the import of the SDK."""
        program = await asyncio.to_thread(locate_runtime)
        try:
            self._process = self._spawn(program)
        except OSError as error:
            message = f"The Copilot runtime {program} could not be started: {error}"
            raise RunStopped("startup_error", message) from error
        await asyncio.to_thread(importlib.import_module, "aitest_engine.runtime.client")

    def _spawn(self, program: Path) -> subprocess.Popen[bytes]:
        self.temporary.mkdir()
        # The sandbox lets a shell write in the runtime's temporary folder, so that is private too.
        environment = dict(self.settings.environment)
        environment |= dict.fromkeys(TEMPORARY_FOLDER_VARIABLES, str(self.temporary))
        environment["COPILOT_MCP_TOOL_CACHE"] = "false"  # It would outlast the run.
        command = ["node", str(program)] if program.suffix == ".js" else [str(program)]
        command += ["--headless", "--stdio", "--no-auto-update", "--log-level", "none"]
        if not self.settings.signed_in:
            command.append("--no-auto-login")
            environment |= {"COPILOT_HOME": str(self._folder), "COPILOT_DISABLE_KEYTAR": "1"}
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self._folder,
            env=environment,
            # Out of reach of the terminal's Ctrl-C, so that it can still report the run in flight.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    async def connect(self) -> Client:
        await asyncio.shield(self.booting)
        self._connecting = self._connecting or asyncio.create_task(self._handshake())
        await asyncio.shield(self._connecting)
        return self.client

    async def _handshake(self) -> None:
        from aitest_engine.runtime.client import Client

        assert self._process is not None
        settings = self.settings
        self.client = Client(
            self._process, str(self._folder), settings.mode, intercept=settings.intercept
        )
        try:
            async with asyncio.timeout(_START_TIMEOUT_S):
                await self.client.start()
                _versions[:] = [(await self.client.call("status.get"))["version"]]
        except Exception as error:
            cause = str(error) or f"it did not answer in {_START_TIMEOUT_S} s"
            raise RunStopped(
                "startup_error", f"The Copilot runtime did not start: {cause}"
            ) from error

    @property
    def usable(self) -> bool:
        steps = filter(None, (self.booting, self._connecting))
        failed = any(step.done() and (step.cancelled() or step.exception()) for step in steps)
        return not failed and (self._process is None or self._process.poll() is None)

    def retire(self) -> None:
        """Give it no further session. It ends when its last one does."""
        if _warm.get(self.settings) is self:
            del _warm[self.settings]

    async def release(self, session_id: str) -> None:
        self.sessions.discard(session_id)
        if not self.usable:
            self.retire()
        for idle in [runtime for runtime in _warm.values() if not runtime.sessions][:-_MOST_IDLE]:
            idle.retire()
        for ended in [r for r in _running if not r.sessions and _warm.get(r.settings) is not r]:
            ended.booting.cancel()
            await asyncio.to_thread(ended.kill)
            _running.discard(ended)

    def kill(self) -> None:
        """End the process and all below it. It has nothing to save, and may be frozen."""
        if process := self._process:
            children = []
            if process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            for child in children:
                with contextlib.suppress(psutil.Error):
                    child.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(OSError):
                    pipe.close()
        with contextlib.suppress(OSError):
            remove_tree(self._folder)


_warm: dict[Settings, Runtime] = {}  # The one used longest ago comes first.
_running: set[Runtime] = set()
_versions: list[str] = []


def acquire(settings: Settings, session_id: str) -> Runtime:
    """A runtime for one session, which must `release` it."""
    runtime = _warm.pop(settings, None)
    if runtime is None or not runtime.usable:
        runtime = Runtime(settings)
        _running.add(runtime)
    _warm[settings] = runtime
    runtime.sessions.add(session_id)
    return runtime


def runtime_version() -> str | None:
    """The version of the runtime that this process last started; None if it started none."""
    return next(iter(_versions), None)


@atexit.register
def _end_all() -> None:
    for runtime in list(_running):
        runtime.kill()
        if runtime.sessions:
            end_processes(runtime.sessions)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_warm.clear)
    os.register_at_fork(after_in_child=_running.clear)

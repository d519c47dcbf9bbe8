"""One runtime process, and the SDK's client for it."""

from __future__ import annotations

import contextlib
import importlib
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import anyio
import psutil

from aitest_engine.callbacks import in_thread
from aitest_engine.errors import RunStopped
from aitest_engine.folders import new_short_folder, remove_tree
from aitest_engine.guards.environment import TEMPORARY_FOLDER_VARIABLES
from aitest_engine.guards.processes import end_orphans, mark_runtime
from aitest_engine.guards.sandbox import unreported_problem
from aitest_engine.runtime.locate import locate_runtime, search_tools

if TYPE_CHECKING:
    from aitest_engine.runtime.client import Client

_START_TIMEOUT_S = 30


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is fixed when a runtime starts."""

    mode: Literal["copilot-cli", "empty"]
    intercept: bool
    """Whether model requests pass through us, which costs time that ordinary runs are spared."""
    signed_in: bool
    """Whether it uses the user's stored login, and so their Copilot home folder."""
    environment: frozenset[tuple[str, str]]


class Runtime:
    """It lives on the engine's loop. Sessions wait for `start`, which runs in a task of its own."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.version: str | None = None
        self.search_tools: list[Path] = []
        self._folder = new_short_folder("runtime-")
        self.temporary = self._folder / "tmp"
        self._process: subprocess.Popen[bytes] | None = None
        self._client: Client | None = None
        self._failure: RunStopped | None = None
        self._sandbox_works = False
        self._starting = anyio.CancelScope()
        self._loaded, self._started = anyio.Event(), anyio.Event()

    async def start(self) -> None:
        try:
            with self._starting:
                await self._load()
                self._loaded.set()
                await self._shake_hands()
        except RunStopped as stopped:
            self._failure = stopped
        except Exception as error:
            cause = str(error) or f"it did not answer in {_START_TIMEOUT_S} s"
            message = f"The Copilot runtime did not start: {cause}"
            self._failure = RunStopped("startup_error", message)
        self._loaded.set()
        self._started.set()

    async def _load(self) -> None:
        program = await in_thread(locate_runtime)
        self.search_tools = search_tools(program)
        try:
            self._process = self._spawn(program)
        except OSError as error:
            message = f"The Copilot runtime {program} could not be started: {error}"
            raise RunStopped("startup_error", message) from error
        mark_runtime(self._process.pid, str(self._folder))
        await in_thread(importlib.import_module, "aitest_engine.runtime.client")

    def _spawn(self, program: Path) -> subprocess.Popen[bytes]:
        self.temporary.mkdir()
        # The sandbox lets a shell write in the runtime's temporary folder, so that is private too.
        environment = dict(self.settings.environment)
        environment |= dict.fromkeys(TEMPORARY_FOLDER_VARIABLES, str(self.temporary))
        environment["COPILOT_MCP_TOOL_CACHE"] = "false"  # It would outlast the run.
        # It would run the user's profile, and give each shell what that sets, secrets included.
        environment["COPILOT_DISABLE_LOGIN_SHELL_ENV"] = "1"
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

    async def _shake_hands(self) -> None:
        from aitest_engine.runtime.client import Client

        assert self._process is not None
        settings = self.settings
        client = Client(
            self._process, str(self._folder), settings.mode, intercept=settings.intercept
        )
        with anyio.fail_after(_START_TIMEOUT_S):
            await client.start()
            self.version = (await client.get_status()).version
        self._client = client

    async def loaded(self) -> None:
        """Wait for what no run's time limit should pay for: the download, and the SDK's import."""
        await self._loaded.wait()

    async def client(self) -> Client:
        await self._started.wait()
        if self._client is None:
            raise self._failure or RunStopped("startup_error", "The Copilot runtime was ended.")
        return self._client

    async def sandbox_problem(self) -> str | None:
        """What the sandbox lacks on this machine, with the remedy."""
        if self._sandbox_works:
            return None
        problem = await (await self.client()).sandbox_problem() or unreported_problem()
        self._sandbox_works = problem is None
        return problem

    def end_orphans(self) -> list[str]:
        """Kill the daemons that servers and hooks have left. Only while it has no session."""
        return end_orphans(str(self._folder), self._process.pid) if self._process else []

    @property
    def is_usable(self) -> bool:
        if self._failure or (self._client and self._client.is_lost):
            return False
        return self._process is None or self._process.poll() is None

    async def end(self) -> list[str]:
        self._starting.cancel()
        await self._started.wait()
        return await in_thread(self.kill)

    def kill(self) -> list[str]:
        """End the process and all below it. It has nothing to save, and may be frozen.

        Returns the processes that would not end.
        """
        survivors = []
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
            survivors = self.end_orphans()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(OSError):
                    pipe.close()
        with contextlib.suppress(OSError):
            remove_tree(self._folder)
        return survivors

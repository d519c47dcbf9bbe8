"""Keeps one session's shell and file tools inside its boundary, by the best means that there is."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aitest_engine.config.fields import AgentConfig
from aitest_engine.config.prompt import Prompt
from aitest_engine.errors import RunStopped
from aitest_engine.folders import real
from aitest_engine.guards import landlock, permissions
from aitest_engine.guards.caches import tool_variables
from aitest_engine.guards.credential_stores import credential_stores
from aitest_engine.guards.environment import POWERSHELL_FLAGS, shell_script_entry
from aitest_engine.guards.paths import Boundary, sparing
from aitest_engine.guards.processes import marking_command
from aitest_engine.guards.sandbox import developer_tools, sandbox_settings, with_link_targets
from aitest_engine.guards.shell_requests import ShellRequest
from aitest_engine.runtime.process import Runtime
from aitest_engine.session.setup import Setup
from aitest_evidence import Confinement

if TYPE_CHECKING:
    from aitest_engine.runtime.sdk_session import SdkSession


async def _choose_confinement(agent: AgentConfig, runtime: Runtime) -> Confinement:
    if agent.sandbox:
        if problem := await runtime.sandbox_problem():
            raise RunStopped("startup_error", f"sandbox=True cannot be honoured. {problem}")
        return "sandbox"
    if any(path == path.parent for path in map(real, agent.writable_paths)):
        return "none"
    if landlock.abi() >= landlock.FULL_ABI:
        return "landlock"
    if await runtime.sandbox_problem() is None:
        return "sandbox"
    return "landlock" if landlock.abi() else "read_only"


class Confiner:
    """Most runs call no shell, so what only a command needs is left until there is one."""

    confinement: Confinement

    def __init__(self, setup: Setup) -> None:
        self._setup, self._agent = setup, setup.agent
        self._rules_file, self._caches = setup.scratch / "rules", setup.scratch / "cache"
        self._script = shell_script_entry(setup.scratch)
        self._attached: set[Path] = set()
        self._search_tools: list[Path] = []
        self._boundary: Boundary | None = None
        self._rules: landlock.Rules | None = None
        self._is_prepared = False

    async def shell_options(self, runtime: Runtime) -> dict[str, Any]:
        """They cannot wait for the first command: a subagent keeps those with which it started."""
        self.confinement = await _choose_confinement(self._agent, runtime)
        self._search_tools = runtime.search_tools
        options: dict[str, Any] = {"initScripts": [self._script]}
        if self.confinement == "landlock":
            options["processFlags"] = landlock.bash_flags(self._rules_file)
        elif self._script["shell"] == "powershell":
            options["processFlags"] = POWERSHELL_FLAGS
        return options

    async def prepare(self, prompt: Prompt, sdk: SdkSession) -> Confinement:
        """Before each message, since what is attached to it must be readable."""
        attached = {Path(each["path"]) for each in prompt.attachments if "path" in each}
        if not (self._is_prepared and attached <= self._attached):
            self._attached |= attached
            self._boundary = self._rules = None
            if self.confinement in ("landlock", "sandbox"):
                _refuse_missing(self._agent)
            if self.confinement == "sandbox":
                await sdk.set_sandbox(self._sandbox())
            self._is_prepared = True
        return self.confinement

    def _sandbox(self) -> dict[str, Any]:
        setup, readable = self._setup, list[Path]()
        self._caches.mkdir(exist_ok=True)
        if self._agent.sandbox:
            given = map(Path, (*self._agent.skill_directories, *self._agent.plugin_directories))
            readable += with_link_targets({*given, *setup.skill_and_plugin_folders})
            readable += (*developer_tools(setup.environment.of_agent), *self._search_tools)
            readable += (setup.scratch, *self._attached, *map(real, self._attached))
        return sandbox_settings(self.boundary, readable, strict=self._agent.sandbox)

    @cached_property
    def writable(self) -> set[Path]:
        setup = self._setup
        # The system prompt offers the model its session's folder, for notes and plans.
        own = (setup.temporary, self._caches, setup.scratch / "config/session-state")
        return {setup.workspace, *own, *map(real, self._agent.writable_paths)}

    @property
    def boundary(self) -> Boundary:
        if self._boundary is None:
            setup, hidden = self._setup, set(self._setup.evals)
            if not any(path == path.parent for path in self.writable):
                hidden |= credential_stores(setup.environment.parent, self._agent.env)
            under_test = setup.skill_and_plugin_folders
            given = {*self.writable, *under_test, *map(real, self._attached), real(sys.prefix)}
            self._boundary = Boundary(
                workspace=setup.workspace,
                writable=self.writable,
                under_test=under_test,
                hidden=sparing(hidden, given),
            )
        return self._boundary

    def objection(self, request: Mapping[str, Any]) -> str | None:
        """Why the guards deny a request for permission, whatever the user's handler would say."""
        if request.get("requestSandboxBypass") or request.get("requestSandboxPermissive"):
            return "nothing may run outside the sandbox."
        match request["kind"]:
            case "memory":
                return "nothing may be remembered beyond this session."
            case "read":
                return permissions.objection_to_reading(request["path"], self.boundary)
            case "write":
                return permissions.objection_to_writing(request, self.boundary)
            case "shell":
                command = ShellRequest(request, self.boundary, self._setup.environment.of_agent)
                return permissions.objection_to_command(command, self.boundary, self.confinement)
        return None

    def confine_next_command(self) -> None:
        """Each time: these files may lie in a writable folder, and have been removed since."""
        _put(Path(self._script["path"]), self._script_text)
        if self.confinement == "landlock":
            self._rules = self._rules or landlock.Rules(self.boundary)
            _put(self._rules_file, self._rules.now())

    @cached_property
    def _script_text(self) -> bytes:
        setup, for_tools, commands = self._setup, {}, []
        variables = setup.environment
        if self.confinement in ("landlock", "sandbox"):
            given = self._agent.env
            for_tools = tool_variables(self._caches, setup.temporary, variables.of_agent, given)
        if self._script["shell"] == "bash":
            commands.append(marking_command(setup.id, setup.scratch))
        if self.confinement == "landlock":
            landlock.make_room_for_dotnet(variables.of_agent.get("PATH"))
            commands.append(landlock.attribute_guard(self.boundary))
        return variables.shell_script(self._script["shell"], for_tools, commands)


def _refuse_missing(agent: AgentConfig) -> None:
    for path in agent.writable_paths:
        if not os.path.exists(path):
            raise RunStopped(
                "startup_error",
                f"writable_paths names {path}, which does not exist, so the shell could not be"
                " allowed to write it. Create it first, or name the folder that is to hold it.",
            )


def _put(path: Path, contents: bytes) -> None:
    """In one step, since a command that was approved earlier may be reading the file."""
    if not (os.access(path, os.R_OK) and path.read_bytes() == contents):
        draft = path.with_suffix(".new")
        draft.write_bytes(contents)
        draft.replace(path)

"""What a session is given before it starts: its folders, its variables and its SDK options."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from aitest_engine.config.custom_agents import session_agent
from aitest_engine.config.fields import AgentConfig
from aitest_engine.config.server_settings import call_timeout_ms, check_server
from aitest_engine.errors import RunStopped
from aitest_engine.guards.environment import ChildVariables
from aitest_engine.guards.identity import refuse_unasked_identity
from aitest_engine.loaders import Plugin, load_plugin
from aitest_engine.loaders.answer_files import evals_in, folders_under_test
from aitest_engine.loaders.variables import resolve_server
from aitest_engine.models.protocol import WAYS_TO_A_MODEL, Model
from aitest_engine.runtime.process import Settings
from aitest_engine.session.dropped_skills import plugin_faults
from aitest_engine.session.github_server import disabled_servers
from aitest_engine.session.repository import WITHOUT_FETCHING, Repository, with_fetching_as_usual
from aitest_engine.tools.base import LocalTool

# Nothing of the user's own Copilot set-up, and nothing of an earlier run, enters a session.
_HERMETIC = {
    "enable_config_discovery": False,
    "enable_file_hooks": False,
    "enable_session_store": False,
    "memory": {"enabled": False},
    "custom_agents_local_only": True,
    "refresh_custom_instructions": True,
    "embedding_cache_storage": "in-memory",
    "mcp_oauth_token_storage": "in-memory",
}
_LOG_OF_SERVERS = {"sources": {"mcp": {"level": "debug"}}}
_FOLDER_FIELDS = ("skill_directories", "plugin_directories", "instruction_directories")


class Setup:
    """Everything here is worked out without the runtime. A problem raises `RunStopped`."""

    def __init__(
        self,
        agent: AgentConfig,
        model: Model,
        *,
        tools: list[LocalTool],
        workspace: Path,
        scratch: Path,
        secrets: Collection[str],
    ) -> None:
        self.id = str(uuid.uuid4())
        self.agent, self.tools, self.workspace, self.scratch = agent, tools, workspace, scratch
        self.temporary = scratch / "tmp"
        self.large_outputs = self.temporary / "output"
        self.large_outputs.mkdir(parents=True)
        self.repository = Repository.around(workspace)
        self._for_git = with_fetching_as_usual() if self.repository else {}
        variables = {**self._for_git, **agent.env}
        self.environment = ChildVariables(variables, secrets, self.id, self.temporary)
        self.route = model.route(self.environment.token)
        refuse_unasked_identity(self.route.options)
        _check_folders(agent)
        try:
            self.plugins: list[Plugin] = [load_plugin(path) for path in agent.plugin_directories]
            # A session's server replaces a plugin's of that name, so its variables pass through us.
            from_plugins = {k: v for plugin in self.plugins for k, v in plugin.mcp_servers.items()}
            self.servers = self._servers({**from_plugins, **agent.mcp_servers})
            self.agents = [self._agent(session_agent(custom)) for custom in agent.custom_agents]
        except ValueError as error:
            raise RunStopped("startup_error", str(error)) from error
        for plugin in self.plugins:
            if faults := plugin.refusal or plugin_faults(plugin, agent.disabled_skills):
                raise RunStopped(
                    "startup_error",
                    f"The runtime would drop part of the plugin {plugin.path}. {faults}",
                )

    @property
    def has_servers(self) -> bool:
        return bool(self.servers) or any("mcp_servers" in agent for agent in self.agents)

    @property
    def starts_processes(self) -> bool:
        """Whether the session has processes before the model has called any tool."""
        return bool(self.servers or self.plugins or self.agent.extra_config) or any(
            "mcp_servers" in agent or "hooks" in agent for agent in self.agents
        )

    @cached_property
    def has_foreign_hooks(self) -> bool:
        """Whether a hook that we do not wrap can change a call's arguments."""
        return self._may_have_foreign_hook("pretooluse")

    @cached_property
    def has_foreign_hooks_after_calls(self) -> bool:
        return self._may_have_foreign_hook("posttooluse")

    def _may_have_foreign_hook(self, kind: str) -> bool:
        tables = [p.hooks for p in self.plugins] + [a.get("hooks") or {} for a in self.agents]
        switched_on = any(
            self.agent.extra_config.get(k) for k in ("hook_directories", "enable_file_hooks")
        )
        return switched_on or any(
            name.lower().startswith(kind) for table in tables for name in table
        )

    @cached_property
    def under_test(self) -> list[Path]:
        folders = (*self.agent.skill_directories, *self.agent.plugin_directories)
        return [Path(folder).resolve() for folder in folders]

    @cached_property
    def skill_and_plugin_folders(self) -> set[Path]:
        return folders_under_test(self.agent, self.plugins)

    @cached_property
    def evals(self) -> set[Path]:
        return evals_in(self.skill_and_plugin_folders)

    @cached_property
    def system_prompt_lists_evals(self) -> bool:
        """Whether it may: the runtime puts the active agent's `skills` there, with their files."""
        agents = (*self.agents, *(agent for plugin in self.plugins for agent in plugin.agents))
        active = (agent for agent in agents if agent["name"] == self.agent.active_agent)
        return any(agent.get("skills") for agent in active) and bool(self.evals)

    @property
    def changes_requests(self) -> bool:
        return self.agent.changes_requests or self.system_prompt_lists_evals

    def runtime_settings(self) -> Settings:
        provider = self.agent.provider if isinstance(self.agent.provider, Mapping) else {}
        # The runtime starts these by itself, with its own variables.
        with_secrets = "api_key_command" in provider or any(p.hooks for p in self.plugins)
        variables = self.environment.of_runtime(with_secrets=with_secrets)
        variables |= WITHOUT_FETCHING if self.repository else {}
        signed_in = self.route.hosted and not self.route.options.get("github_token")
        for name in self.environment.classic_tokens if signed_in else ():
            variables.pop(name, None)  # It would come before a stored login.
        return Settings(
            mode=self.agent.client_mode,
            intercept=self.route.in_process or self.changes_requests,
            signed_in=signed_in,
            environment=frozenset(variables.items()),
        )

    def options(self) -> dict[str, Any]:
        """The arguments of `create_session`, less its callbacks."""
        agent = self.agent
        instructions = {"mode": agent.system_message_mode, "content": agent.instructions}
        options = {
            **_HERMETIC,
            # The model gets the same without it, and the runtime is quicker.
            "enable_session_telemetry": False,
            # Or the system prompt would say that the repository is none.
            "enable_host_git_operations": self.repository is not None,
            **self.route.options,
            "reasoning_effort": agent.reasoning_effort,
            "config_directory": str(self.scratch / "config"),
            "working_directory": str(self.workspace),
            "system_message": None if agent.instructions is None else instructions,
            "mcp_servers": self.servers,
            "diagnostics": _LOG_OF_SERVERS if self.has_servers else None,
            # Only with a handler, since a server may offer other tools to a client that has it.
            "request_elicitation": True if agent.on_elicitation else None,
            "tools": self.tools,
            "custom_agents": self.agents,
            "enable_skills": bool(self.under_test) or None,
            "disabled_skills": agent.disabled_skills,
            **{name: getattr(agent, name) or None for name in _FOLDER_FIELDS},
            "skip_custom_instructions": False if agent.instruction_directories else None,
            "available_tools": self._allowed_tools(),
            "excluded_tools": agent.excluded_tools,
            **{
                name: value
                for name, value in agent.extra_config.items()
                if name not in WAYS_TO_A_MODEL
            },
            "large_output": {
                **agent.extra_config.get("large_output", {}),
                "output_directory": str(self.large_outputs),
            },
        }
        if not self.route.in_process:
            options["disabled_mcp_servers"] = disabled_servers(agent, self.servers)
        if self.changes_requests:  # What goes over a WebSocket would pass us by.
            options["capi"] = {**options.get("capi", {}), "enable_web_socket_responses": False}
        return {name: value for name, value in options.items() if value is not None}

    def _allowed_tools(self) -> list[str] | None:
        if self.agent.allowed_tools is not None:
            return list(self.agent.allowed_tools)
        if self.agent.client_mode != "empty":
            return None
        needed = {
            "skill": self.under_test,
            "task": self.agents,
            "ask_user": self.agent.ask_user,
        }
        return ["custom:*", "mcp:*", *(tool for tool, reason in needed.items() if reason)]

    def _servers(self, servers: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        environment, resolved = self.environment, {}
        for name, given in servers.items():
            check_server(name, given)
            server, _ = resolve_server(
                name, given, {**environment.parent, **self.agent.env}, self.temporary
            )
            if "command" in server:
                # A server is the user's own program, and inherits what it would outside a test.
                inherited = {**environment.hidden, **environment.of_session, **self._for_git}
                server["env"] = {**inherited, **server["env"]}
            server.setdefault("timeout", call_timeout_ms(self.agent.timeout_s))
            resolved[name] = server
        return resolved

    def _agent(self, agent: dict[str, Any]) -> dict[str, Any]:
        servers = agent.get("mcp_servers")
        return {**agent, "mcp_servers": self._servers(servers)} if servers else agent


def _check_folders(agent: AgentConfig) -> None:
    """The runtime passes over a folder that is not there, and the run would test nothing."""
    for field in _FOLDER_FIELDS:
        for folder in getattr(agent, field):
            if not Path(folder).is_dir():
                message = f"{field} names {folder}, which is not a folder. Correct the path."
                raise RunStopped("startup_error", message)

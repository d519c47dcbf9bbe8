"""Checks, before a token is spent, that what is under test is really there, and lists it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Awaitable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import anyio

from aitest_engine.callbacks import in_thread
from aitest_engine.capture import events as ev
from aitest_engine.capture.server_log import ServerLog
from aitest_engine.config.server_settings import chosen_tools
from aitest_engine.errors import RunStopped
from aitest_engine.session.connection import Connection
from aitest_engine.session.dropped_skills import dropped_from_folders, dropped_from_plugin, refusal
from aitest_engine.session.github_server import GITHUB_SERVER, is_github_tool
from aitest_engine.session.name_clashes import name_clash
from aitest_engine.tools.cli import CLITool
from aitest_evidence import InstructionFile, McpServerStatus, SkillDiscovery, ToolInfo
from aitest_evidence.records.result import with_same_job
from aitest_evidence.records.tool_names import TOOL_SEARCH, joined_name
from aitest_evidence.text import did_you_mean

if TYPE_CHECKING:
    from aitest_engine.runtime.sdk_session import InstructionSource, SdkSession

_UNKNOWN_TOOL = re.compile(r'Unknown tool name in the tool (allow|excluded)list: "(.*)"')
_DISABLED_TOOLS = "Disabled tools: "


@dataclass
class Inventory:
    """What a session has. It is filled step by step, so a failed start still shows its part."""

    servers: list[McpServerStatus] | None = None
    server_log: ServerLog = field(default_factory=ServerLog)
    tried_servers: dict[tuple[str, str], McpServerStatus] = field(default_factory=dict)
    """Subagents' own servers, by the agent's name and their own."""
    skills: SkillDiscovery | None = None
    tools: list[ToolInfo] | None = None
    instruction_files: list[InstructionFile] = field(default_factory=list)
    instructions: list[InstructionSource] = field(default_factory=list)
    agents: list[dict[str, Any]] = field(default_factory=list)

    async def read_server_log(self, sdk: SdkSession) -> None:
        self.server_log.add(await sdk.server_log(self.server_log.cursor))

    def add_tools(self, listed: list[ToolInfo]) -> None:
        """Take in the list as it is after a prompt."""
        tools = {tool.name: tool for tool in (*(self.tools or ()), *listed)}
        if any(tool.deferred for tool in listed) and TOOL_SEARCH not in tools:
            # GPT's search is the provider's own tool, which the runtime offers but does not list.
            tools["tool_search"] = ToolInfo(
                name="tool_search",
                description="",
                input_schema=None,
                server_name=None,
                deferred=False,
            )
        self.tools = list(tools.values())


def _fail(message: str) -> NoReturn:
    raise RunStopped("startup_error", message)


def _unknown(option: str, name: str, kind: str, known: Iterable[str]) -> str:
    return f"{option} names {name!r}, but there is no such {kind}.{did_you_mean(name, known)}"


async def _tools_by_server(
    sdk: SdkSession, servers: Mapping[str, Any], statuses: Iterable[McpServerStatus]
) -> dict[str, list[str]]:
    """The tools that each server's settings let through. Each one that they name must exist."""
    tools = {}
    for name in (s.name for s in statuses if s.status == "connected" and s.name in servers):
        listed = await sdk.tools_of_server(name)
        named = {*(servers[name].get("tools") or ()), *(servers[name].get("excludeTools") or ())}
        for tool in sorted(named - listed - {"*"}):
            _fail(_unknown(f"The MCP server {name!r}", tool, "tool", listed))
        tools[name] = chosen_tools(servers[name], listed)
    return tools


async def _failure_of(check: Awaitable[None]) -> Exception | None:
    try:
        await check
    except Exception as error:
        return error
    return None


class Preflight:
    """Fills an inventory. `run` raises `RunStopped` for the first thing that is missing."""

    def __init__(self, connection: Connection, inventory: Inventory) -> None:
        self._connection, self._inventory = connection, inventory
        self._setup, self._agent = connection.setup, connection.setup.agent
        self._sdk, self._log = connection.sdk, connection.message.log
        self._subagents_tools: list[dict[str, list[str]]] = []

    async def run(self) -> None:
        self._check_programs()
        if self._setup.agents or self._setup.plugins or self._agent.active_agent:
            await self._check_agents()
        # Each runs to its end, so that the inventory is whole and the error always the same.
        checks = (self._check_servers_and_tools(), self._check_skills_and_instructions())
        for failure in await anyio.gather(*map(_failure_of, checks)):
            if failure:
                raise failure
        if self._agent.github_tools and self._setup.route.hosted:
            self._connection.hooks.check_at_the_first_prompt(self._check_github_server)

    async def _check_github_server(self) -> None:
        """The runtime connects it only as it takes a prompt, though before any model request."""
        inventory = self._inventory
        inventory.servers = [server.status for server in await self._sdk.servers()]
        own = [server for server in inventory.servers if server.name == GITHUB_SERVER]
        if not own or own[0].status != "connected":
            cause = (own[0].error or own[0].status) if own else "this login is not offered it"
            _fail(f"github_tools=True, but GitHub's MCP server did not connect: {cause}.")
        inventory.tools = await self._sdk.tools()
        self._check_tool_names(with_github=True)

    def _check_programs(self) -> None:
        search_path = self._setup.environment.of_agent.get("PATH")
        for tool in self._agent.tools:
            if isinstance(tool, CLITool) and not tool.program(search_path):
                program = tool.words()[0]
                if not (self._setup.workspace / program).is_file():
                    _fail(f"The CLITool {tool.name!r} runs {program}, which was not found.")

    async def _check_agents(self) -> None:
        setup, active = self._setup, self._agent.active_agent
        self._inventory.agents = await self._sdk.agents()
        for name in await self._sdk.built_in_agents():
            if name != active and any(custom["name"] == name for custom in setup.agents):
                _fail(f"Copilot's own agent {name!r} would run in place of yours. Rename yours.")
        loaded = {agent["name"] for agent in self._inventory.agents}
        expected = [*setup.agents, *(agent for plugin in setup.plugins for agent in plugin.agents)]
        for name in (agent["name"] for agent in expected if agent["name"] not in loaded):
            errors = [e for notice in self._log.payloads(ev.AgentsLoaded) for e in notice.errors]
            _fail(f"The runtime dropped the agent {name!r}. {' '.join(errors)}".strip())
        if active:
            if active not in loaded:
                _fail(_unknown("active_agent", active, "agent", loaded))
            await self._sdk.select_agent(active)
        for agent in setup.agents:
            # The runtime would start these only once the model has been paid to dispatch it.
            if (servers := agent.get("mcp_servers")) and agent["name"] != active:
                async with self._connection.trial_of(servers) as trial:
                    statuses = [s.status for s in await trial.servers() if s.status.name in servers]
                    self._refuse_failed(statuses)
                    self._subagents_tools.append(await _tools_by_server(trial, servers, statuses))
                    log = ServerLog()
                    log.add(await trial.server_log(None))
                    for status in log.described(statuses):
                        self._inventory.tried_servers[agent["name"], status.name] = status

    def _refuse_failed(self, servers: Iterable[McpServerStatus]) -> None:
        for server in servers:
            if server.status not in ("connected", "disabled"):
                cause = server.error or f"its status is {server.status}"
                hint = ""
                if re.search(r"No such file|not found|Cannot find", cause):
                    hint = f" It starts in {self._setup.workspace}, so give it absolute paths."
                _fail(f"The MCP server {server.name!r} did not start: {cause}.{hint}")

    async def _check_servers_and_tools(self) -> None:
        setup, inventory = self._setup, self._inventory
        listed = await self._sdk.servers() if setup.starts_processes or setup.route.hosted else []
        if GITHUB_SERVER not in setup.servers:  # Keeping it out makes the runtime list it.
            kept_out = (GITHUB_SERVER, "disabled")
            listed = [s for s in listed if (s.status.name, s.status.status) != kept_out]
        inventory.servers = [server.status for server in listed]
        self._refuse_failed(server.status for server in listed if not server.is_copilots_own)
        for name in setup.servers.keys() - {server.name for server in inventory.servers}:
            _fail(f"The runtime dropped the MCP server {name!r}. Check its name and its settings.")
        active = next((a for a in setup.agents if a["name"] == self._agent.active_agent), {})
        servers = {**setup.servers, **(active.get("mcp_servers") or {})}
        by_server = await _tools_by_server(self._sdk, servers, inventory.servers)
        if setup.has_servers:  # Now, since a long run can push their first words out of the log.
            await inventory.read_server_log(self._sdk)
        await self._sdk.initialize_tools()
        inventory.tools = await self._sdk.tools()
        self._check_clashes(by_server)
        self._check_tool_names()

    def _check_clashes(self, by_server: dict[str, list[str]]) -> None:
        own = [tool.name for tool in self._setup.tools]
        offered = {tool.name for tool in self._inventory.tools or ()}
        if clash := name_clash(by_server, own, offered):
            _fail(clash)
        for of_subagent in self._subagents_tools:
            theirs = {joined_name(s, tool) for s, tools in of_subagent.items() for tool in tools}
            if clash := name_clash(by_server | of_subagent, own, theirs):
                _fail(clash)

    def _check_tool_names(self, *, with_github: bool = False) -> None:
        notices = [notice.message for notice in self._log.payloads(ev.ConfigurationNotice)]
        offered = {tool.name for tool in self._inventory.tools or ()}
        known = set(offered)
        for notice in notices:
            if notice.startswith(_DISABLED_TOOLS):
                known.update(notice.removeprefix(_DISABLED_TOOLS).split(", "))
        # The tools of a subagent's own servers exist only once it runs.
        agents = self._inventory.agents
        later = tuple(joined_name(name, "") for a in agents for name in a.get("mcpServers") or ())
        for fault in self._agent.faults:
            if offered.isdisjoint(with_same_job(fault.tool)) and not fault.tool.startswith(later):
                _fail(_unknown("A Fault", fault.tool, "tool", offered))
        for unknown in filter(None, map(_UNKNOWN_TOOL.match, notices)):
            option = "allowed_tools" if unknown[1] == "allow" else "excluded_tools"
            name = unknown[2].split(":", 1)[-1]
            is_the_users = unknown[2] in (getattr(self._agent, option) or ())
            if is_github_tool(name) and not self._agent.github_tools:
                hint = " For GitHub's own tools, set github_tools=True."
            elif is_github_tool(name) and (name in known or not with_github):
                continue
            else:
                hint = ""
            if is_the_users and name != "*" and not name.startswith(later):
                _fail(_unknown(option, name, "tool", known) + hint)

    async def _check_skills_and_instructions(self) -> None:
        await self._check_skills()
        await self._list_instructions()  # Not while skills reload: the runtime refuses that.

    async def _list_instructions(self) -> None:
        agent, inventory = self._agent, self._inventory
        options = self._setup.options()
        skipped = options.get("skip_custom_instructions", agent.client_mode == "empty")
        # The runtime lists these files even where it will send none of them.
        are_sent = not skipped and agent.system_message_mode == "append"
        if (repository := self._setup.repository) and repository.root != repository.workspace:
            given = [*self._setup.under_test, *map(Path, agent.instruction_directories)]
            kept = await repository.keep_out_instructions(self._sdk, given)
            inventory.instructions = kept if are_sent else []
        elif are_sent:
            inventory.instructions = await self._sdk.instructions()
        files = inventory.instruction_files = [
            InstructionFile(
                path=each.path, sha256=hashlib.sha256(each.content.encode()).hexdigest()
            )
            for each in inventory.instructions
            if each.is_a_file
        ]
        paths = [(self._setup.workspace / file.path).resolve() for file in files]
        for folder in map(Path, agent.instruction_directories):
            if not any(path.is_relative_to(folder.resolve()) for path in paths):
                _fail(
                    f"instruction_directories names {folder}, but no file from it would be sent."
                    " The runtime takes *.instructions.md from there, unless system_message_mode is"
                    " 'replace'. For an AGENTS.md, use workspace_template or from_copilot_config."
                )

    async def _check_skills(self) -> None:
        setup, agent = self._setup, self._agent
        names_skills = agent.disabled_skills or any("skills" in each for each in setup.agents)
        if not (setup.under_test or names_skills or agent.extra_config):
            self._inventory.skills = SkillDiscovery(
                skills=[], warnings=[], errors=[], complete=True
            )
            return
        found = self._inventory.skills = await self._sdk.skills()
        names = {skill.name for skill in found.skills}
        dropped = await in_thread(dropped_from_folders, agent.skill_directories, found)
        found.warnings += [skill.problem for skill in dropped]
        found.warnings += [line for plugin in setup.plugins for line in plugin.ignored]
        dropped += [skill for plugin in setup.plugins for skill in dropped_from_plugin(plugin)]
        known = names.union(*(skill.names for skill in dropped))
        for name in set(agent.disabled_skills) - known:
            _fail(_unknown("disabled_skills", name, "skill", known))
        if unexcused := [skill for skill in dropped if not skill.is_among(agent.disabled_skills)]:
            _fail(refusal(unexcused, names))
        for custom in setup.agents:
            for name in set(custom.get("skills", ())) - names:
                _fail(_unknown(f"The agent {custom['name']!r}", name, "skill", names))
        for plugin in setup.plugins:
            for name in {skill.name for skill in plugin.skills} - names:
                problem = f"The runtime dropped the plugin's skill {name!r}."
                _fail(" ".join([problem, *found.errors]))

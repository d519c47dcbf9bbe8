"""Checks, before a token is spent, that what is under test is really there, and lists it."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from aitest_engine.capture import events as ev
from aitest_engine.errors import RunStopped
from aitest_engine.loaders.skills import skill_files
from aitest_engine.tools.cli import CLITool
from aitest_evidence import (
    DiscoveredSkill,
    InstructionFile,
    McpServerStatus,
    SkillDiscovery,
    ToolInfo,
)
from aitest_evidence.text import did_you_mean

if TYPE_CHECKING:
    from aitest_engine.session.link import Link

_UNKNOWN_TOOL = re.compile(r'Unknown tool name in the tool (allow|excluded)list: "(.*)"')
_DISABLED_TOOLS = "Disabled tools: "


@dataclass
class Inventory:
    """What a session has. It is filled step by step, so a failed start still shows its part."""

    servers: list[McpServerStatus] | None = None
    skills: SkillDiscovery | None = None
    tools: list[ToolInfo] | None = None
    instruction_files: list[InstructionFile] = field(default_factory=list)
    instructions: list[dict[str, Any]] = field(default_factory=list)
    agents: list[dict[str, Any]] = field(default_factory=list)


def _fail(message: str) -> NoReturn:
    raise RunStopped("startup_error", message)


def _unknown(option: str, name: str, kind: str, known: Iterable[str]) -> str:
    return f"{option} names {name!r}, but there is no such {kind}.{did_you_mean(name, known)}"


async def preflight(link: Link, inventory: Inventory) -> None:
    """Raises `RunStopped` for the first thing that is missing."""
    _check_programs(link)
    if link.setup.agents or link.setup.plugins or link.setup.agent.active_agent:
        await _check_agents(link, inventory)
    steps = [
        _check_servers_and_tools(link, inventory),
        _check_skills(link, inventory),
        _check_sandbox(link),
    ]
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if outcome is not None:
            raise outcome
    await _list_instructions(link, inventory)  # Not while skills reload: the runtime refuses that.


def _check_programs(link: Link) -> None:
    search_path = link.setup.environment.of_agent.get("PATH")
    for tool in link.setup.agent.tools:
        if isinstance(tool, CLITool) and not tool.program(search_path):
            program = tool.words()[0]
            if not (link.setup.workspace / program).is_file():
                _fail(f"The CLITool {tool.name!r} runs {program}, which was not found.")


async def _check_agents(link: Link, inventory: Inventory) -> None:
    setup = link.setup
    inventory.agents = (await link.rpc("agent.list", includePrompt=True))["agents"]
    for listed in (await link.rpc("agent.list", includeBuiltInAgents=True))["agents"]:
        name = listed["name"]
        ours = any(custom["name"] == name for custom in setup.agents)
        if ours and listed.get("source") == "builtin" and name != setup.agent.active_agent:
            _fail(f"Copilot's own agent {name!r} would run in place of yours. Rename yours.")
    loaded = {agent["name"] for agent in inventory.agents}
    expected = [*setup.agents, *(agent for plugin in setup.plugins for agent in plugin.agents)]
    for name in (agent["name"] for agent in expected if agent["name"] not in loaded):
        errors = [e for notice in link.payloads(ev.AgentsLoaded) for e in notice.errors]
        _fail(f"The runtime dropped the agent {name!r}. {' '.join(errors)}".strip())
    if active := setup.agent.active_agent:
        if active not in loaded:
            _fail(_unknown("active_agent", active, "agent", loaded))
        await link.rpc("agent.select", name=active)
    for agent in setup.agents:
        # The runtime would start these only when the model has already been paid to dispatch it.
        if agent.get("mcp_servers") and agent["name"] != active:
            _refuse_failed(map(_status, await link.try_servers(agent["mcp_servers"])), link)


def _status(server: dict[str, Any]) -> McpServerStatus:
    return McpServerStatus(name=server["name"], status=server["status"], error=server.get("error"))


def _refuse_failed(servers: Iterable[McpServerStatus], link: Link) -> None:
    for server in servers:
        if server.status not in ("connected", "disabled"):
            cause = server.error or f"its status is {server.status}"
            relative = re.search(r"No such file|not found|Cannot find", cause)
            hint = (
                f" It starts in {link.setup.workspace}, so give it absolute paths."
                if relative
                else ""
            )
            _fail(f"The MCP server {server.name!r} did not start: {cause}.{hint}")


async def _check_servers_and_tools(link: Link, inventory: Inventory) -> None:
    setup = link.setup
    inventory.servers = []
    if setup.starts_processes or setup.hosted:
        inventory.servers = None
        listed = (await link.rpc("mcp.list"))["servers"]  # It waits for those that start slowly.
        inventory.servers = [_status(server) for server in listed]
        ours = (s for s in listed if s.get("source") not in ("builtin", "managed", "account"))
        _refuse_failed(map(_status, ours), link)
    for name in setup.servers.keys() - {server.name for server in inventory.servers}:
        _fail(f"The runtime dropped the MCP server {name!r}. Check its name and its settings.")
    for name, server in setup.servers.items():
        if "*" not in (chosen := server.get("tools") or ["*"]):
            listing = await link.rpc("mcp.listTools", serverName=name)
            offered = {tool["name"] for tool in listing["tools"]}
            for tool in sorted(set(chosen) - offered):
                _fail(_unknown(f"The MCP server {name!r}", tool, "tool", offered))
    await link.rpc("tools.initializeAndValidate")
    inventory.tools = await list_tools(link)
    _check_tool_names(link, inventory)


async def list_tools(link: Link) -> list[ToolInfo]:
    return [
        ToolInfo(
            name=tool["name"],
            description=tool["description"],
            input_schema=tool.get("input_schema"),
            server_name=tool.get("mcpServerName"),
        )
        for tool in (await link.rpc("tools.getCurrentMetadata"))["tools"] or ()
    ]


def _check_tool_names(link: Link, inventory: Inventory) -> None:
    notices = [notice.message for notice in link.payloads(ev.ConfigurationNotice)]
    known = {tool.name for tool in inventory.tools or ()}
    for notice in notices:
        if notice.startswith(_DISABLED_TOOLS):
            known.update(notice.removeprefix(_DISABLED_TOOLS).split(", "))
    # The tools of a subagent's own servers exist only once it runs.
    later = tuple(
        f"{name}-" for agent in inventory.agents for name in agent.get("mcpServers") or ()
    )
    agent = link.setup.agent
    for unknown in filter(None, map(_UNKNOWN_TOOL.match, notices)):
        option = "allowed_tools" if unknown[1] == "allow" else "excluded_tools"
        name = unknown[2].split(":", 1)[-1]
        if (
            unknown[2] in (getattr(agent, option) or ())
            and name != "*"
            and not name.startswith(later)
        ):
            _fail(_unknown(option, name, "tool", known))


async def _list_instructions(link: Link, inventory: Inventory) -> None:
    agent = link.setup.agent
    options = link.setup.options()
    skipped = options.get("skip_custom_instructions", agent.client_mode == "empty")
    # The runtime lists these files even where it will send none of them.
    if not skipped and agent.system_message_mode == "append":
        inventory.instructions = (await link.rpc("instructions.getSources"))["sources"]
    inventory.instruction_files = [
        InstructionFile(
            path=source["sourcePath"], sha256=hashlib.sha256(source["content"].encode()).hexdigest()
        )
        for source in inventory.instructions
        if source["type"] != "nested-agents"  # That is the runtime's own list of files to read.
    ]
    paths = [(link.setup.workspace / file.path).resolve() for file in inventory.instruction_files]
    for folder in map(Path, agent.instruction_directories):
        if not any(path.is_relative_to(folder.resolve()) for path in paths):
            _fail(
                f"instruction_directories names {folder}, but no file from it would be sent. The"
                " runtime takes *.instructions.md from there, unless system_message_mode is"
                " 'replace'. For an AGENTS.md, use workspace_template or from_copilot_config."
            )


async def _check_skills(link: Link, inventory: Inventory) -> None:
    setup = link.setup
    names_skills = setup.agent.disabled_skills or any("skills" in a for a in setup.agents)
    if not (setup.under_test or names_skills or setup.agent.extra_config):
        inventory.skills = SkillDiscovery(skills=[], warnings=[], errors=[], complete=True)
        return
    diagnosis = await link.rpc("skills.reload")
    skills = [_skill(skill) for skill in (await link.rpc("skills.list"))["skills"]]
    ignored = [line for plugin in setup.plugins for line in plugin.ignored]
    inventory.skills = SkillDiscovery(
        skills=skills,
        warnings=diagnosis["warnings"] + ignored,
        errors=diagnosis["errors"],
        complete=True,
    )
    names = {skill.name for skill in skills}
    for name in set(setup.agent.disabled_skills) - names:
        _fail(_unknown("disabled_skills", name, "skill", names))
    for custom in setup.agents:
        for name in set(custom.get("skills", ())) - names:
            _fail(_unknown(f"The agent {custom['name']!r}", name, "skill", names))
    loaded = {Path(skill.path).resolve() for skill in skills if skill.path}
    for file in await asyncio.to_thread(_expected_skills, link):
        if file.resolve() not in loaded:
            causes = [c for c in diagnosis["errors"] + diagnosis["warnings"] if str(file) in c]
            cause = " ".join(causes) or "Another skill may have the same name."
            _fail(f"The runtime dropped the skill {file}. {cause}")
    for plugin in setup.plugins:
        for name in {skill.name for skill in plugin.skills} - names:
            _fail(
                " ".join(
                    [f"The runtime dropped the plugin's skill {name!r}.", *diagnosis["errors"]]
                )
            )


def _expected_skills(link: Link) -> list[Path]:
    expected = []
    for folder in link.setup.agent.skill_directories:
        found = skill_files(Path(folder)) or _fail(
            f"skill_directories names {folder}, which has no SKILL.md, nor a folder with one."
        )
        expected += found
        homes = {skill.parent for skill in found}
        for file in Path(folder).glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"):
            if homes.isdisjoint(file.parents):
                _fail(f"The runtime would pass over {file}. Rename it to SKILL.md.")
    return expected


def _skill(skill: dict[str, Any]) -> DiscoveredSkill:
    return DiscoveredSkill(
        name=skill["name"],
        description=skill["description"],
        source=skill["source"],
        enabled=skill["enabled"],
        user_invocable=skill["userInvocable"],
        path=skill.get("path"),
        plugin_name=skill.get("pluginName"),
        command_name=skill.get("commandName"),
        argument_hint=skill.get("argumentHint"),
        description_sent=None,
    )


async def _check_sandbox(link: Link) -> None:
    if link.setup.agent.sandbox and (
        problem := sandbox_problem(await link.client.call("sandbox.getHostSupport"))
    ):
        _fail(f"sandbox=True cannot be honoured. {problem}")


def sandbox_problem(support: dict[str, Any]) -> str | None:
    """What the sandbox lacks, and the remedy. Without it the runtime would quietly run nothing."""
    lacking = [support, *(c for c in support["capabilities"] if c["name"] in ("shell", "network"))]
    causes = [part.get("reason", "unsupported") for part in lacking if not part["supported"]]
    if not causes:
        return None
    return f"{causes[0].rstrip('.')}. On Linux, install bubblewrap, slirp4netns and iptables."

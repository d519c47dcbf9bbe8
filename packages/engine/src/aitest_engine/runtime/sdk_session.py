"""The SDK's typed calls on one session, with their answers in the engine's own terms."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from copilot import rpc
from copilot.session import CopilotSession

from aitest_engine.capture.server_log import LogPages, LogRecord
from aitest_engine.errors import RunStopped
from aitest_evidence import DiscoveredSkill, McpServerStatus, SkillDiscovery, ToolInfo

_SERVERS_OF_COPILOT = ("builtin", "managed", "account")


@dataclass(frozen=True)
class ListedServer:
    status: McpServerStatus
    is_copilots_own: bool


@dataclass(frozen=True, kw_only=True)
class InstructionSource:
    id: str
    path: str
    content: str
    apply_to: list[str] | None
    is_a_file: bool
    """False for the runtime's own list of further files to read."""


def _log_record(entry: rpc.DiagnosticEntry) -> LogRecord | None:
    details, time = entry.details, datetime.fromisoformat(entry.timestamp)
    source = details.server_name, details.connection_id
    if details.kind.value == "stderr":
        return LogRecord(*source, "stderr", entry.message, time)
    if details.kind.value != "protocol" or not details.direction:
        return None
    is_the_servers = details.direction.value == "server-to-client"
    return LogRecord(*source, "sent" if is_the_servers else "received", details.data or "", time)


class SdkSession:
    def __init__(self, session: CopilotSession) -> None:
        self._session, self._rpc = session, session.rpc

    # The conversation

    async def send(
        self, prompt: str, attachments: list[Any], command: tuple[str, str] | None
    ) -> None:
        """`command` is the skill that the prompt starts, with its arguments."""
        shown = None
        if command:
            request = rpc.CommandsInvokeRequest(name=command[0], input=command[1])
            started = await self._rpc.commands.invoke(request)
            if not isinstance(started, rpc.SlashCommandAgentPromptResult):
                raise RunStopped("execution_error", f"/{command[0]} did not start a skill.")
            shown, prompt = prompt, started.prompt
        await self._session.send(prompt, attachments=attachments, display_prompt=shown)

    async def abort(self) -> None:
        await self._session.abort()

    async def disconnect(self) -> None:
        await self._session.disconnect()

    async def answer_permission(self, request_id: str, denial: str | None) -> None:
        """A denial has feedback, with which the model goes on. Without any, its turn would end."""
        await self._rpc.permissions.handle_pending_permission_request(
            rpc.PermissionDecisionRequest(
                request_id=request_id,
                result=rpc.PermissionDecisionApproveOnce()
                if denial is None
                else rpc.PermissionDecisionReject(feedback=denial),
            )
        )

    async def answer_sampling(self, request_id: str, text: str | None) -> bool:
        """None cancels it. Returns whether the runtime took the answer."""
        content = {"type": "text", "text": text}
        reply = {"role": "assistant", "content": content, "model": "test", "stopReason": "endTurn"}
        request = rpc.UIHandlePendingSamplingRequest(request_id, None if text is None else reply)
        return (await self._rpc.ui.handle_pending_sampling(request)).success

    async def answer_elicitation(
        self, request_id: str, action: str, values: dict[str, Any] | None
    ) -> bool:
        """Returns whether the runtime took the answer."""
        answer = rpc.UIElicitationResponse(rpc.UIElicitationResponseAction(action), content=values)
        request = rpc.UIHandlePendingElicitationRequest(request_id=request_id, result=answer)
        return (await self._rpc.ui.handle_pending_elicitation(request)).success

    async def cancel_background_work(self) -> bool:
        """An abort leaves background shells and subagents. Returns whether there were any."""
        tasks = (await self._rpc.tasks.list()).tasks
        for task in tasks:
            mode = getattr(task, "attachment_mode", None)
            if task.status.value == "running" and mode != rpc.TaskShellInfoAttachmentMode.DETACHED:
                await self._rpc.tasks.cancel(rpc.TasksCancelRequest(id=task.id))
        return bool(tasks)

    async def premium_requests(self) -> float:
        return (await self._rpc.usage.get_metrics()).total_premium_request_cost

    # Setting it up

    async def set_sandbox(self, settings: dict[str, Any]) -> None:
        sandbox = rpc.SandboxConfig.from_dict(settings)
        await self._rpc.options.update(rpc.SessionUpdateOptionsParams(sandbox_config=sandbox))

    async def log_subagents_to(self, folder: Path) -> None:
        """From now on. The runtime sends the model events of the main agent alone."""
        await self._rpc.options.update(
            rpc.SessionUpdateOptionsParams(
                events_log_directory=str(folder), events_log_includes_subagents=True
            )
        )

    async def pass_on_sampling(self) -> None:
        """Or the runtime cancels each request by itself. A server cannot tell the difference."""
        await self._rpc.event_log.register_interest(
            rpc.RegisterEventInterestParams("sampling.requested")
        )

    async def disable_instructions(self, ids: list[str]) -> None:
        await self._rpc.options.update(
            rpc.SessionUpdateOptionsParams(disabled_instruction_sources=ids)
        )

    async def select_agent(self, name: str) -> None:
        await self._rpc.agent.select(rpc.AgentSelectRequest(name=name))

    async def initialize_tools(self) -> None:
        await self._rpc.tools.initialize_and_validate()

    # What it has

    async def login(self) -> str | None:
        """The user's name, which may be empty; None if nobody is logged in."""
        status = await self._rpc.git_hub_auth.get_status()
        return (status.login or "") if status.is_authenticated else None

    async def models(self) -> list[str]:
        return [model["id"] for model in (await self._rpc.model.list()).list]

    async def agents(self) -> list[dict[str, Any]]:
        """The custom agents, each in the runtime's JSON."""
        listed = await self._rpc.agent.list(rpc.SessionAgentListRequest(include_prompt=True))
        return [agent.to_dict() for agent in listed.agents]

    async def built_in_agents(self) -> list[str]:
        request = rpc.SessionAgentListRequest(include_built_in_agents=True)
        agents = (await self._rpc.agent.list(request)).agents
        return [agent.name for agent in agents if agent.source == rpc.AgentInfoSource.BUILTIN]

    async def servers(self) -> list[ListedServer]:
        """It waits for those that start slowly."""
        return [
            ListedServer(
                McpServerStatus(
                    name=server.name,
                    status=server.status.value,
                    error=server.error,
                    instructions=server.server_metadata.instructions
                    if server.server_metadata
                    else None,
                ),
                server.source is not None and server.source.value in _SERVERS_OF_COPILOT,
            )
            for server in (await self._rpc.mcp.list()).servers
        ]

    async def server_log(self, cursor: str | None) -> LogPages:
        """What the runtime has logged of the MCP servers since `cursor`."""
        records: list[LogRecord] = []
        is_whole = True
        while True:
            page = await self._rpc.diagnostics.read(
                rpc.DiagnosticsReadRequest([rpc.DiagnosticSource.MCP], cursor, max=500)
            )
            records += filter(None, map(_log_record, page.entries))
            is_whole &= page.cursor_status.value == "ok" and not page.dropped_count
            cursor = page.cursor
            if not page.has_more:
                return LogPages(records, cursor, is_whole)

    async def tools_of_server(self, name: str) -> set[str]:
        listed = await self._rpc.mcp.list_tools(rpc.MCPListToolsRequest(server_name=name))
        return {tool.name for tool in listed.tools}

    async def tools(self) -> list[ToolInfo]:
        return [
            ToolInfo(
                name=tool.name,
                description=tool.description,
                input_schema=tool.input_schema,
                server_name=tool.mcp_server_name,
                deferred=bool(tool.defer_loading),
            )
            for tool in (await self._rpc.tools.get_current_metadata()).tools or ()
        ]

    async def instructions(self) -> list[InstructionSource]:
        return [
            InstructionSource(
                id=source.id,
                path=source.source_path,
                content=source.content,
                apply_to=source.apply_to,
                is_a_file=source.type != rpc.InstructionSourceType.NESTED_AGENTS,
            )
            for source in (await self._rpc.instructions.get_sources()).sources
        ]

    async def skills(self) -> SkillDiscovery:
        diagnosis = await self._rpc.skills.reload()
        skills = [
            DiscoveredSkill(
                name=skill.name,
                description=skill.description,
                source=skill.source.value,
                enabled=skill.enabled,
                user_invocable=skill.user_invocable,
                path=skill.path,
                plugin_name=skill.plugin_name,
                command_name=skill.command_name,
                argument_hint=skill.argument_hint,
                description_sent=None,
            )
            for skill in (await self._rpc.skills.list()).skills
        ]
        return SkillDiscovery(
            skills=skills, warnings=diagnosis.warnings, errors=diagnosis.errors, complete=True
        )

"""One session's connection to a runtime: what comes in from it, and how it is closed."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from aitest_engine.callbacks import in_thread
from aitest_engine.capture import events as ev
from aitest_engine.errors import RunStopped
from aitest_engine.guards.permissions import SHELL_TOOLS
from aitest_engine.guards.processes import end_processes
from aitest_engine.models.call_line import CallLine
from aitest_engine.models.protocol import Model
from aitest_engine.runtime.listener import RequestFacts
from aitest_engine.runtime.process import Runtime
from aitest_engine.runtime.sdk_permissions import asking_about_every_call
from aitest_engine.session.confinement import Confiner
from aitest_engine.session.intervening import Interventions
from aitest_engine.session.local_tools import LocalTools
from aitest_engine.session.message import Message
from aitest_engine.session.server_questions import ServerQuestions
from aitest_engine.session.setup import Setup
from aitest_engine.session.skill_shield import SkillShield
from aitest_engine.session.subagent_watch import SubagentWatch
from aitest_engine.session.tool_hooks import ToolHooks
from aitest_engine.session.traffic import Traffic
from aitest_engine.tools.base import LocalTool, ToolOutput
from aitest_evidence import StopReason

if TYPE_CHECKING:  # These import the SDK, which is slow, and is done while the runtime starts.
    import httpx

    from aitest_engine.runtime.client import Client
    from aitest_engine.runtime.sdk_session import SdkSession


class Connection:
    """The runtime's listener for one session. It routes what arrives to the message in flight."""

    client: Client
    sdk: SdkSession

    def __init__(
        self,
        setup: Setup,
        model: Model,
        first: Message,
        runtime: Runtime,
        tasks: TaskGroup,
        retire_runtime: Callable[[], None],
    ) -> None:
        self.setup, self.runtime, self.message = setup, runtime, first
        self._model = model
        self._line: CallLine | None = None
        self._tasks, self._retire_runtime = tasks, retire_runtime
        self.subagents: dict[str, ev.SubagentStarted] = {}
        self.subagent_watch = SubagentWatch(
            setup.scratch / "subagents", lambda folder: self.sdk.log_subagents_to(folder)
        )
        self.interventions = Interventions(setup.agent, model)
        self.confiner = Confiner(setup)
        self.shield = SkillShield(setup, self.confiner)
        self.hooks = ToolHooks(
            setup,
            self.confiner,
            self.shield,
            lambda: self.message,
            self.subagent_watch,
            self.interventions,
        )
        self._local_tools = LocalTools(setup, lambda: self.message)
        self._questions = ServerQuestions(setup.agent, lambda: self.message, lambda: self.sdk)
        self._traffic = Traffic(setup, model, self.subagents)
        self.tools_changed = False
        self._lost: RunStopped | None = None
        self._markers = {setup.id}  # A subagent's processes carry a session id of its own.
        self._created: dict[str, anyio.TaskHandle[SdkSession | Exception]] = {}

    def route_to(self, message: Message, line: CallLine | None) -> None:
        message.follow(self.message)
        self.message, self._line = message, line
        self.hooks.denials.forget_all()  # A call that was cut off may never have ended.

    @property
    def is_lost(self) -> bool:
        return self._lost is not None

    def raise_if_lost(self) -> None:
        if self._lost:
            raise self._lost

    # Opening

    async def open(self) -> None:
        setup = self.setup
        options = {**setup.options(), "hooks": self.hooks.for_the_sdk()}
        if setup.agent.ask_user:
            options["on_user_input_request"] = self._local_tools.answer_question
        self.client = await self.runtime.client()
        options["managed_settings"] = asking_about_every_call(options.get("managed_settings"))
        options["shell"] = await self.confiner.shell_options(self.runtime)
        self.sdk = await self._create(setup.id, options)
        if setup.has_servers or setup.agent.on_sampling:
            await self.sdk.pass_on_sampling()

    @asynccontextmanager
    async def trial_of(self, servers: Mapping[str, Any]) -> AsyncIterator[SdkSession]:
        """A session of their own for `servers`. After an error, `close` ends it."""
        trial = str(uuid.uuid4())
        self._markers.add(trial)
        options = self.setup.options() | dict.fromkeys(("custom_agents", "plugin_directories"))
        yield await self._create(trial, options | {"mcp_servers": servers})
        await self._detach(trial)

    async def _create(self, session_id: str, options: Mapping[str, Any]) -> SdkSession:
        async def create() -> SdkSession | Exception:
            try:
                return await self.client.open(session_id, self, options)
            except Exception as error:
                return error

        # In a task that outlasts the message, or the runtime would create what nobody then closes.
        creation = self._created[session_id] = self._tasks.create_task(create())
        if isinstance(created := await creation, Exception):
            raise created
        return created

    # What the runtime tells and asks

    def on_event(self, raw: Mapping[str, Any], *, known_to_sdk: bool) -> None:
        raw, kind = self.shield.screened_event(raw), raw.get("type")
        if kind == "permission.requested":
            self._tasks.start_soon(self._answer_permission, raw)
        elif kind == "tool.execution_partial_result" and isinstance(data := raw.get("data"), dict):
            so_far = str(data.get("partialOutput", ""))
            call_id = str(data.get("toolCallId"))
            self._local_tools.note_progress(call_id, raw.get("agentId"), lambda: so_far)
        self.tools_changed |= kind == "mcp.tools.list_changed"
        if (event := ev.decode_event(raw, known_to_sdk=known_to_sdk)) is None:
            return
        match event.payload:
            case ev.SubagentStarted() as started if event.agent_id:
                self.subagents[event.agent_id] = started
            case ev.UsageReported(accounting=accounting) if accounting:
                self._markers.add(accounting.source_session_id)
            case ev.ToolCompleted(tool_call_id=call_id):
                self._local_tools.forget_progress(call_id)
                self.hooks.forget_decisions(call_id)
                self.hooks.denials.forget(call_id, event.agent_id)
            case ev.SamplingRequested() | ev.ElicitationRequested() as asked:
                self._tasks.start_soon(self._questions.answer, asked)
            case ev.Gap() if kind == "session.idle" and not raw.get("agentId"):
                self.message.receive_unreadable_end()
        self.message.receive(event)

    def on_runtime_lost(self, cause: str) -> None:
        reason: StopReason = "execution_error" if self.message.prompt_sent else "startup_error"
        self._lost = RunStopped(reason, f"The Copilot runtime died: {cause}")
        if not self.message.is_idle:
            self.message.stop(self._lost)

    async def on_tool_call(self, tool: LocalTool, invocation: Any) -> ToolOutput:
        return await self._local_tools.run(tool, invocation)

    async def on_request(self, request: httpx.Request, facts: RequestFacts) -> httpx.Response:
        return await self._traffic.handle(self.message, request, facts)

    async def _answer_permission(self, raw: Mapping[str, Any]) -> None:
        data = raw.get("data") or {}
        if data.get("resolvedByHook"):
            return
        request, agent_id = data.get("permissionRequest", {}), raw.get("agentId")
        with self.hooks.denials.answering(request, agent_id):
            if denial := await self._denial(request, agent_id):
                await self.hooks.denials.wait_for_the_rest(request, agent_id)
            with suppress(Exception):  # The run may have ended while the user decided.
                await self.sdk.answer_permission(data["requestId"], denial)

    async def _denial(self, request: Mapping[str, Any], agent_id: str | None) -> str | None:
        denial: str | None
        try:
            if (denial := await self.hooks.denial(request, agent_id)) is None:
                await self._wait_for_turn(request, agent_id)
        except RunStopped as stopped:
            denial = stopped.message
            self.message.log.note(ev.Refused(request.get("toolCallId", ""), denial), agent_id)
            self.message.stop(stopped)
        except Exception as error:
            denial = f"A request for permission could not be read, and was denied: {error!r}"
            self.message.log.note(ev.Gap(denial))
        return denial

    async def _wait_for_turn(self, request: Mapping[str, Any], agent_id: str | None) -> None:
        message, was_halted = self.message, self.message.is_halted
        await self._model.before_call(request, agent_id)
        if self._line:
            await self._line.wait_for_turn(request, agent_id)
        if message.is_halted and not was_halted:  # While it waited, so it must not begin now.
            message.raise_if_stopped()
        message.log.note(ev.Released(request.get("toolCallId", "")), agent_id)

    # Ending

    async def abort(self) -> None:
        """End the message in flight, and wait for the runtime's last events about it."""
        message = self.message
        try:
            if message.prompt_sent and not message.is_idle and not self._lost:
                with anyio.fail_after(message.patience_s):
                    await self.sdk.abort()
                    message.release_hooks()
                    if await self.sdk.cancel_background_work():
                        # After that the runtime never says that the session is idle.
                        await message.log.catch_up(message.all_agents_are_idle)
                        if message.all_agents_are_idle():
                            message.receive(ev.Event(ev.Idle(aborted=True)))
                    await message.log.wait_until(lambda: message.is_idle)
        except Exception:
            cause = "The session could not be stopped."
            self._lost = self._lost or RunStopped("execution_error", cause)
            self._retire_runtime()
        finally:
            message.release_hooks()

    def unfinished_outputs(self) -> list[ev.Event]:
        return self._local_tools.unfinished_outputs()

    @property
    def has_processes(self) -> bool:
        """Whether anything of this session can have started a process."""
        return (
            self.setup.starts_processes
            or self._local_tools.started_a_process
            or self.hooks.admitted_any(SHELL_TOOLS)
        )

    async def close(self, patience_s: float, *, gently: bool) -> list[str]:
        """End the session and all its processes. Returns those that would not end."""
        self.message.release_hooks()
        has_processes = self.has_processes
        if has_processes and not gently:  # The runtime would wait for a server that hangs.
            await in_thread(end_processes, set(self._markers))
        try:
            with anyio.fail_after(0 if self._lost else patience_s):
                for session_id in list(self._created):
                    await self._detach(session_id)
        except Exception:
            self._retire_runtime()  # What it still holds of this session ends with it.
        for session_id in self._created:
            self.client.forget(session_id)
        return await in_thread(end_processes, set(self._markers)) if has_processes else []

    async def _detach(self, session_id: str) -> None:
        if not isinstance(created := await self._created[session_id], Exception):
            await created.disconnect()
        self.client.forget(session_id)
        del self._created[session_id]

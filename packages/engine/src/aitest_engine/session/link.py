"""One session's connection to a runtime: what comes in from it, and how it is closed."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import uuid
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from aitest_engine.capture import events as ev
from aitest_engine.capture.images import image_problem
from aitest_engine.capture.outputs import within_limit
from aitest_engine.errors import RunStopped
from aitest_engine.guards.permissions import SHELL_TOOLS
from aitest_engine.guards.processes import end_processes
from aitest_engine.guards.redaction import Redactor, encodable
from aitest_engine.runtime import pool
from aitest_engine.session.gate import ToolGate
from aitest_engine.session.login import refuse_if_offline
from aitest_engine.session.run import Run
from aitest_engine.session.setup import Setup
from aitest_engine.threads import CallbackError
from aitest_engine.tools.base import LocalTool, ToolContext, ToolOutput
from aitest_engine.wire.stand_in import StandIn

if TYPE_CHECKING:
    import httpx

    from aitest_engine.runtime.client import Client, Sent

T = TypeVar("T")


class Link:
    """The runtime's listener for one session. It routes what arrives to the run in flight."""

    client: Client

    def __init__(
        self,
        session_id: str,
        setup: Setup,
        run: Run,
        redactor: Redactor,
        responder: StandIn | None,
    ) -> None:
        self.session_id, self.setup, self.run = session_id, setup, run
        self.redactor, self.responder = redactor, responder
        self.runtime = pool.acquire(setup.runtime_settings(), session_id)
        self.gate = ToolGate(setup, setup.boundary(self.runtime.temporary), run)
        self.subagents: dict[str, ev.SubagentStarted] = {}
        self.tools_changed = False
        self.lost: RunStopped | None = None
        self._progress: dict[str, tuple[str | None, Callable[[], str]]] = {}
        self._markers = {session_id}  # A subagent's processes carry a session id of its own.
        self._opened: dict[str, asyncio.Task[Any]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._ran_cli_tool = False

    def begin(self, run: Run) -> None:
        """Route to the next message, which also gets what has arrived since the last one ended."""
        run.events += self.run.events
        self.run = run
        self.gate.begin(run)

    async def open(self) -> None:
        if self.setup.hosted:
            refuse_if_offline(self.setup.environment.parent)
        options = {**self.setup.options(), "hooks": self.gate.hooks()}
        if self.setup.agent.ask_user:
            options["on_user_input_request"] = self._answer_question
        self.client = await self.runtime.connect()
        await self._create(self.session_id, options)
        script = self.setup.environment.write_shell_script(self.setup.scratch)
        await self.rpc("options.update", shell={"initScripts": [script]})

    async def rpc(self, method: str, **params: Any) -> Any:
        return await self.client.call(f"session.{method}", sessionId=self.session_id, **params)

    def payloads(self, kind: type[T]) -> list[T]:
        return [event.payload for event in self.run.events if isinstance(event.payload, kind)]

    def unfinished_outputs(self) -> list[ev.Event]:
        """What the calls that were cut off had printed, which often says why they hung."""
        progress, self._progress = self._progress, {}
        return [
            ev.Event(ev.WholeOutput(id_, read() or None), who)
            for id_, (who, read) in progress.items()
        ]

    async def try_servers(self, servers: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Start `servers` in a session of their own, stop them again, and say how they fared."""
        trial = str(uuid.uuid4())
        self._markers.add(trial)
        options = self.setup.options() | dict.fromkeys(("custom_agents", "plugin_directories"))
        await self._create(trial, options | {"mcp_servers": servers})
        listed = (await self.client.call("session.mcp.list", sessionId=trial))["servers"]
        await self._detach(trial)
        return [server for server in listed if server["name"] in servers]

    async def _create(self, session_id: str, options: Mapping[str, Any]) -> None:
        # Shielded, since the runtime would go on to create a session that nobody then closes.
        self._opened[session_id] = asyncio.create_task(self.client.open(session_id, self, options))
        await asyncio.shield(self._opened[session_id])

    def on_event(self, raw: Mapping[str, Any], *, known_to_sdk: bool) -> None:
        kind = raw.get("type")
        if kind == "permission.requested":
            self._in_background(self._answer_permission(raw))
        elif kind == "tool.execution_partial_result" and isinstance(data := raw.get("data"), dict):
            so_far = str(data.get("partialOutput", ""))
            self._progress[str(data.get("toolCallId"))] = raw.get("agentId"), lambda: so_far
        self.tools_changed |= kind == "mcp.tools.list_changed"
        if (event := ev.decode_event(raw, known_to_sdk=known_to_sdk)) is None:
            return
        match event.payload:
            case ev.SubagentStarted() as started if event.agent_id:
                self.subagents[event.agent_id] = started
            case ev.Usage(accounting=accounting) if accounting:
                self._markers.add(accounting.source_session_id)
            case ev.ToolCompleted() as completed:
                self._progress.pop(completed.tool_call_id, None)
                self.gate.call_ended(completed.tool_call_id)
            case ev.Gap() if kind == "session.idle" and not raw.get("agentId"):
                self.run.idle.set()  # Even unreadable, it is the end.
        self.run.receive(event)

    def on_runtime_lost(self, cause: str) -> None:
        reason: Any = "execution_error" if self.run.prompt_sent else "startup_error"
        self.lost = RunStopped(reason, f"The Copilot runtime died: {cause}")
        self.run.stop(self.lost)

    async def on_tool_call(self, tool: LocalTool, invocation: Any) -> ToolOutput:
        run, setup, call_id = self.run, self.setup, invocation.tool_call_id
        self._ran_cli_tool |= tool.starts_processes
        context = ToolContext(
            caller=run.caller,
            workspace=setup.workspace,
            scratch=setup.scratch,
            environment=setup.environment.of_agent,
            report_progress=lambda read: self._progress.update(
                {call_id: (invocation.agent_id, read)}
            ),
            invocation=invocation,
        )
        try:
            output = _fit_to_send(await tool.run(invocation.arguments, context))
        except CallbackError as error:
            output = ToolOutput(error=encodable(str(error)))
        whole = ev.WholeOutput(
            call_id, output.text, output.gaps, output.images, output.exit_code, output.structured
        )
        run.note(whole, invocation.agent_id)
        return output

    async def on_request(self, request: httpx.Request, sent: Sent) -> httpx.Response:
        from aitest_engine.session.traffic import handle_request

        return await handle_request(self, request, sent)

    async def _answer_question(self, request: Mapping[str, Any], _context: Any) -> dict[str, Any]:
        assert self.setup.agent.ask_user is not None
        choices = list(request.get("choices") or ())
        try:
            answer = await self.run.caller.call(
                self.setup.agent.ask_user, request["question"], choices
            )
            if not isinstance(answer, str):
                raise CallbackError(TypeError(f"it returned {type(answer).__name__}, not text"))
        except CallbackError as error:
            self.run.stop(RunStopped("execution_error", f"ask_user raised {error}"))
            await self.gate.released.wait()
            raise
        return {"answer": encodable(answer), "wasFreeform": answer not in choices}

    async def _answer_permission(self, raw: Mapping[str, Any]) -> None:
        data = raw.get("data") or {}
        if data.get("resolvedByHook"):
            return
        try:
            answer = await self.gate.permission(data["permissionRequest"], raw.get("agentId"))
        except Exception as error:
            feedback = f"A request for permission could not be read, and was denied: {error!r}"
            self.run.note(ev.Gap(feedback))
            answer = {"kind": "reject", "feedback": feedback}
        with contextlib.suppress(Exception):  # The run may have ended while the user decided.
            await self.rpc(
                "permissions.handlePendingPermissionRequest",
                requestId=data["requestId"],
                result=answer,
            )

    def _in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def abort(self, patience_s: float) -> None:
        """End the message in flight, and wait for the runtime's last events about it."""
        run = self.run
        try:
            if run.prompt_sent and not run.idle.is_set() and not self.lost:
                async with asyncio.timeout(patience_s):
                    await self.rpc("abort")
                    self.gate.released.set()
                    if await self._cancel_background_work():
                        # After that the runtime never says that the session is idle.
                        await run.catch_up(run.all_are_idle)
                        if run.all_are_idle():
                            run.receive(ev.Event(ev.Idle(aborted=True)))
                    await run.idle.wait()
        except Exception:
            self.lost = self.lost or RunStopped(
                "execution_error", "The session could not be stopped."
            )
            self.runtime.retire()
        finally:
            self.gate.released.set()

    async def _cancel_background_work(self) -> bool:
        """An abort leaves background shells and subagents. Returns whether there were any."""
        tasks = (await self.rpc("tasks.list"))["tasks"]
        for task in tasks:
            if task["status"] == "running" and task.get("attachmentMode") != "detached":
                await self.rpc("tasks.cancel", id=task["id"])
        return bool(tasks)

    @property
    def has_processes(self) -> bool:
        """Whether anything of this session can have started a process."""
        used_shell = not self.gate.used_tools.isdisjoint(SHELL_TOOLS)
        return self.setup.starts_processes or self._ran_cli_tool or used_shell

    async def close(self, patience_s: float, *, gently: bool) -> list[str]:
        """End the session and all its processes. Returns what could not be ended."""
        for task in self._tasks:
            task.cancel()
        self.gate.end()
        has_processes = self.has_processes
        if has_processes and not gently:  # The runtime would wait for a server that hangs.
            await asyncio.to_thread(end_processes, self._markers)
        try:
            async with asyncio.timeout(0 if self.lost else patience_s):
                for session_id in list(self._opened):
                    await self._detach(session_id)
        except Exception:
            self.runtime.retire()  # What it still holds of this session ends with it.
        for session_id, creation in self._opened.items():
            creation.cancel()
            self.client.forget(session_id)
        await self.runtime.release(self.session_id)
        return await asyncio.to_thread(end_processes, self._markers) if has_processes else []

    async def _detach(self, session_id: str) -> None:
        creation = self._opened[session_id]
        await asyncio.wait([creation])
        if creation.exception() is None:
            await creation.result().disconnect()
        self.client.forget(session_id)
        del self._opened[session_id]


def _fit_to_send(output: ToolOutput) -> ToolOutput:
    """Without what the runtime could not carry, or would pass on to the model as it is."""
    problems = [image_problem(image) for image in output.images]
    text, size_gaps = (None, []) if output.text is None else within_limit(encodable(output.text))
    return dataclasses.replace(
        output,
        text=text,
        error=output.error and encodable(output.error),
        images=[image for image, bad in zip(output.images, problems, strict=True) if not bad],
        gaps=[*output.gaps, *size_gaps, *filter(None, problems)],
    )

"""The hooks and permission requests through which each tool call passes."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from aitest_engine.capture import events as ev
from aitest_engine.errors import RunStopped
from aitest_engine.guards.paths import Boundary
from aitest_engine.guards.permissions import EDITING_TOOLS, SHELL_TOOLS, decide
from aitest_engine.session.run import Run
from aitest_engine.session.setup import Setup
from aitest_engine.threads import CallbackError
from aitest_evidence import Permission, to_json_value

Hook = Callable[[dict[str, Any], Any], Awaitable[Any]]

# These only wait for a subagent, so they have no work of their own to finish.
_WAITING_TOOLS = ("task", "read_agent", "write_agent")


class ToolGate:
    """Runs the user's hooks, then the limits and the guards.

    The runtime has no hook before a model request, but it waits for each of these. So a run that
    is over a limit is held here until it is aborted, and makes no further request.
    """

    def __init__(self, setup: Setup, boundary: Boundary, run: Run) -> None:
        self._setup, self._boundary = setup, boundary
        self.asks_permission: set[str] = {*SHELL_TOOLS, *EDITING_TOOLS}
        self.used_tools: set[str] = set()
        self.begin(run)

    def begin(self, run: Run) -> None:
        self._run = run
        self._running: dict[str, str | None] = {}  # The agent of each admitted call.
        self._decisions: dict[bytes, asyncio.Task[Permission]] = {}
        self.released = asyncio.Event()
        """Set once the runtime has taken the abort, so that held hooks can return."""

    def end(self) -> None:
        self.released.set()
        for decision in self._decisions.values():
            decision.cancel()

    def hooks(self) -> dict[str, Hook]:
        hooks: dict[str, Hook] = {n: partial(self._users_hook, n) for n in self._setup.agent.hooks}
        return hooks | {
            "on_user_prompt_submitted": self._before_prompt,
            "on_pre_tool_use": self._before_call,
            "on_post_tool_use": partial(self._after_call, "on_post_tool_use"),
            "on_post_tool_use_failure": partial(self._after_call, "on_post_tool_use_failure"),
        }

    async def permission(self, request: Mapping[str, Any], agent_id: str | None) -> dict[str, str]:
        """The answer for the runtime. It asks twice about a path outside; we decide once."""
        key = msgspec.json.encode(request, order="sorted")
        if key not in self._decisions:
            self._decisions[key] = asyncio.create_task(self._decide(request, agent_id))
        permission = await self._decisions[key]
        if permission.decision == "approved":
            return {"kind": "approve-once"}
        return {"kind": "reject", "feedback": permission.reason}  # With feedback the model goes on.

    def call_ended(self, call_id: str) -> None:
        """A call that was denied, or does not exist, ends without a hook."""
        if self._running.pop(call_id, ...) is not ... and self._run.stopped and not self._running:
            self._run.halted.set()
        if self._decisions and not self._running:
            self._decisions.clear()

    async def _decide(self, request: Mapping[str, Any], agent_id: str | None) -> Permission:
        run = self._run
        permission = await decide(request, self._setup.agent, self._boundary, run.caller)
        run.note(permission, agent_id)
        return permission

    async def _users_hook(self, name: str, given: dict[str, Any], context: Any) -> Any:
        hook = self._setup.agent.hooks.get(name)
        try:
            return hook and await self._run.caller.call(hook, given, context)
        except CallbackError as error:
            if name == "on_pre_tool_use":
                return _deny(f"the hook raised {error}")
            self._run.stop(RunStopped("execution_error", f"The hook {name} raised {error}"))
            return None

    async def _before_prompt(self, given: dict[str, Any], context: Any) -> Any:
        answer = await self._users_hook("on_user_prompt_submitted", given, context)
        self._run.reserve_turn(given.get("agentId"))
        await self._hold_if_stopped(given.get("agentId"))
        return answer

    async def _before_call(self, given: dict[str, Any], context: Any) -> dict[str, Any]:
        run, call_id, agent_id = self._run, given["toolCallId"], given.get("agentId")
        answer = await self._users_hook("on_pre_tool_use", given, context)
        answer = dict(answer) if isinstance(answer, Mapping) else {}
        async with run.turn_of(call_id):
            if answer.get("modifiedArgs") is not None:
                run.note(
                    ev.ArgumentsUsed(call_id, to_json_value(answer["modifiedArgs"])[0]), agent_id
                )
            if answer.get("permissionDecision") == "deny" and not run.stopped:
                return answer
            if not run.stopped:
                run.spend(run.budget.take_call)
        if run.stopped:
            run.note(ev.Refused(call_id, run.stopped.message), agent_id)
            await self._hold_if_stopped(agent_id)
            return _deny(run.stopped.message)
        run.note(ev.Admitted(call_id), agent_id)
        self.used_tools.add(given["toolName"])
        if given["toolName"] not in _WAITING_TOOLS:
            self._running[call_id] = agent_id
        # A hook's `allow` skips the request for permission, and with it the guards.
        if answer.get("permissionDecision") == "allow":
            del answer["permissionDecision"]
        if self._setup.has_foreign_hooks and given["toolName"] in self.asks_permission:
            answer["permissionDecision"] = "ask"
        return answer

    async def _after_call(self, name: str, given: dict[str, Any], context: Any) -> Any:
        run, call_id, agent_id = self._run, given.get("toolCallId", ""), given.get("agentId")
        if self._setup.has_foreign_hooks:
            run.note(ev.ArgumentsUsed(call_id, given["toolArgs"]), agent_id)
        answer = await self._users_hook(name, given, context)
        if isinstance(answer, Mapping) and "modifiedResult" in answer:
            run.note(ev.WholeOutput(call_id, given["toolResult"]["textResultForLlm"]), agent_id)
        self._running.pop(call_id, None)
        if run.stopped:
            run.note(ev.Held(call_id, _completion(call_id, given)), agent_id)
        await self._hold_if_stopped(agent_id)
        return answer

    async def _hold_if_stopped(self, agent_id: str | None) -> None:
        """Keep this agent from its next request, unless a call of its own will still do that."""
        if self._run.stopped and agent_id not in self._running.values():
            if not self._running:
                self._run.halted.set()
            await self.released.wait()


def _deny(reason: str) -> dict[str, Any]:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _completion(call_id: str, after_call: Mapping[str, Any]) -> ev.ToolCompleted:
    if "error" in after_call:
        return ev.ToolCompleted(call_id, False, error=ev.ToolError(str(after_call["error"])))
    result = after_call["toolResult"]
    output = msgspec.convert({**result, "content": result["textResultForLlm"]}, ev.Output)
    return ev.ToolCompleted(call_id, True, output)

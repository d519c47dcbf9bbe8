"""The hooks and permission requests through which each tool call passes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
import msgspec

from aitest_engine.callbacks import CallbackError
from aitest_engine.capture import events as ev
from aitest_engine.config.permission_request import SdkPermissionHandler
from aitest_engine.errors import RunStopped
from aitest_engine.guards.answers import without_listed_evals
from aitest_engine.guards.permissions import decide
from aitest_engine.runtime.sdk_permissions import ASKED_BY_RULE, ask_sdk_handler
from aitest_engine.session.confinement import Confiner
from aitest_engine.session.denials import Denials
from aitest_engine.session.failures import unexpected
from aitest_engine.session.hook_answers import BadAnswer, checked_answer
from aitest_engine.session.intervening import Interventions, last_reply_takes_a_skill
from aitest_engine.session.message import Message
from aitest_engine.session.setup import Setup
from aitest_engine.session.skill_shield import SkillShield
from aitest_engine.session.subagent_watch import SubagentWatch
from aitest_engine.wire.injected_errors import MARK
from aitest_evidence import Permission
from aitest_evidence.records.result import SKILL_TOOL

Hook = Callable[[dict[str, Any], Any], Awaitable[dict[str, Any] | None]]

# These only wait for a subagent, so they have no work of their own to finish.
_WAITING_TOOLS = ("task", "read_agent", "write_agent")
_AFTER_CALLS = ("on_post_tool_use", "on_post_tool_use_failure")
_WITHHELD = "The output was withheld, since it could not be checked."


@dataclass
class _Decision:
    deciding: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    permission: Permission | None = None


class ToolHooks:
    """Runs the user's hooks, then the limits and the guards."""

    def __init__(
        self,
        setup: Setup,
        confiner: Confiner,
        shield: SkillShield,
        message_in_flight: Callable[[], Message],
        subagents: SubagentWatch,
        interventions: Interventions,
    ) -> None:
        self._subagents, self._interventions = subagents, interventions
        self._last_check: Callable[[], Awaitable[None]] | None = None
        self._setup, self._confiner, self._shield = setup, confiner, shield
        self._message_in_flight = message_in_flight
        self.denials = Denials()
        self._admitted_tools: set[str] = set()
        self._decisions: dict[object, dict[bytes, _Decision]] = defaultdict(dict)  # By call.

    def admitted_any(self, tools: Iterable[str]) -> bool:
        return not self._admitted_tools.isdisjoint(tools)

    def check_at_the_first_prompt(self, check: Callable[[], Awaitable[None]]) -> None:
        """For a part of the preflight that must wait until the runtime has taken a prompt."""
        self._last_check = check

    def for_the_sdk(self) -> dict[str, Hook]:
        hooks: dict[str, Hook] = {n: partial(self._users_hook, n) for n in self._setup.agent.hooks}
        hooks["on_user_prompt_submitted"] = self._before_prompt
        hooks["on_pre_tool_use"] = self._before_call
        hooks |= {name: partial(self._after_call, name) for name in _AFTER_CALLS}
        return {name: partial(self._failing_closed, name, hook) for name, hook in hooks.items()}

    async def _failing_closed(
        self, name: str, hook: Hook, given: dict[str, Any], context: Any
    ) -> dict[str, Any] | None:
        """The SDK would swallow an exception, and go on as if there were no guards."""
        message = self._message_in_flight()
        try:
            return await hook(given, context) or None
        except Exception as error:
            cause = f"The checks in the hook {name} failed: {error!r}"
        agent_id = given.get("agentId")
        message.log.note(ev.Gap(cause), agent_id)
        message.stop(RunStopped("execution_error", cause))
        if name == "on_user_prompt_submitted":
            await message.hold_prompt_if_stopped(agent_id)
            return _block(cause)
        if name == "on_pre_tool_use":
            message.log.note(ev.Refused(given.get("toolCallId", ""), cause), agent_id)
            await message.hold()
            return _deny(cause)
        if name in _AFTER_CALLS:
            await message.hold()
            # Or the conversation's next message would show it to the model.
            return {"modifiedResult": {"textResultForLlm": _WITHHELD, "resultType": "failure"}}
        return None

    async def denial(self, request: Mapping[str, Any], agent_id: str | None) -> str | None:
        """Why a request is denied, or None. The runtime asks twice about a path outside."""
        request = {name: value for name, value in request.items() if name != ASKED_BY_RULE}
        key = msgspec.json.encode(request, order="sorted")
        decision = self._decisions[request.get("toolCallId")].setdefault(key, _Decision())
        async with decision.deciding:
            permission = decision.permission or await self._decide(request, agent_id)
            decision.permission = permission
        return None if permission.decision == "approved" else permission.reason

    def forget_decisions(self, call_id: str) -> None:
        for call in (call_id, None):
            self._decisions.pop(call, None)

    async def _decide(self, request: Mapping[str, Any], agent_id: str | None) -> Permission:
        message, agent = self._message_in_flight(), self._setup.agent
        handler: Any = agent.on_permission
        if isinstance(handler, SdkPermissionHandler):
            handler = partial(ask_sdk_handler, handler.function)
        ask = partial(message.caller.call, handler) if handler else None
        permission = await decide(request, self._confiner, ask, auto_confirm=agent.auto_confirm)
        message.log.note(permission, agent_id)
        if permission.decision == "denied" and (call_id := permission.call_id):
            denial = permission.reason
            await self._interventions.ends_the_run(message, call_id, agent_id, denial=denial)
            if message.stopped:  # No hook follows a denial, so this is the last place to hold it.
                message.call_ran(call_id, agent_id)
                await message.hold_if_stopped(agent_id)
        return permission

    async def _users_hook(self, name: str, given: dict[str, Any], context: Any) -> dict[str, Any]:
        message, hook = self._message_in_flight(), self._setup.agent.hooks.get(name)
        try:
            return checked_answer(await message.caller.call(hook, given, context)) if hook else {}
        except CallbackError as error:
            failure = f"raised {error}"
        except BadAnswer as error:
            failure = f"returned {error}"
        if name == "on_pre_tool_use":
            return _deny(f"the hook {failure}")
        cause = f"The hook {name} {failure}"
        message.stop(RunStopped("execution_error", cause))
        # Or the conversation's next message would show the model what the hook was to change.
        return _block(cause) if name == "on_user_prompt_submitted" else {}

    async def _before_prompt(self, given: dict[str, Any], context: Any) -> dict[str, Any]:
        message = self._message_in_flight()
        if self._last_check and not given.get("agentId"):
            try:
                await self._last_check()
                self._last_check = None
            except Exception as error:
                message.stop(unexpected(error, started=False))
        prompt = without_listed_evals(given["prompt"])  # It holds the skills of a subagent.
        answer = await self._users_hook(
            "on_user_prompt_submitted", given | {"prompt": prompt}, context
        )
        if prompt != given["prompt"]:
            answer.setdefault("modifiedPrompt", prompt)
        message.reserve_turn(given.get("agentId"))
        await message.hold_prompt_if_stopped(given.get("agentId"))
        return answer

    async def _before_call(self, given: dict[str, Any], context: Any) -> dict[str, Any]:
        message, tool = self._message_in_flight(), given["toolName"]
        call_id, agent_id = given["toolCallId"], given.get("agentId")
        answer = await self._users_hook("on_pre_tool_use", given, context)
        await message.wait_in_line(call_id, agent_id)
        if "modifiedArgs" in answer:
            message.log.note(ev.ArgumentsUsed(call_id, answer["modifiedArgs"]), agent_id)
        if skipped := await self._why_not_to_run(message, answer, tool, call_id, agent_id):
            return skipped
        self._admitted_tools.add(tool)
        self.denials.expect(call_id, agent_id)
        if tool == "task":
            await self._subagents.begin(message)
        # A hook's `allow` skips the request for permission, and with it the guards.
        if answer.get("permissionDecision") == "allow":
            del answer["permissionDecision"]
        return answer

    async def _why_not_to_run(
        self, message: Message, users: dict[str, Any], tool: str, call_id: str, agent_id: str | None
    ) -> dict[str, Any] | None:
        """The answer for a call that the user's hook, a limit or a fault keeps from running."""
        takes_a_skill = last_reply_takes_a_skill(message, agent_id)
        if users.get("permissionDecision") == "deny" and (takes_a_skill or not message.stopped):
            reason = users.get("permissionDecisionReason") or "Denied by a hook."
            if await self._interventions.ends_the_run(message, call_id, agent_id, denial=reason):
                message.log.note(ev.Refused(call_id, reason), agent_id)
                await message.hold_if_stopped(agent_id)
            return users
        if takes_a_skill and tool == SKILL_TOOL:
            message.let_run(call_id, agent_id)
        elif refusal := message.admit(call_id, agent_id, only_waits=tool in _WAITING_TOOLS):
            if not takes_a_skill:  # Or that call's own hook will hold the agent.
                await message.hold_if_stopped(agent_id)
            return _deny(refusal.message)
        if (error := self._interventions.fault(tool)) is None:
            return None
        message.log.note(ev.Injected(call_id, error), agent_id)
        message.call_ran(call_id, agent_id)
        await self._interventions.ends_the_run(message, call_id, agent_id, injected_error=error)
        await message.hold_if_stopped(agent_id)
        return _deny(MARK + error)

    async def _after_call(self, name: str, given: dict[str, Any], context: Any) -> dict[str, Any]:
        message = self._message_in_flight()
        call_id, agent_id = given.get("toolCallId", ""), given.get("agentId")
        if "error" in given:
            await message.wait_for_its_reply(call_id, agent_id)
        if self._setup.has_foreign_hooks:
            message.log.note(ev.ArgumentsUsed(call_id, given["toolArgs"]), agent_id)
        unscreened, given = given, self._shield.screened(given)
        if leak := self._shield.leak(given):
            message.log.note(ev.Gap(leak), agent_id)
        answer = await self._users_hook(name, given, context)
        if "modifiedResult" in answer and "toolResult" in given:
            whole = ev.WholeOutput(call_id, given["toolResult"]["textResultForLlm"])
            message.log.note(whole, agent_id)
        if given != unscreened:  # For a part that the answer lacks, the runtime keeps its own.
            answer["modifiedResult"] = given["toolResult"] | answer.get("modifiedResult", {})
        if agent_id:  # Its log may have tokens that count against a limit.
            await self._subagents.catch_up(message)
        if self._setup.agent.stop_when:
            completed = _completion(call_id, given)
            await self._interventions.ends_the_run(message, call_id, agent_id, completed=completed)
        message.call_ran(call_id, agent_id)
        if message.stopped:
            message.log.note(ev.Held(call_id, _completion(call_id, given)), agent_id)
        elif not self._setup.has_foreign_hooks_after_calls:
            message.log.note(ev.Ran(call_id), agent_id)
        await message.hold_if_stopped(agent_id)
        return answer


def _deny(reason: str) -> dict[str, Any]:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _block(reason: str) -> dict[str, Any]:
    return {"decision": "block", "reason": reason}


def _completion(call_id: str, after_call: Mapping[str, Any]) -> ev.ToolCompleted:
    if "error" in after_call:
        return ev.ToolCompleted(call_id, False, error=ev.ToolError(str(after_call["error"])))
    result = after_call["toolResult"]
    output = msgspec.convert({**result, "content": result["textResultForLlm"]}, ev.Output)
    return ev.ToolCompleted(call_id, True, output)

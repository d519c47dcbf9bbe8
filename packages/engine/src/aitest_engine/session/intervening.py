"""Carries out an agent's `faults` and `stop_when`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any

from aitest_engine.callbacks import CallbackError
from aitest_engine.capture import events as ev
from aitest_engine.capture.calls import CallState, build_call
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.guards.limits import OutOfReplies
from aitest_engine.models.protocol import Model
from aitest_engine.session.message import Message
from aitest_evidence.records.result import SKILL_TOOL, with_same_job


class Interventions:
    def __init__(self, agent: AgentConfig, model: Model) -> None:
        self._agent, self._model = agent, model
        self._offered: Collection[str] = ()
        self._injected: Counter[int] = Counter()

    def note_tools(self, offered: Collection[str]) -> None:
        self._offered = offered

    def fault(self, tool: str) -> str | None:
        """The error with which this call is to fail. A tool's faults come one after another."""
        for index, fault in enumerate(self._agent.faults):
            names = {fault.tool} if fault.tool in self._offered else with_same_job(fault.tool)
            if tool in names and self._injected[index] != fault.times:
                self._injected[index] += 1
                return fault.error
        return self._model.fault(tool)

    async def ends_the_run(
        self, message: Message, call_id: str, agent_id: str | None, **ending: Any
    ) -> bool:
        """Put a call that has ended to `stop_when`. `ending` has the fields of its `CallState`."""
        if self._agent.stop_when is None or message.stopped:
            return False
        if (state := _state_of(message, call_id, agent_id, ending)) is None:
            return False
        try:
            if await message.caller.call(self._agent.stop_when, build_call(state)):
                why = f"The run was ended as planned, by a call of {state.request.name}."
                message.stop_after_calls(RunStopped("stopped", why))
        except CallbackError as error:
            message.stop_after_calls(RunStopped("execution_error", f"stop_when raised {error}"))
        return message.stopped is not None


def _state_of(
    message: Message, call_id: str, agent_id: str | None, ending: dict[str, Any]
) -> CallState | None:
    found: dict[str, Any] = {}
    for event in (each for each in reversed(message.log.events) if each.agent_id == agent_id):
        match event.payload:
            case ev.WholeOutput() as whole if whole.call_id == call_id:
                found["whole"] = whole
            case ev.ArgumentsUsed() as used if used.call_id == call_id:
                found.setdefault("arguments_used", used.arguments)
            case ev.AssistantMessage(tool_requests=requests):
                for request in (each for each in requests if each.tool_call_id == call_id):
                    return CallState(request, **found, **ending)
    return None


def last_reply_takes_a_skill(message: Message, agent_id: str | None) -> bool:
    """For a trigger test's last reply, whose other calls need not run, since no reply follows."""
    if not isinstance(message.stopped, OutOfReplies):
        return False
    own = (each.payload for each in reversed(message.log.events) if each.agent_id == agent_id)
    last = next((each for each in own if isinstance(each, ev.AssistantMessage)), None)
    return last is not None and any(request.name == SKILL_TOOL for request in last.tool_requests)

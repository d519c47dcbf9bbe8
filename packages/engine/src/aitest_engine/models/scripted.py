"""Plays a `ScriptedModel` for one session."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable

from aitest_engine.callbacks import CallbackError, as_callback_error, awaited, in_thread
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.models.protocol import Origin, Route
from aitest_engine.models.stand_in import StandIn, stand_in_route
from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_engine.wire.script import CheckedScript, ScriptedModel, ScriptFunction, script_label
from aitest_engine.wire.steps import Step, as_reply


class ScriptPlayer(StandIn):
    source = "scripted"

    def __init__(self, agent: AgentConfig, scripts: ScriptedModel) -> None:
        self._agent, self._scripts = agent, scripts
        self._played: Counter[str | None] = Counter()

    def route(self, token: str | None) -> Route:
        return stand_in_route(self._agent, self._agent.model)

    async def reply_to(self, request: ModelRequest, origin: Origin) -> Reply:
        script, label = self._script_for(origin), script_label(origin.agent_name)
        if callable(script):
            return await _ask(script, request, label)
        position = self._played[origin.agent_id]
        if position == len(script):
            raise _ran_out(len(script), request, label)
        self._played[origin.agent_id] += 1
        return script[position]

    def _script_for(self, origin: Origin) -> CheckedScript:
        if origin.agent_id is None:
            return self._scripts.main
        subagents = self._scripts.subagents
        if origin.agent_name in subagents:
            return subagents[origin.agent_name]
        raise RunStopped(
            "execution_error",
            f"The subagent {origin.agent_name!r} has no script. Give it one with"
            f" ScriptedModel(..., subagents={{{origin.agent_name!r}: [...]}})."
            f" Subagents with a script: {', '.join(map(repr, subagents)) or 'none'}.",
        )


def _ran_out(steps: int, request: ModelRequest, label: str) -> RunStopped:
    return RunStopped(
        "execution_error",
        f"The scripted model ran out of steps: it was asked for step {steps + 1} of {label}, which"
        f" has {steps}. Each prompt needs steps that end with say(...)."
        + (f" The last tool result was {request.last_result!r:.200}" if request.turn else ""),
    )


async def _ask(function: ScriptFunction, request: ModelRequest, label: str) -> Reply:
    def start() -> Step | Awaitable[Step]:
        with as_callback_error():
            return function(request)

    try:
        step = await in_thread(start)
        with as_callback_error():
            return as_reply(await awaited(step), "Its return value")
    except CallbackError as error:
        message = f"The function given as {label} failed: {error}"
        raise RunStopped("execution_error", message) from error

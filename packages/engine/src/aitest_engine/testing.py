"""A scripted stand-in for the model. The runtime, the tools and the guards stay real."""

from __future__ import annotations

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from aitest_engine.errors import RunStopped
from aitest_engine.threads import in_daemon_thread
from aitest_engine.wire.messages import ModelRequest, Reply, Usage
from aitest_engine.wire.stand_in import Origin, StandIn
from aitest_engine.wire.steps import Step, as_reply, call, say

__all__ = ["ModelRequest", "ScriptedModel", "Step", "Usage", "call", "say"]

_Function = Callable[[ModelRequest], Step | Awaitable[Step]]
Script = Sequence[Step] | _Function


class ScriptedModel:
    """A `provider` that plays a script: a list of steps, or a function from a request to a step.

    `subagents` has a script for each subagent, by name. Every session and every subagent starts
    at its first step, so one model can serve many runs at once.
    """

    def __init__(self, script: Script, *, subagents: Mapping[str, Script] | None = None) -> None:
        if not isinstance(subagents, Mapping | None):
            raise TypeError(f"subagents must map each name to its script, not {subagents!r}.")
        self._main = _checked(script, None)
        self._subagents = {name: _checked(each, name) for name, each in (subagents or {}).items()}

    def responder(self) -> StandIn:
        """What answers one session's requests, from the first step on."""
        played: Counter[str | None] = Counter()

        async def answer(request: ModelRequest, origin: Origin) -> Reply:
            script = self._script_for(origin)
            if callable(script):
                return await _ask(script, request, _label(origin.agent_name))
            position = played[origin.agent_id]
            if position == len(script):
                raise _ran_out(len(script), request, _label(origin.agent_name))
            played[origin.agent_id] += 1
            return script[position]

        return StandIn(answer)

    def _script_for(self, origin: Origin) -> list[Reply] | _Function:
        if origin.agent_id is None:
            return self._main
        if origin.agent_name in self._subagents:
            return self._subagents[origin.agent_name]
        raise RunStopped(
            "execution_error",
            f"The subagent {origin.agent_name!r} has no script. Give it one with"
            f" ScriptedModel(..., subagents={{{origin.agent_name!r}: [...]}})."
            f" Subagents with a script: {', '.join(map(repr, self._subagents)) or 'none'}.",
        )


def _label(subagent: str | None) -> str:
    return "the script" if subagent is None else f"the script of subagent {subagent!r}"


def _checked(script: Script, subagent: str | None) -> list[Reply] | _Function:
    label = _label(subagent)
    if callable(script):
        return script
    if isinstance(script, str) or not isinstance(script, Sequence):
        raise TypeError(f"Expected a list of steps or a function as {label}, not {script!r}.")
    return [as_reply(step, f"Step {n} of {label}") for n, step in enumerate(script, start=1)]


def _ran_out(steps: int, request: ModelRequest, label: str) -> RunStopped:
    return RunStopped(
        "execution_error",
        f"The scripted model ran out of steps: it was asked for step {steps + 1} of {label}, which"
        f" has {steps}. Each prompt needs steps that end with say(...)."
        + (f" The last tool result was {request.last_result!r:.200}" if request.turn else ""),
    )


async def _ask(function: _Function, request: ModelRequest, label: str) -> Reply:
    def start() -> Step | Awaitable[Step]:
        with _failure_stops_run(label):
            return function(request)

    step = await in_daemon_thread(start)
    with _failure_stops_run(label):
        return as_reply(await step if inspect.isawaitable(step) else step, "Its return value")


@contextmanager
def _failure_stops_run(label: str) -> Iterator[None]:
    try:
        yield
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:  # pytest.fail() and sys.exit() raise no plain Exception.
        message = f"The function given as {label} failed: {type(error).__name__}: {error}"
        raise RunStopped("execution_error", message) from error

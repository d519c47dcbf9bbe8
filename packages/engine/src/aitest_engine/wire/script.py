"""`ScriptedModel`: the replies that a test gives in place of a model's."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence

from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_engine.wire.steps import Step, as_reply

ScriptFunction = Callable[[ModelRequest], Step | Awaitable[Step]]
Script = Sequence[Step] | ScriptFunction
CheckedScript = list[Reply] | ScriptFunction


class ScriptedModel:
    """A `provider` that plays a script: a list of steps, or a function from a request to a step.

    `subagents` has a script for each subagent, by name. Every session and every subagent starts
    at its first step, so one model can serve many runs at once.
    """

    def __init__(self, script: Script, *, subagents: Mapping[str, Script] | None = None) -> None:
        if not isinstance(subagents, Mapping | None):
            raise TypeError(f"subagents must map each name to its script, not {subagents!r}.")
        self.main = _checked(script, None)
        self.subagents = {name: _checked(each, name) for name, each in (subagents or {}).items()}


def script_label(subagent: str | None) -> str:
    return "the script" if subagent is None else f"the script of subagent {subagent!r}"


def _checked(script: Script, subagent: str | None) -> CheckedScript:
    label = script_label(subagent)
    if callable(script):
        return script
    if isinstance(script, str) or not isinstance(script, Sequence):
        raise TypeError(f"Expected a list of steps or a function as {label}, not {script!r}.")
    return [as_reply(step, f"Step {n} of {label}") for n, step in enumerate(script, start=1)]

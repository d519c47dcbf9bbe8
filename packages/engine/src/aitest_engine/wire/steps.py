"""The steps of a script, each checked where it is written."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from aitest_engine.wire.messages import NO_TOKENS, Call, Reply, Usage

Step = Reply | Call | Sequence[Call]


def call(tool_name: str, text: str | None = None, /, **arguments: Any) -> Call:
    """Call a tool with these arguments, or a free-form tool such as `apply_patch` with text."""
    if not isinstance(tool_name, str) or not tool_name:
        raise TypeError(f"call() takes the tool's name first, not {tool_name!r}.")
    if text is not None and (arguments or not isinstance(text, str)):
        raise TypeError(
            f"call({tool_name!r}) takes either keyword arguments or, for a free-form tool, one"
            " string. Pass a dict as **arguments."
        )
    return Call(tool_name, _as_json(arguments if text is None else text, f"call({tool_name!r})"))


def say(
    text: str | None,
    *calls: Call,
    reasoning: str | None = None,
    usage: Usage | None = NO_TOKENS,
) -> Reply:
    """Reply with text. Alone it ends the agent's work on the prompt; with calls, they run next.

    `text` may be None beside calls. `usage=None` acts as a provider that reports no usage.
    """
    if not (isinstance(text, str) or (text is None and calls)):
        raise TypeError(f"say() takes a string first, or None and then calls, not {text!r}.")
    if not all(isinstance(each, Call) for each in calls):
        raise TypeError(f"After its text, say() takes only call(...) steps, not {calls!r}.")
    if not isinstance(reasoning, str | None):
        raise TypeError(f"reasoning must be a string, not {reasoning!r}.")
    if not isinstance(usage, Usage | None):
        raise TypeError(f"usage must be Usage(input_tokens, output_tokens) or None, not {usage!r}.")
    text, reasoning = _as_json([text, reasoning], "say()")
    return Reply(text=text, calls=calls, reasoning=reasoning, usage=usage)


def as_reply(step: object, label: str) -> Reply:
    """The reply that a step stands for. `label` names the step in an error."""
    match step:
        case Reply():
            return step
        case Call():
            return Reply(calls=(step,))
        case [_, *_]:
            calls = tuple(each for each in step if isinstance(each, Call))
            if len(calls) == len(step):
                return Reply(calls=calls)
    raise TypeError(
        f"{label} must be say(...), call(...) or a list of calls to make at once, not {step!r}."
    )


def _as_json(value: object, label: str) -> Any:
    """A copy as a model would send it, with paths as strings."""
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False, default=_path_text)
        return json.loads(text.encode())
    except (TypeError, ValueError) as error:
        raise TypeError(f"{label} was given something that is not JSON: {error}.") from None


def _path_text(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a value of type {type(value).__name__}")

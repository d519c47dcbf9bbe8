"""Shows how a changed input differs, as far as the recording has its text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from aitest_engine.config.fields import AgentConfig
from aitest_engine.models.protocol import Inputs
from aitest_engine.models.replay.advice import short_diff, suggested_patterns, suggestion
from aitest_engine.models.replay.differences import masked
from aitest_engine.models.replay.recorded import instruction_texts, prompt_of
from aitest_engine.models.replay.translation import Translation
from aitest_engine.models.replay.validity import input_name
from aitest_evidence import EvalResult, ToolInfo

_MOST_SHOWN = 3
_NO_PATTERN_HELPS = (
    "A value here cannot be ignored. If it differs on every run, move it to the prompt, and give it"
    " to replay_ignore."
)


def input_diffs(
    changed: Iterable[str],
    recorded: EvalResult,
    inputs: Inputs,
    agent: AgentConfig,
    translation: Translation,
) -> str:
    """`changed` has keys of `input_digests`. Each diff begins a new line."""

    def diffs() -> Iterator[str]:
        for key in changed:
            then, now = _texts(key, recorded, inputs, agent)
            if then is None or now is None:
                continue
            ignore = [re.compile(each) for each in agent.replay_ignore if key == "prompt"]
            expected, found = (
                masked(translation.redactor.text(translation.plain(text)), ignore)
                for text in (translation.text(then), now)
            )
            if expected != found:
                lines = [f"In {input_name(key)}:", *short_diff(expected, found)]
                yield "\n".join(["", *lines, *filter(None, [_advice(key, expected, found)])])

    return "".join(islice(diffs(), _MOST_SHOWN))


def texts_of_inputs(inputs: Inputs, agent: AgentConfig) -> Iterator[str]:
    """What the model is given to start with, other than in files."""
    yield from (inputs.prompt.text, agent.instructions or "")
    yield from (text for _, text in inputs.instruction_files)
    yield from (str(custom.get("prompt")) for custom in agent.custom_agents)
    yield from (f"{tool.description} {tool.input_schema}" for tool in inputs.tools)
    yield str(agent.extra_config.get("system_message"))


def _advice(key: str, expected: str, found: str) -> str | None:
    if key == "prompt":
        return suggestion(expected, found)
    return _NO_PATTERN_HELPS if suggested_patterns(expected, found) else None


def _texts(
    key: str, recorded: EvalResult, inputs: Inputs, agent: AgentConfig
) -> tuple[str | None, str | None]:
    """The recorded one and today's. None is not known."""
    kind, _, name = key.partition(":")
    settings = recorded.configuration or {}
    if key == "prompt":
        return prompt_of(recorded), inputs.prompt.text
    if key == "instructions":
        return settings.get("instructions") or "", agent.instructions or ""
    if kind == "tool":
        return _definition(recorded.available_tools or (), name), _definition(inputs.tools, name)
    if kind == "agent":
        then, now = (
            next((each for each in listed if each.get("name") == name), {})
            for listed in (settings.get("custom_agents") or (), agent.custom_agents)
        )
        saved = [part for part in then if part in now]
        return _as_lines((p, then[p]) for p in saved), _as_lines((p, now[p]) for p in saved)
    if kind == "instructions":
        return _instruction_file(name, recorded, inputs.instruction_files)
    return None, None


def _definition(tools: Sequence[ToolInfo], name: str) -> str | None:
    tool = next((tool for tool in tools if tool.name == name and tool.input_schema), None)
    if tool is None:
        return None
    return _as_lines([("description", tool.description), ("parameters", tool.input_schema)])


def _as_lines(parts: Iterable[tuple[str, object]]) -> str:
    return "\n".join(
        f"{label}: {part if isinstance(part, str) else _as_json(part)}" for label, part in parts
    )


def _as_json(value: object) -> str:
    return json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False, default=str)


def _instruction_file(
    name: str, recorded: EvalResult, files: Sequence[tuple[str, str]]
) -> tuple[str | None, str | None]:
    then = instruction_texts(recorded)
    now = [(file, text.replace("\r\n", "\n").rstrip("\n")) for file, text in files]
    gone = [text for text in then if text not in (today for _, today in now)]
    new = next((text for file, text in now if file == name and text not in then), None)
    return (most_alike(new, gone) if gone and new is not None else None), new


def most_alike(text: str, others: list[str]) -> str:
    """The one with the most lines in common and, of those, the nearest in length."""
    lines = set(text.splitlines())
    return max(
        others, key=lambda it: (len(lines.intersection(it.splitlines())), -abs(len(it) - len(text)))
    )

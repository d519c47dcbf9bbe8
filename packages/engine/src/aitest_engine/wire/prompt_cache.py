"""Takes from the start of a model request what differs in each run, so that runs share its cache.

The SDK's transforms of the system prompt would not do: they reach neither a subagent's prompt nor
the cache's key, and what they moved into the conversation would be lost when it is compacted.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import msgspec

from aitest_engine.wire.messages import Wire
from aitest_engine.wire.reading import Json, conversation_in

# Whole sections, since their other lines say what the paths are.
_SECTION = re.compile(r"^<(environment_context|session_context)>.*?</\1>\n*", re.S | re.M)
_SYSTEM_ROLES = ("system", "developer")
_CACHE_KEY = "prompt_cache_key"


def make_shareable(wire: Wire, body: Json, folders: Sequence[Path]) -> str | None:
    """Change `body`, and return the reminder that now opens its conversation, if it needs one.

    A section moves only if it names one of the run's `folders`, so the user's own text stays.
    """
    paths = {form for folder in folders for form in (str(folder), folder.as_posix())}
    moved: list[str] = []

    def take(section: re.Match[str]) -> str:
        if not any(path in section[0] for path in paths):
            return section[0]
        moved.append(section[0].rstrip("\n"))
        return ""

    messages = conversation_in(wire, body)
    system = list(takewhile(lambda message: message.get("role") in _SYSTEM_ROLES, messages))
    shared = []
    for holder, key in _system_contents(body, system):
        if isinstance(holder[key], str):
            holder[key] = _SECTION.sub(take, holder[key])
        else:
            for part in (part for part in holder[key] if "text" in part):
                part["text"] = _SECTION.sub(take, part["text"])
            # Anthropic refuses an empty part.
            holder[key] = [part for part in holder[key] if part.get("text") != ""]
        shared.append(holder[key])
    if _CACHE_KEY in body:  # OpenAI routes by it, and the runtime gives each session its own.
        prefix = msgspec.json.encode([body.get("tools"), shared])
        body[_CACHE_KEY] = hashlib.sha256(prefix).hexdigest()[:32]
    if not moved:
        return None
    # Not at the end of the system prompt: many local models are given their tools after that.
    reminder = "<system_reminder>\n{}\n</system_reminder>".format("\n\n".join(moved))
    _open_with(reminder, wire, messages, len(system))
    return reminder


def _system_contents(body: Json, system_messages: list[Json]) -> Iterator[tuple[Json, str]]:
    yield from ((body, key) for key in ("system", "instructions") if body.get(key))
    yield from ((message, "content") for message in system_messages)


def _open_with(text: str, wire: Wire, messages: list[Json], start: int) -> None:
    """Within the first message if it can, since some models refuse two in a row from the user."""
    first = messages[start] if start < len(messages) else {}
    if first.get("role") != "user":
        messages.insert(start, {"role": "user", "content": text})
    elif isinstance(first["content"], str):
        first["content"] = f"{text}\n\n{first['content']}"
    else:
        kind = "input_text" if wire == "responses" else "text"
        first["content"].insert(0, {"type": kind, "text": text})

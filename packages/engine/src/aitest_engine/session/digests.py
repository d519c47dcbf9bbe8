"""A digest of each input of a run, which is the same on another day and in another checkout."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from aitest_engine.guards.redaction import Redactor
from aitest_engine.session.preflight import Inventory
from aitest_engine.session.prompt import Prompt
from aitest_engine.session.setup import Setup
from aitest_engine.tools import adapt_tools

_NOT_PART_OF_A_SKILL = {".git", "__pycache__", "node_modules", ".venv", "evals", ".DS_Store"}
_AGENT_PARTS = ("description", "prompt", "tools", "model", "skills")


def input_digests(
    prompt: Prompt, setup: Setup, inventory: Inventory, redactor: Redactor
) -> dict[str, str]:
    places = {setup.workspace: "workspace"}
    places |= {folder: f"folder {index}" for index, folder in enumerate(setup.under_test)}

    def digest(value: Any) -> str:
        # Redacted first: a secret may change between runs, and its hash would help to guess it.
        text = msgspec.json.encode(redactor.value(value, "", []), order="sorted")
        for place, name in places.items():
            text = text.replace(msgspec.json.encode(str(place))[1:-1], name.encode())
        return hashlib.sha256(text.replace(b"\\r\\n", b"\\n")).hexdigest()

    return {key: digest(value) for key, value in _inputs(prompt, setup, inventory)}


def _inputs(prompt: Prompt, setup: Setup, inventory: Inventory) -> Iterator[tuple[str, Any]]:
    agent = setup.agent
    yield "prompt", prompt.text
    for index, attached in enumerate(prompt.attachments):
        yield (
            f"attachment:{index}",
            _contents(Path(attached["path"])) if "path" in attached else attached,
        )
    yield "model", [agent.model, agent.reasoning_effort, agent.image_detail]
    yield "instructions", [agent.instructions, agent.system_message_mode]
    yield (
        "tool_choice",
        [
            agent.allowed_tools and sorted(agent.allowed_tools),
            sorted(agent.excluded_tools or ()),
            agent.client_mode,
            agent.active_agent,
            agent.ask_user is not None,
        ],
    )
    by_name: dict[str, list[Any]] = {}
    for source in inventory.instructions:
        name = Path(source["sourcePath"]).name
        by_name.setdefault(f"instructions:{name}", []).append(
            [source["content"], source.get("applyTo")]
        )
    yield from by_name.items()
    for skill in inventory.skills.skills if inventory.skills else ():
        if skill.source != "builtin" and skill.enabled and skill.path:
            file = Path(skill.path)  # A plugin's command is one file among others.
            yield f"skill:{skill.name}", _contents(file.parent if file.name == "SKILL.md" else file)
    for custom in inventory.agents:
        yield f"agent:{custom['name']}", [custom.get(part) for part in _AGENT_PARTS]
    # The runtime's own tools are left out, so that a recording survives its upgrades.
    local = {tool.name for tool in adapt_tools(agent.tools)}
    for tool in inventory.tools:
        if tool.server_name or tool.name in local:
            yield f"tool:{tool.name}", [tool.description, tool.input_schema]


def _contents(path: Path) -> Mapping[str, str] | str:
    if not path.is_dir():
        return _file_digest(path)
    files = {}
    for parent, folders, names in os.walk(path):
        folders[:] = set(folders) - _NOT_PART_OF_A_SKILL
        for file in (Path(parent, name) for name in set(names) - _NOT_PART_OF_A_SKILL):
            if file.is_file():
                files[file.relative_to(path).as_posix()] = _file_digest(file)
    return files


def _file_digest(path: Path) -> str:
    info = path.stat()
    return _digest_once(path, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


@lru_cache(maxsize=65536)
def _digest_once(path: Path, *_version: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:  # Git may check a file out with either line ending.
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest()

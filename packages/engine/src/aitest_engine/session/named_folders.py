"""The folders of a run whose paths differ in another run or checkout, each under a fixed name."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from aitest_engine.config.prompt import Prompt
from aitest_engine.folders import StrPath
from aitest_engine.session.preflight import Inventory
from aitest_engine.session.setup import Setup

_LISTS = ("skill_directories", "instruction_directories", "writable_paths")


def named_folders(
    setup: Setup, inventory: Inventory, prompt: Prompt, given: Mapping[str, StrPath]
) -> dict[str, str]:
    """Where two names have one path, the first is the one to use."""
    folders = _folders(setup, inventory, prompt, given)
    paths = ((name, Path(folder).absolute()) for name, folder in folders)
    return {name: str(path) for name, path in paths if path != path.parent}  # Never the root.


def _folders(
    setup: Setup, inventory: Inventory, prompt: Prompt, given: Mapping[str, StrPath]
) -> Iterator[tuple[str, StrPath]]:
    yield "workspace", setup.workspace
    yield "temporary", setup.temporary
    yield "session", setup.scratch
    yield from given.items()
    for skill in inventory.skills.skills if inventory.skills else ():
        if skill.path:
            yield f"skill:{skill.name}", Path(skill.path).parent
    for plugin in setup.plugins:
        yield f"plugin:{plugin.metadata.name}", plugin.path
    for field in _LISTS:
        for index, folder in enumerate(getattr(setup.agent, field)):
            yield f"{field}:{index}", folder
    for index, attached in enumerate(prompt.attachments):
        if "path" in attached:
            yield f"attachment:{index}", attached["path"]
    if sys.prefix != sys.base_prefix:  # Otherwise it may be /usr, which is no place of the tests'.
        yield "venv", sys.prefix

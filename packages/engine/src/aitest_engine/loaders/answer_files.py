"""Finds the evals of the skills and plugins under test. They hold the answers."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from aitest_engine.config.fields import AgentConfig
from aitest_engine.folders import real
from aitest_engine.loaders.plugins import Plugin, load_plugin
from aitest_engine.loaders.skills import skill_files

EVALS = re.compile(r"(tests[/\\])?(evals|evals?\.(json|ya?ml))(?=[/\\]|$)", re.IGNORECASE)
"""Matches the start of a path, from a skill's folder, that leads to its evals."""


def folders_under_test(agent: AgentConfig, plugins: Collection[Plugin]) -> set[Path]:
    """The folder of each skill and each plugin, resolved."""
    files = [file for home in agent.skill_directories for file in skill_files(Path(home))]
    folders = [file.parent for file in files]
    for plugin in plugins:
        folders += plugin.path, *(skill.path for skill in plugin.skills)
    return set(map(real, folders))


def evals_in(folders: Iterable[Path]) -> set[Path]:
    places = (place for folder in folders for place in (folder, folder / "tests"))
    paths = (path for place in places for path in entries_of(place))
    return {real(path) for path in paths if EVALS.fullmatch(path.name) and os.path.exists(path)}


def evals_of(agent: AgentConfig) -> set[Path]:
    plugins = []
    with contextlib.suppress(ValueError):  # The start of the run says what is wrong with it.
        plugins = [load_plugin(path) for path in agent.plugin_directories]
    return evals_in(folders_under_test(agent, plugins))


def entries_of(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []

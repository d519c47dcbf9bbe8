"""What an eval file tests, which only its place in the repository tells."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from aitest_engine.loaders.files import stem
from aitest_engine.loaders.skills import SKILL_FILE, skill_name

EVAL_FOLDERS = ("evals", "tests")
_AGENT_PREFIX = "agent."


@dataclass(frozen=True)
class Layout:
    file: Path
    home: Path | None = None
    """Where its skill is, or would be. Other skills of the same plugin are beside it."""
    skill: str | None = None
    """That skill's name, if it is there."""
    agent: str | None = None
    """The name of the custom agent that it tests instead."""

    def skill_named(self, name: str) -> Path | None:
        """Of a path, only the last part counts, as in skill-validator."""
        return self.home and self.home.parent / Path(name).name

    def agent_named(self, name: str) -> Path | None:
        file = f"{stem(Path(name), 'agent')}.agent.md"
        return self.home and self.home.parent.parent / "agents" / file


def layout_of(file: Path) -> Layout:
    folder = file.parent
    plugins = []
    if folder.parent.parent.name == "tests":  # tests/<plugin>/<skill>
        plugins.append(folder.parent.parent.parent / "plugins" / folder.parent.name)
    if folder.parent.name in EVAL_FOLDERS:  # <plugin>/tests/<skill>
        plugins.append(folder.parent.parent)
    mirrors = [plugin / "skills" / folder.name for plugin in plugins]
    if mirrors and folder.name.startswith(_AGENT_PREFIX):
        return Layout(file, mirrors[0], agent=folder.name.removeprefix(_AGENT_PREFIX))
    around = [each.parent for each in file.parents[:2] if each.name in EVAL_FOLDERS]
    for home in (*mirrors, folder, *around):
        if (home / SKILL_FILE).is_file():
            return Layout(file, home, skill=skill_name(home / SKILL_FILE))
    return Layout(file, mirrors[0] if mirrors else None)

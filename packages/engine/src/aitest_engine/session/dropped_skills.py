"""The skills that the runtime leaves out. Each stops a run, unless `disabled_skills` names it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aitest_engine.errors import RunStopped
from aitest_engine.folders import StrPath
from aitest_engine.loaders import Plugin
from aitest_engine.loaders.skills import SKILL_FILE, skill_files, skill_name
from aitest_evidence import SkillDiscovery


@dataclass(frozen=True)
class DroppedSkill:
    file: Path
    problem: str

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What `disabled_skills` may call it. The path is for one whose other names are taken."""
        return self.file.parent.name, skill_name(self.file), str(self.file.parent)

    def is_among(self, names: Collection[str]) -> bool:
        return any(name in names for name in self.names)


def refusal(dropped: Sequence[DroppedSkill], working: Collection[str]) -> str:
    """The remedy uses no name of a working skill, since that would be disabled too."""
    names = [next(name for name in skill.names if name not in working) for skill in dropped]
    problems = " ".join(skill.problem for skill in dropped)
    return f"{problems} To test the other skills, add {names} to disabled_skills."


def dropped_from_folders(folders: Sequence[StrPath], found: SkillDiscovery) -> list[DroppedSkill]:
    loaded = {Path(skill.path).resolve() for skill in found.skills if skill.path}
    notes = found.errors + found.warnings
    return [skill for folder in folders for skill in _dropped(Path(folder), loaded, notes)]


def _dropped(folder: Path, loaded: set[Path], notes: list[str]) -> Iterator[DroppedSkill]:
    files = skill_files(folder)
    homes = {file.parent for file in files}
    for file in files:
        if file.resolve() not in loaded:
            cause = " ".join(note for note in notes if str(file) in note).rstrip(".")
            cause = cause or "Another skill may have the same name"
            yield DroppedSkill(file, f"The runtime dropped the skill {file}. {cause}.")
    if not files:
        problem = f"skill_directories names {folder}, which has no SKILL.md, nor a folder with one."
        raise RunStopped("startup_error", problem)
    for file in sorted(folder.glob("*/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]")):
        if homes.isdisjoint(file.parents):
            yield DroppedSkill(file, f"The runtime would pass over {file}. Rename it to SKILL.md.")


def dropped_from_plugin(plugin: Plugin) -> list[DroppedSkill]:
    paths = ((plugin.path / fault.partition(": ")[0], fault) for fault in plugin.broken)
    return [DroppedSkill(file, fault) for file, fault in paths if file.name == SKILL_FILE]


def plugin_faults(plugin: Plugin, disabled: Collection[str]) -> str:
    """What is broken in the plugin and was not disabled. Empty if nothing is."""
    skills = dropped_from_plugin(plugin)
    of_skills = {skill.problem for skill in skills}
    faults = [fault for fault in plugin.broken if fault not in of_skills]
    if unexcused := [skill for skill in skills if not skill.is_among(disabled)]:
        faults.append(refusal(unexcused, {skill.name for skill in plugin.skills}))
    return " ".join(faults)

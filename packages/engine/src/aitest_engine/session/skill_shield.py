"""Keeps skills' evals from the model, and tells when a skill under test was not safe from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from aitest_engine.callbacks import in_thread
from aitest_engine.capture.events import Gap
from aitest_engine.capture.log import EventLog
from aitest_engine.folders import real
from aitest_engine.guards.answers import Giveaways, without_listed_evals
from aitest_engine.guards.paths import within
from aitest_engine.guards.permissions import SHELL_TOOLS
from aitest_engine.guards.search_results import SEARCH_TOOLS, without_hidden
from aitest_engine.loaders.answer_files import evals_in
from aitest_engine.session.confinement import Confiner
from aitest_engine.session.setup import Setup
from aitest_engine.session.skill_contents import contents_of, skill_contents
from aitest_evidence import SkillDiscovery
from aitest_evidence.mapping import map_text

_TEXT = "textResultForLlm"
_REMEDY = "Keep the skill outside the working directory and writable_paths."


class SkillShield:
    def __init__(self, setup: Setup, confiner: Confiner) -> None:
        self._setup, self._confiner = setup, confiner
        self._watched: dict[Path, object] = {}
        self._busy: list[Path] = []

    # What the model is shown

    def screened(self, call: dict[str, Any]) -> dict[str, Any]:
        """What the hook after a call is given, without what the model may not see of its result."""
        tool, arguments, result = (
            call["toolName"],
            call["toolArgs"],
            dict(call.get("toolResult", ())),
        )
        if "newMessages" in result:  # A skill, with the list of its files.
            result["newMessages"] = map_text(result["newMessages"], without_listed_evals)
        if result and tool in SEARCH_TOOLS and isinstance(arguments, Mapping):
            result[_TEXT] = without_hidden(tool, arguments, result[_TEXT], self._confiner.boundary)
        return call | {"toolResult": result} if result else call

    def screened_event(self, raw: Mapping[str, Any]) -> Mapping[str, Any]:
        """The runtime reports the system prompt with the evals that `Traffic` takes out of it."""
        if raw.get("type") == "system.message" and self._setup.system_prompt_lists_evals:
            return {**raw, "data": map_text(raw.get("data"), without_listed_evals)}
        return raw

    # What could not be prevented

    def leak(self, call: Mapping[str, Any]) -> str | None:
        """A capture error, if a call that has run read a skill's evals."""
        if not self._setup.evals:
            return None
        arguments = call["toolArgs"]
        file = self._giveaways.file_shown_in(call.get("toolResult", {}).get(_TEXT, ""))
        if not file and call["toolName"] in SHELL_TOOLS and self._confiner.confinement != "sandbox":
            command = str(arguments.get("command") if isinstance(arguments, Mapping) else arguments)
            file = next((file for name, file in self._exposed_files() if name in command), None)
        return f"The agent read {file}, which holds the answers. {_REMEDY}" if file else None

    @cached_property
    def _giveaways(self) -> Giveaways:
        return Giveaways(self._setup.evals)

    def _exposed_files(self) -> Iterator[tuple[str, Path]]:
        """Each file of the evals that a script could open, with the end of its path."""
        for path in self._confiner.boundary.exposed & self._setup.evals:
            for file in filter(Path.is_file, path.iterdir() if path.is_dir() else [path]):
                yield f"{file.parent.name}/{file.name}", file

    def watch(self, found: SkillDiscovery | None, project: Path) -> None:
        """Note what is in each skill that the agent could change. It reads files."""
        self._busy = [real(project), self._setup.workspace]
        skills = (s for s in (found.skills if found else ()) if s.source != "builtin")
        files = (Path(skill.path) for skill in skills if skill.path)
        writable = self._confiner.writable
        self._watched = {file: self._state(file) for file in files if within(real(file), writable)}

    async def note_changes(self, log: EventLog) -> None:
        """Add a capture error for each skill that has changed since `watch`."""
        for file in await in_thread(self._changed) if self._watched else ():
            cause = f"The skill {file} was changed in the run, so later runs would test another."
            log.note(Gap(f"{cause} Restore it. {_REMEDY}"))

    def _changed(self) -> list[Path]:
        return [file for file, before in self._watched.items() if self._state(file) != before]

    def _state(self, file: Path) -> object:
        try:
            file = real(file.parent) / file.name
            evals = evals_in([file.parent])
            # Not evals among which the tests, their evidence or the agent's own files are kept.
            still = (path for path in evals if not any(within(b, [path]) for b in self._busy))
            return skill_contents(file, self._busy), {path: contents_of(path) for path in still}
        except OSError:
            return None

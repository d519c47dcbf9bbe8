"""Finds the paths that a write or a shell command names outside the places allowed to it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from aitest_engine.guards.shell_words import embedded_paths, program_of, segments

_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|fd/\d+)|\$null|NUL")
_VARIABLE = re.compile(r"\$(?:env:)?(\w+)|\$\{(\w+)(?::?-[^}]*)?\}")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.M)
_LEADING_CD = re.compile(r"\s*cd\s+(\S+)\s*(?:&&|;|\n)")


@dataclass(frozen=True, kw_only=True)
class Boundary:
    """Where one session may write."""

    workspace: Path
    writable: Sequence[Path]
    """With the workspace. All are resolved."""
    nameable: Sequence[Path]
    """What a shell command may name as well: the skills and plugins whose scripts it runs."""
    variables: Mapping[str, str]
    """The shell's environment."""

    def outside_write(self, paths: Iterable[str]) -> str | None:
        """The first of `paths` that is not writable."""
        return next((p for p in paths if not _within(self.workspace, p, self.writable)), None)

    def outside_command(self, command: str, reported: Sequence[str] | None) -> str | None:
        """The first path outside that `command` names. `reported` is the runtime's list, if any."""
        simple = list(segments(command))
        places = [*self.writable, *self.nameable]
        visited = [(words[1:] or ["~"])[-1] for words in simple if words[0] in ("cd", "pushd")]
        # `cd sub && make && cd ..` only comes back.
        for path in visited[:-1] if visited[1:] == [".."] else visited:
            if not self._may_name(path, [self.workspace], places):
                return path
        if reported is None:
            reported = [word for words in simple for word in words if "://" not in word]
        programs = [
            p for p in map(program_of, simple) if shutil.which(self.workspace / self._expand(p))
        ]
        starts = self._starting_points(command, visited)
        for path in (*reported, *self._overlooked(simple, reported, places)):
            only_run_or_entered = 0 < command.count(path) <= (programs + visited).count(path)
            if not only_run_or_entered and not self._may_name(path, starts, places):
                return path
        return None

    def _may_name(self, path: str, starts: list[Path], places: list[Path]) -> bool:
        target = self._expand(path.partition("=")[2] if re.match(r"[\w-]+=", path) else path)
        if _HARMLESS_DEVICE.fullmatch(target):
            return True
        return all(_within(start, target, places) for start in starts)

    def _overlooked(
        self, simple: list[list[str]], reported: Sequence[str], places: list[Path]
    ) -> Iterator[str]:
        """Paths in real folders that the runtime does not report, such as those in a script."""
        prints_commands = any({"xargs", "sh", "bash"} & {*words} for words in simple)
        for words in simple:
            if words[0] in ("echo", "printf") and not prints_commands:
                continue
            for word in words:
                if word in reported and os.path.isabs(word):  # noqa: PTH117
                    continue
                # A place may have a space in its name, at which a path would seem to end.
                for place in places:
                    word = word.replace(place.as_posix(), "$TMPDIR")
                for path in embedded_paths(word):
                    if os.path.isdir(self.workspace / Path(self._expand(path + "x")).parent):  # noqa: PTH112 - never raises
                        yield path

    def _starting_points(self, command: str, visited: list[str]) -> list[Path]:
        """Each folder from which a relative path of the command might start."""
        folders = list(
            accumulate(map(self._expand, visited), Path.joinpath, initial=self.workspace)
        )
        if len(visited) == 1 and _LEADING_CD.match(command) and os.path.isdir(folders[1]):  # noqa: PTH112 - never raises
            return folders[1:]
        return folders

    def _expand(self, path: str) -> str:
        values = {**self.variables, "PWD": str(self.workspace)}
        path = _VARIABLE.sub(lambda match: values.get(match[1] or match[2], match[0]), path)
        home = values.get("HOME")
        return home + path[1:] if home and re.match(r"~(/|$)", path) else os.path.expanduser(path)  # noqa: PTH111 - never raises


def written_paths(tool_arguments: Any) -> list[str]:
    """The files that a call of one of the runtime's editing tools would write."""
    if isinstance(tool_arguments, dict) and "path" in tool_arguments:
        return [str(tool_arguments["path"])]
    texts = tool_arguments.values() if isinstance(tool_arguments, dict) else [tool_arguments]
    return [path for text in texts for path in _PATCHED_FILE.findall(str(text))]


def _within(start: Path, path: str, places: Iterable[Path]) -> bool:
    try:
        real = Path(os.path.realpath(start / path))
    except (OSError, ValueError):
        return False
    return any(real.is_relative_to(place) for place in places)

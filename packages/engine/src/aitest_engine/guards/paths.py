"""Finds the paths that a write or a shell command names outside the places allowed to it."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|fd/\d+)|\$null|NUL")
_VARIABLE = re.compile(r"\$(?:env:)?(\w+)")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.M)
_MOST_MATCHES = 10_000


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
        return next((p for p in paths if not _within(self.workspace / p, self.writable)), None)

    def outside_bash(self, command: str, reported: Collection[str]) -> str | None:
        """The first path outside that `command` names.

        The runtime has `reported` some words as paths, but not where they start, nor those inside
        a script. So we follow the command ourselves, and use its list to tell paths from text.
        """
        from aitest_engine.guards.shell import ShellReading

        reading = ShellReading(command, self.workspace, self.variables)
        for mention in reading.mentions:
            text = mention.text
            is_path = mention.is_surely_a_path or text in reported or _may_be_real(text)
            if is_path and not all(self._may_name(text, path) for path in mention.paths):
                return text
        return None if reading.is_understood else self.outside_words(reported or command.split())

    def outside_words(self, words: Iterable[str]) -> str | None:
        """The first path outside, for a command that we cannot follow, such as PowerShell's."""
        for word in words:
            plain = _VARIABLE.sub(lambda m: self.variables.get(m[1], m[0]), word.strip("'\";"))
            if not self._may_name(plain, self.workspace / os.path.expanduser(plain)):
                return word
        return None

    def _may_name(self, text: str, path: Path) -> bool:
        if _HARMLESS_DEVICE.fullmatch(text):
            return True
        matches = islice(glob.iglob(str(path)), _MOST_MATCHES if "*" in text else 0)
        places = [*self.writable, *self.nameable]
        return all(_within(Path(each), places) for each in (str(path), *matches))


def written_paths(tool_arguments: Any) -> list[str]:
    """The files that a call of one of the runtime's editing tools would write."""
    if isinstance(tool_arguments, dict) and "path" in tool_arguments:
        return [str(tool_arguments["path"])]
    texts = tool_arguments.values() if isinstance(tool_arguments, dict) else [tool_arguments]
    return [path for text in texts for path in _PATCHED_FILE.findall(str(text))]


def _may_be_real(word: str) -> bool:
    """Not so a route, such as /api/users."""
    top = re.match(r"/+[^/*]*", word)
    return top is None or os.path.lexists(top[0])


def _within(path: Path, places: Iterable[Path]) -> bool:
    try:
        real = Path(os.path.realpath(path))
    except (OSError, ValueError):
        return False
    return any(real.is_relative_to(place) for place in places)

"""What the runtime's own account of a shell command shows. The command is not parsed here.

Only for what the operating system does not stop: reading a command can never be made exact.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from aitest_engine.folders import real
from aitest_engine.guards.paths import Boundary, within

Segment = Mapping[str, Any]
"""One program with its arguments."""

_CHANGE_FOLDER = {"cd", "pushd", "set-location"}
_CHANGE_ATTRIBUTES = {"chmod", "chown", "chgrp"}
_RUN_ANOTHER = {"command", "env", "find", "nohup", "sudo", "timeout", "xargs"}
_READ_WHOLE_FOLDERS = {"diff", "egrep", "fgrep", "findstr", "grep", "rg", "select-string"}
_VARIABLE = re.compile(r"^~(?=[/\\]|$)|\$(?:env:)?(\w+)|\$\{(\w+)\}")
_MOST_MATCHES = 10_000


def command_only_reads(details: Mapping[str, Any]) -> bool:
    commands = details.get("commands") or ()
    writes = details.get("hasWriteFileRedirection", True) or details.get("hasParseErrors")
    return bool(commands) and all(command["readOnly"] for command in commands) and not writes


class ShellRequest:
    def __init__(
        self, details: Mapping[str, Any], boundary: Boundary, variables: Mapping[str, str]
    ) -> None:
        self._details, self._boundary, self._variables = details, boundary, variables
        self._segments: list[Segment] = details.get("commandSegments") or []
        # The runtime adds what variables come to with its own values, which are not the shell's.
        self._words: list[str] = [
            w for w in details["possiblePaths"] if w in details["fullCommandText"]
        ]

    @property
    def is_read_only(self) -> bool:
        return command_only_reads(self._details)

    def word_within(self, places: Collection[Path]) -> str | None:
        """The first word that names one of `places`, or something in one."""
        return next((word for word, path in self._paths(self._words) if within(path, places)), None)

    def folder_searched_around(self, places: Collection[Path]) -> str | None:
        """The first folder to be searched that has one of `places` in it."""
        around = {folder for place in places for folder in place.parents}
        if searches := self._segments_of(_READ_WHOLE_FOLDERS):
            words = self._words_in([*searches, *self._segments_of(_CHANGE_FOLDER)])
            return next((word for word, path in self._paths(words) if path in around), None)
        return None

    def attributes_changed_outside(self) -> str | None:
        """The first path outside whose mode or owner the command would change."""
        if not any(name in self._details["fullCommandText"] for name in _CHANGE_ATTRIBUTES):
            return None
        segments = self._segments_of(_CHANGE_ATTRIBUTES)
        segments += (
            s for s in self._segments_of(_RUN_ANOTHER) if _CHANGE_ATTRIBUTES & _arguments(s)
        )
        is_fed = any(_program(segment) == "xargs" for segment in segments)
        # After a `cd`, only the shell can tell where a relative path leads.
        folder = None if self._segments_of(_CHANGE_FOLDER) else self._boundary.workspace
        for word in self._words if is_fed else self._words_in(segments):
            if any(map(self._is_outside, self._meanings(word, folder))):
                return word
        return None

    def _segments_of(self, programs: Collection[str]) -> list[Segment]:
        return [segment for segment in self._segments if _program(segment) in programs]

    def _words_in(self, segments: list[Segment]) -> list[str]:
        arguments = set[str]().union(*map(_arguments, segments))
        return [word for word in self._words if word in arguments]

    def _is_outside(self, path: Path) -> bool:
        return not (path.is_relative_to("/dev") or self._boundary.may_write(path))

    def _paths(self, words: list[str]) -> Iterator[tuple[str, Path]]:
        """What each word may name, from the working directory or after a `cd`."""
        workspace, entered = self._boundary.workspace, self._segments_of(_CHANGE_FOLDER)
        folders = (path for w in self._words_in(entered) for path in self._meanings(w, workspace))
        for folder in (workspace, *folders):
            yield from ((word, path) for word in words for path in self._meanings(word, folder))

    def _meanings(self, word: str, folder: Path | None) -> list[Path]:
        """Empty if it depends on what only running the command would tell."""
        known = _VARIABLE.sub(lambda m: self._variables.get(m[1] or m[2] or "HOME", "$"), word)
        if "$" in known or not (folder or os.path.isabs(known)):
            return []
        matches = islice(glob.iglob(known, root_dir=folder), _MOST_MATCHES)
        return [real(Path(folder or "", each)) for each in (known, *matches)]


def _program(segment: Segment) -> str:
    return str(segment["identifier"]).rpartition("/")[2].lower()


def _arguments(segment: Segment) -> set[str]:
    text = str(segment["fullCommandText"])
    with contextlib.suppress(ValueError):
        return set(shlex.split(text)[1:])
    return set(text.split()[1:])

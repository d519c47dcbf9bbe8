"""Finds the paths that a write or a shell command names outside the places allowed to it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|fd/\d+)|\$null|NUL")
_VARIABLE = re.compile(r"\$(?:env:)?(\w+)|\$\{(\w+)(?::?-[^}]*)?\}")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.M)
_LEADING_CD = re.compile(r"\s*cd\s+(\S+)\s*(?:&&|;|\n)")
_OPERATOR = re.compile(r"[;&|()\n]+")
_SHELLS = ("sh", "bash", "zsh", "dash")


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

    def outside_command(self, command: str, reported: Iterable[str] | None) -> str | None:
        """The first path outside that `command` names. `reported` is the runtime's list, if any."""
        segments = list(_segments(command))
        named = [*(_paths_in(segments) if reported is None else reported), *_nested_paths(segments)]
        visited = [(words[1:] or ["~"])[-1] for words in segments if words[0] in ("cd", "pushd")]
        places = [*self.writable, *self.nameable]
        starts = self._starting_points(command, visited)
        for path in visited:
            if not _within(self.workspace, self._expand(path), places) and len(visited) == 1:
                return path
        programs = [words[0] for words in segments]
        for path in named:
            if path in visited and len(visited) == 1:
                continue
            if path in programs and command.count(path) <= programs.count(path):
                continue
            target = self._expand(path.partition("=")[2] if re.match(r"[\w-]+=", path) else path)
            harmless = _HARMLESS_DEVICE.fullmatch(target)
            if not harmless and not all(_within(start, target, places) for start in starts):
                return path
        return None

    def _starting_points(self, command: str, visited: list[str]) -> list[Path]:
        """Each folder from which a relative path of the command might start."""
        folders = [self.workspace / self._expand(path) for path in visited]
        if len(folders) == 1 and _LEADING_CD.match(command) and os.path.isdir(folders[0]):  # noqa: PTH112 - never raises
            return folders
        return [self.workspace, *folders]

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


def _segments(command: str) -> Iterator[list[str]]:
    """The words of each simple command, as far as they can be told without running a shell."""
    lexer = shlex.shlex(command.replace(os.sep, "/"), posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # An apostrophe in a here-document, for example.
        tokens = re.findall(r"[;&|()\n]+|[^\s;&|()<>'\"]+", command)
    words: list[str] = []
    for token in [*tokens, ";"]:
        if not _OPERATOR.fullmatch(token):
            words.append(token)
        elif words:
            yield words
            words = []


def _paths_in(segments: Iterable[list[str]]) -> list[str]:
    return [word for words in segments for word in words[1:] if "://" not in word]


def _nested_paths(segments: Iterable[list[str]]) -> Iterator[str]:
    """The runtime does not look inside the script of `bash -c` or `eval`."""
    for words in segments:
        for index, word in enumerate(words[:-1]):
            shell_flag = re.fullmatch(r"-\w*c", word) and Path(words[index - 1]).name in _SHELLS
            if shell_flag or (index == 0 and word == "eval"):
                inner = list(_segments(words[index + 1]))
                yield from _paths_in(inner)
                yield from _nested_paths(inner)

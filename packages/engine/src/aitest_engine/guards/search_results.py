"""Takes what is hidden out of the results of the tools that look through a whole folder.

The runtime asks about the folder alone, and its own search is not confined.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from aitest_engine.folders import real
from aitest_engine.guards.paths import Boundary

_NOTHING_FOUND = {
    "grep": "No matches found.",
    "rg": "No matches found.",
    "glob": "No files matched the pattern.",
    "view": "",
}
SEARCH_TOOLS = tuple(_NOTHING_FOUND)
# A short result has a path at the start of each line. A long one has a heading with the folder that
# its paths are relative to, and indented lines: a file's matches, a group's files, or counts.
_HEADING = re.compile(r"\[(?:grep|glob|rg)[^\n]*? under ([^\n]+?); [\w ]+\]\n")
_GROUP = re.compile(r"(.+)[/\\] \(\d+ path\(s\)\)")
_INDENT = re.compile(r" +(\d+( in \d+ file\(s\))?  )?")
_SUMMARY = re.compile(r"\[.*\]|Top \w+ by match count:|\s*")
_LEADING_DOTS = re.compile(r"(\.\.?(/|$))*")


def without_hidden(tool: str, arguments: Mapping[str, Any], text: str, boundary: Boundary) -> str:
    given = arguments.get("paths") or arguments.get("path") or "."
    hidden = _HiddenPaths([given] if isinstance(given, str) else given, boundary)
    if not hidden.exist:
        return text
    heading = _HEADING.match(text)
    start = given if tool == "view" else heading[1] if heading else "."
    lines = text.split("\n")
    kept = list(_visible(lines, start, hidden))
    if len(kept) == len(lines):
        return text
    if all(map(_SUMMARY.fullmatch, kept)):
        return _NOTHING_FOUND[tool]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip("\r\n")


def _visible(lines: list[str], start: str, hidden: _HiddenPaths) -> Iterator[str]:
    group, under_a_hidden_line = None, False
    for line in lines:
        if indent := _INDENT.match(line):
            folder = "." if indent[1] else group
            is_hidden = under_a_hidden_line or (
                folder and hidden.begin(line[indent.end() :], folder)
            )
        else:
            group = match[1] if (match := _GROUP.fullmatch(line)) else None
            is_hidden = under_a_hidden_line = hidden.begin(line, "." if group else start)
        if not is_hidden:
            yield line


class _HiddenPaths:
    """Those that lie in the searched folders, as a search may print them."""

    def __init__(self, searched: list[str], boundary: Boundary) -> None:
        self._workspace = boundary.workspace
        self._next_characters: dict[str, str] = {}
        for folder in searched:
            really = real(boundary.workspace / folder)
            for path in (path for path in boundary.hidden if path.is_relative_to(really)):
                inside = path.relative_to(really)
                for form in (f"{folder.rstrip('/')}/{inside}", Path(folder, inside), path):
                    # A dash follows a file's name on the lines around a match.
                    self._next_characters[self._absolute(str(form), ".")] = (
                        "-: \r" if os.path.isfile(path) else "/\r"
                    )
        self._lengths = set(map(len, self._next_characters))
        self.exist = bool(self._lengths)

    def begin(self, line: str, folder: str) -> bool:
        """Whether the line, seen from `folder`, begins with one of them or a path in one."""
        whole = self._absolute(line, folder) + "\r"
        ends = (length for length in self._lengths if length < len(whole))
        return any(whole[end] in self._next_characters.get(whole[:end], "") for end in ends)

    def _absolute(self, line: str, folder: str) -> str:
        """Only the start is normalised, since the rest of a line may be a file's text."""
        line = line.replace(os.sep, "/")
        if os.path.isabs(line):
            return line
        rest = _LEADING_DOTS.sub("", line, count=1)
        base = os.path.normpath(self._workspace / folder / line.removesuffix(rest))
        return f"{base.replace(os.sep, '/').rstrip('/')}/{rest}"

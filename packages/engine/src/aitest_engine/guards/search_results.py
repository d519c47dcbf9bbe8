"""Takes what is hidden out of the results of the tools that look through a whole folder.

The runtime asks about the folder alone, and its own search is not confined.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from aitest_engine.guards.paths import Boundary, real

Test = Callable[[str], object]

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
_GROUP = re.compile(r"(.+)/ \(\d+ path\(s\)\)")
_INDENT = re.compile(r" +(\d+( in \d+ file\(s\))?  )?")


def without_hidden(tool: str, arguments: Mapping[str, Any], text: str, boundary: Boundary) -> str:
    given = arguments.get("paths") or arguments.get("path") or "."
    hidden = set(_hidden_as_spelled([given] if isinstance(given, str) else given, boundary))
    if not hidden:
        return text
    heading = _HEADING.match(text)
    start = given if tool == "view" else heading[1] if heading else "."
    if boundary.hides(start):
        return _NOTHING_FOUND[tool]
    lines = text.split("\n")
    kept = list(_visible(lines, start, partial(_starts_with_any, hidden, boundary.workspace)))
    if len(kept) == len(lines):
        return text
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip("\r\n") or _NOTHING_FOUND[tool]


def _visible(lines: list[str], start: str, test_from: Callable[[str], Test]) -> Iterator[str]:
    is_hidden, is_hidden_as_given = test_from(start), test_from(".")
    is_hidden_below: Test | None = None
    under_a_hidden_line = False
    for line in lines:
        plain = line.replace(os.sep, "/")
        if indent := _INDENT.match(plain):
            test = is_hidden_as_given if indent[1] else is_hidden_below
            if not (under_a_hidden_line or (test and test(plain[indent.end() :]))):
                yield line
            continue
        group = _GROUP.fullmatch(plain)
        is_hidden_below = test_from(group[1]) if group else None
        under_a_hidden_line = bool(is_hidden_as_given(plain) if group else is_hidden(plain))
        if not under_a_hidden_line:
            yield line


def _starts_with_any(paths: set[str], workspace: Path, folder: str) -> Test:
    """A test for a line whose path may be relative to `folder`."""
    choices = set()
    for path in paths:
        # A dash follows a file's name on the lines around a match.
        after = r"[-: \r]" if os.path.isfile(workspace / path) else r"[/\r]"
        for spelling in (path, os.path.relpath(workspace / path, workspace / folder)):
            choices.add(f"{re.escape(spelling.replace(os.sep, '/'))}(?:{after}|$)")
    return re.compile(rf"(?:\./)*(?:{'|'.join(choices)})").match


def _hidden_as_spelled(folders: list[str], boundary: Boundary) -> Iterator[str]:
    """Each hidden path in one of `folders`, as a search of that folder would print it."""
    for folder in folders:
        really = real(boundary.workspace / folder)
        for path in boundary.hidden:
            if path.is_relative_to(really):
                inside = path.relative_to(really)
                yield from (f"{folder.rstrip('/')}/{inside}", str(Path(folder, inside)), str(path))

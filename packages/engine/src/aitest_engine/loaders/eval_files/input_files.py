"""Puts a case's input files into a folder, and nothing outside it."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from aitest_engine.copying import copy_tree
from aitest_engine.folders import real
from aitest_engine.loaders.eval_files.case_plan import InputFile


def place_inputs(inputs: Iterable[InputFile], folder: Path, eval_file: Path) -> list[str]:
    """Returns the problems. A later input replaces an earlier one of the same path."""
    repository = next((p for p in reversed(eval_file.parents) if (p / ".git").exists()), None)
    problems = []
    for each in inputs:
        try:
            _place(each, folder, eval_file, repository)
        except (OSError, ValueError) as error:
            problems.append(f"the input {each.target!r}: {error}")
    return problems


def _place(each: InputFile, folder: Path, eval_file: Path, repository: Path | None) -> None:
    written = each.target.replace("\\", "/")
    relative = posixpath.normpath(written)
    if PureWindowsPath(relative).anchor or relative.partition("/")[0] == "..":
        raise ValueError("it would be outside the working directory. Use a path inside it.")
    target = folder / relative
    _refuse_links(target, folder)
    if each.content is not None:
        _make_room(target)
        target.write_bytes(each.content.encode())
        return
    source = _source(each, repository)
    if source.is_file():
        if target.is_dir() or written.endswith("/"):
            target /= source.name
        _make_room(target)
        shutil.copy2(source, target)
        return
    if target.is_dir():
        for path in target.rglob("*"):
            inside = path.relative_to(target)
            if ".git" in inside.parts or os.path.lexists(source / inside):
                _refuse_links(path, folder)
    # An eval file holds the answers.
    copy_tree(source, target, skip=[eval_file, *(source / name for name in each.left_out)])


def _source(each: InputFile, repository: Path | None) -> Path:
    source = next((path for path in each.sources if path.is_file() or path.is_dir()), None)
    if source is None:
        raise ValueError(f"there is no {' or '.join(map(str, each.sources))}. Correct the path.")
    if repository and not source.resolve().is_relative_to(repository.resolve()):
        raise ValueError(f"{source} leads outside the repository. Keep a copy in {repository}.")
    return source


def _make_room(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # A link would be written through.


def _refuse_links(path: Path, folder: Path) -> None:
    if real(path) != path:
        place = path.relative_to(folder).as_posix()
        raise ValueError(f"{place} is reached through a link, which may lead anywhere. Remove it.")

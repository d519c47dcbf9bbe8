"""Copies of folders from which nothing leads back to the source."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from aitest_engine.folders import make_writable, real

# See gitrepository-layout(5). Each submodule that is checked out gets a repository in its place.
_GIT_TIES = {"worktrees", "modules", "commondir", "gitdir", "locked"}
_GIT_SHARED = (
    "objects",
    "refs",
    "packed-refs",
    "logs",
    "shallow",
    "config",
    "hooks",
    "info",
    "lfs",
)
_GIT_FILES_ELSEWHERE = re.compile(rb"(?im)^[ \t]*(worktree *=|bare *= *true).*\n?")


def copy_tree(source: Path, target: Path, *, skip: Collection[Path] = ()) -> None:
    """Copy the contents of `source` into `target`, so that nothing in the copy leads back.

    Links stay links. Pipes, sockets and devices hold no data, and are left out.
    """
    source = source.resolve()
    left_out = {path.resolve() for path in (*skip, target)}

    def copy_folder(folder: Path, into: Path) -> None:
        into.mkdir(parents=True, exist_ok=True)
        for path in set(folder.iterdir()) - left_out:
            copy = into / path.name
            if path.name == ".git" and (git_folder := _git_folder(path)):
                _copy_repository(git_folder, copy)
            elif path.is_symlink():
                copy.symlink_to(_link_in_copy(path, source), os.path.isdir(path))
            elif path.is_dir():
                copy_folder(path, copy)
            elif path.is_file():
                shutil.copy2(path, copy)
        shutil.copystat(folder, into)

    copy_folder(source, target)
    if not target.stat().st_mode & stat.S_IWUSR:  # Or the agent could not work in the copy.
        make_writable(target)


def _link_in_copy(link: Path, source: Path) -> Path:
    """What a copy of `link` must hold to lead into the copy, if `link` leads into `source`."""
    text, end = link.readlink(), real(link)
    route = Path(os.path.normpath(link.parent.relative_to(source) / text))
    if (route.anchor or ".." in route.parts) and end.is_relative_to(source):
        return Path(os.path.relpath(end, link.parent))
    return text


def _git_folder(dot_git: Path) -> Path | None:
    """The repository's folder. In a worktree or a submodule, `.git` is a file that names it."""
    if dot_git.is_file():
        dot_git = dot_git.parent / _path_in(dot_git).removeprefix("gitdir: ")
    return dot_git if os.path.lexists(dot_git / "HEAD") else None


def _path_in(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _copy_repository(git_folder: Path, target: Path) -> None:
    """Make `target` a repository of its own, with the same branch, index and history."""
    parts = [path for path in git_folder.iterdir() if path.name not in _GIT_TIES]
    if (pointer := git_folder / "commondir").is_file():
        parts[:0] = (git_folder / _path_in(pointer) / name for name in _GIT_SHARED)
    for part in parts:
        _copy_through_links(part, target / part.name)
    for config in target.glob("config*"):
        config.write_bytes(_GIT_FILES_ELSEWHERE.sub(b"", config.read_bytes()))


def _copy_through_links(path: Path, copy: Path) -> None:
    copy.parent.mkdir(exist_ok=True)
    if path.is_dir():
        copy.mkdir(exist_ok=True)
        for child in path.iterdir():
            _copy_through_links(child, copy / child.name)
    elif path.is_file():
        shutil.copy2(path, copy)

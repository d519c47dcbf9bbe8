"""The folders that runs use: working directories, and scratch space that ends with the process."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from aitest_engine.errors import RunStopped

if TYPE_CHECKING:
    from aitest_engine.config import CopilotEval


@cache
def _process_folder(_process_id: int) -> Path:
    return Path(tempfile.mkdtemp(prefix="aitest-"))


# Registered at import, so that it runs after the runtimes, which write there, have been ended.
@atexit.register
def _remove_process_folder() -> None:
    if _process_folder.cache_info().currsize:
        with contextlib.suppress(OSError):
            remove_tree(_process_folder(os.getpid()))


def new_folder(prefix: str, parent: Path | None = None) -> Path:
    """A new private folder in `parent`, or in one that is removed when the process exits."""
    parent = parent or _process_folder(os.getpid())
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()


def remove_tree(folder: Path) -> None:
    """Remove `folder`, also where the agent took away our permission to write in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    _make_writable(folder)
    shutil.rmtree(folder)


def _make_writable(path: Path) -> None:
    if not path.is_symlink():
        path.chmod(path.stat().st_mode | (stat.S_IRWXU if path.is_dir() else stat.S_IWUSR))
        for child in path.iterdir() if path.is_dir() else ():
            _make_writable(child)


def copy_tree(source: Path, target: Path, *, skip: Collection[Path] = ()) -> None:
    """Copy the contents of `source` into `target`. Links stay links."""
    left_out = {path.resolve() for path in (*skip, target)}

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(parent, name) in left_out]

    shutil.copytree(source.resolve(), target, symlinks=True, ignore=ignored, dirs_exist_ok=True)
    if not target.stat().st_mode & stat.S_IWUSR:  # Or the agent could not work in the copy.
        _make_writable(target)


async def prepare_workspace(agent: CopilotEval, root: Path | None) -> Path:
    """The directory in which a session works, with the template's files in it."""
    configured, template = agent.working_directory, agent.workspace_template
    for field, folder in (("working_directory", configured), ("workspace_template", template)):
        if folder and not Path(folder).is_dir():
            raise RunStopped("startup_error", f"{field} {folder} is not a folder. Create it first.")
    workspace = Path(configured).resolve() if configured else new_folder("workspace-", root)
    if template:
        if configured:
            _refuse_overwriting(Path(template), workspace)
        await asyncio.to_thread(copy_tree, Path(template), workspace)
    return workspace


def _refuse_overwriting(template: Path, workspace: Path) -> None:
    for source in template.rglob("*"):
        target = workspace / source.relative_to(template)
        if target.is_symlink() or target.is_file():
            raise RunStopped(
                "startup_error",
                f"workspace_template would overwrite {target}."
                " Leave out working_directory to get a fresh copy, or name an empty folder.",
            )

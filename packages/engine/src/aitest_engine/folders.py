"""Private folders that end with the process at the latest."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import stat
import tempfile
from functools import cache
from pathlib import Path

StrPath = str | os.PathLike[str]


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
    make_writable(folder)
    shutil.rmtree(folder)


def make_writable(path: Path) -> None:
    if not path.is_symlink():
        path.chmod(path.stat().st_mode | (stat.S_IRWXU if path.is_dir() else stat.S_IWUSR))
        for child in path.iterdir() if path.is_dir() else ():
            make_writable(child)

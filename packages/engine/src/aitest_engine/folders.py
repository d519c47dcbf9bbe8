"""Real paths, and private folders that end with the process at the latest."""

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

# A socket's path has at most 103 bytes. We add 37 to make a TMPDIR, and programs add up to 46.
_LONGEST_ROOT = 20
_SHORT_ROOT = "/tmp"
_process_folders: dict[tuple[int, str | None], Path] = {}


def real(path: StrPath) -> Path:
    """Unlike `Path.resolve`, it does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def _process_folder(root: str | None) -> Path:
    key = os.getpid(), root
    if key not in _process_folders:
        _process_folders[key] = Path(tempfile.mkdtemp(prefix="aitest-", dir=root))
    return _process_folders[key]


# Registered at import, so that it runs after the runtimes, which write there, have been ended.
@atexit.register
def _remove_process_folders() -> None:
    for (process_id, _), folder in _process_folders.items():
        if process_id == os.getpid():
            with contextlib.suppress(OSError):
                remove_tree(folder)


def new_folder(prefix: str, parent: Path | None = None) -> Path:
    """A new private folder in `parent`, or in one that is removed when the process exits."""
    parent = parent or _process_folder(None)
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()


def new_short_folder(prefix: str) -> Path:
    """A new private folder whose path leaves room for a Unix socket's, as macOS's own does not."""
    return new_folder(prefix, _process_folder(_root_for_sockets()))


@cache
def _root_for_sockets() -> str | None:
    is_too_long = len(os.fsencode(real(tempfile.gettempdir()))) > _LONGEST_ROOT
    can_move = os.name != "nt" and os.access(_SHORT_ROOT, os.W_OK)
    return _SHORT_ROOT if is_too_long and can_move else None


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

"""Finds what a run changed in its working directory, without following a link."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from aitest_evidence import FileChange

# Up to this size the files are hashed beforehand, so that writing the same bytes is no change.
_HASHED_FILES = 500
_HASHED_BYTES = 8 * 2**20

_Stamp = tuple[int, int, int, int]  # Size, mode, and the times of modification and change.


class Snapshot:
    """The files of a directory at one moment. Only those that then change are read."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.gaps: list[str] = []
        self._stamps = dict(self._walk())
        stamps = self._stamps.values()
        small = len(stamps) <= _HASHED_FILES and sum(s[0] for s in stamps) <= _HASHED_BYTES
        self._hashes: dict[str, str | None] = {}
        for name, stamp in self._stamps.items() if small else ():
            with contextlib.suppress(OSError):
                self._hashes[name] = self._hash(name, stamp)

    def changes(self) -> list[FileChange]:
        """What differs now, by path."""
        gone = dict(self._stamps)
        found = []
        for name, stamp in self._walk():
            before = gone.pop(name, None)
            if stamp == before:
                continue
            try:
                digest = self._hash(name, stamp)
            except OSError as error:
                self.gaps.append(
                    f"The file {name} changed, but could not be read: {error.strerror}"
                )
                digest = None
            if before is None:
                found.append(FileChange(path=name, change="created", size=stamp[0], sha256=digest))
            elif digest is None or digest != self._hashes.get(name):
                found.append(FileChange(path=name, change="changed", size=stamp[0], sha256=digest))
        found += (FileChange(path=name, change="deleted", size=None, sha256=None) for name in gone)
        return sorted(found, key=lambda change: change.path)

    def _walk(self) -> Iterator[tuple[str, _Stamp]]:
        folders = [(str(self._root), "")]
        while folders:
            folder, prefix = folders.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = list(listing)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.gaps.append(
                    f"The folder {prefix or '.'} could not be listed: {error.strerror}"
                )
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and not _is_junction(entry):
                    if entry.name != ".git":  # Even `git status` writes there.
                        folders.append((entry.path, f"{prefix}{entry.name}/"))
                    continue
                try:
                    info = entry.stat(follow_symlinks=False)
                except OSError:
                    continue  # It was deleted while we looked.
                yield (
                    prefix + entry.name,
                    (info.st_size, info.st_mode, info.st_mtime_ns, info.st_ctime_ns),
                )

    def _hash(self, name: str, stamp: _Stamp) -> str | None:
        path = self._root / name
        if stat.S_ISLNK(stamp[1]):
            return hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
        if not stat.S_ISREG(stamp[1]):
            return None  # Opening a named pipe would block.
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _is_junction(entry: os.DirEntry[str]) -> bool:
    """Windows' other kind of link, which passes for a folder."""
    if sys.platform == "win32":
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False

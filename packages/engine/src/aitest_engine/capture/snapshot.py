"""Finds what a run changed in its working directory, without following a link."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import math
import os
import stat
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path

from aitest_evidence import FileChange

# Up to this size the files are hashed beforehand, so that writing the same bytes is no change.
_HASHED_FILES = 500
_HASHED_BYTES = 8 * 2**20

_Stamp = tuple[int, int, int, int]  # Size, mode, and the times of modification and change.


class Snapshots:
    """The snapshots of the runs in flight, which must know if they share a directory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: weakref.WeakSet[Snapshot] = weakref.WeakSet()

    def add(self, snapshot: Snapshot) -> None:
        with self._lock:
            for other in self._open:
                if other.overlaps(snapshot):
                    other.mark_shared()
                    snapshot.mark_shared()
            self._open.add(snapshot)

    def discard(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._open.discard(snapshot)


class Snapshot:
    """The files of a directory at one moment. Only those that then change are read."""

    def __init__(self, root: Path, others: Snapshots) -> None:
        self._root, self._others = root, others
        self._deadline = math.inf
        self.gaps: list[str] = []
        self._is_shared = False
        others.add(self)
        self._stamps = dict(self._walk())
        stamps = self._stamps.values()
        small = len(stamps) <= _HASHED_FILES and sum(s[0] for s in stamps) <= _HASHED_BYTES
        self._hashes: dict[str, str | None] = {}
        for name, stamp in self._stamps.items() if small else ():
            with contextlib.suppress(OSError):
                self._hashes[name] = self._hash(name, stamp)

    def overlaps(self, other: Snapshot) -> bool:
        return other._root.is_relative_to(self._root) or self._root.is_relative_to(other._root)

    def mark_shared(self) -> None:
        self._is_shared = True

    def changes(self, patience_s: float) -> list[FileChange]:
        """What differs now, by path. Raises TimeoutError if not even that is found in time."""
        self._deadline = time.monotonic() + patience_s
        try:
            now = dict(self._walk())
        finally:
            self._others.discard(self)
        gone = self._stamps.keys() - now.keys()
        found = [FileChange(path=name, change="deleted", size=None, sha256=None) for name in gone]
        differing = (name for name, stamp in now.items() if stamp != self._stamps.get(name))
        # The smallest first, so that one huge file cannot use up the others' time.
        found += filter(
            None, (self._change(n, now[n]) for n in sorted(differing, key=now.__getitem__))
        )
        if found and self._is_shared:
            self.gaps.append(
                "Another run used the working directory at the same time, so file_changes may have"
                " its changes too. Give each run a directory of its own"
            )
        return sorted(found, key=lambda change: change.path)

    def _change(self, name: str, stamp: _Stamp) -> FileChange | None:
        try:
            digest = self._hash(name, stamp)
        except OSError as error:
            self.gaps.append(f"The file {name} changed, but could not be read: {error.strerror}")
            digest = None
        before = self._stamps.get(name)
        if before and digest and (digest, stamp[1]) == (self._hashes.get(name), before[1]):
            return None
        return FileChange(
            path=name, change="changed" if before else "created", size=stamp[0], sha256=digest
        )

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError(errno.ETIMEDOUT, "the run was out of time")

    def _walk(self) -> Iterator[tuple[str, _Stamp]]:
        folders = [(str(self._root), "")]
        while folders:
            self._check_time()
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
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(2**20):
                self._check_time()
                digest.update(block)
        return digest.hexdigest()


def _is_junction(entry: os.DirEntry[str]) -> bool:
    """Windows' other kind of link, which passes for a folder."""
    if sys.platform == "win32":
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False

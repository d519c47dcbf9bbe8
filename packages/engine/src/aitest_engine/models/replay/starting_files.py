"""The files that a message started with. A value that is in one of them is fixed."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from aitest_engine.models.replay.advice import explained
from aitest_engine.models.replay.fresh_values import Pair
from aitest_engine.models.replay.randomness import is_port, values_in
from aitest_engine.models.replay.times import Span

# These hold other runs' files, or more than the agent was given.
_OTHER_FOLDERS = ("project", "venv", "basetemp", "runtime", "session", "temporary")
# A repository that a fixture has just made has new hashes in `.git`.
_NOT_DATA = (".git", ".venv", "node_modules", "__pycache__", "aitest-reports")
_SIGN_OF_EVIDENCE = b'"input_digests"'
_KEPT_FILES = 500
_KEPT_BYTES = 8 * 2**20
_LARGEST_FILE = 64 * 2**20
_FEW_VALUES = 50


class StartingFiles:
    """The first few are read at once, since the run may change them, and the rest on demand."""

    def __init__(
        self, folders: Mapping[str, str], after: float, before: float, recorded: Span | None
    ) -> None:
        """A file counts only if it was last written between `after` and `before`."""
        self._after, self._before, self._recorded = after, before, recorded
        roots = dict.fromkeys(path for name, path in folders.items() if name not in _OTHER_FOLDERS)
        self._unlisted = _files_under(map(Path, roots))
        self._kept: dict[Path, bytes] = {}
        self._others: list[Path] = []
        self._listing = threading.Lock()  # Each subagent looks on a thread of its own.

    def keep_some(self) -> None:
        """Before any tool has run."""
        size = 0
        for path in self._unlisted:
            self._kept[path] = self._content(path)
            size += len(self._kept[path])
            if len(self._kept) == _KEPT_FILES or size > _KEPT_BYTES:
                break

    def objection(self, pairs: Iterable[Pair]) -> str | None:
        """Why one of these is a real change, with the remedy."""
        by_value = {value: pair for pair in pairs for value in (pair.old, pair.new)}
        if (found := self._find(by_value)) is None:
            return None
        value, path = found
        old, new, before = by_value[value]
        cause = f"The starting file {path.name!r} has {value}, so that value is fixed."
        return f"{cause}\n{explained(before + old, before + new)}"

    def _find(self, values: Collection[str]) -> tuple[str, Path] | None:
        """One of `values` that is in a file, and that file."""
        with self._listing:
            self._others += self._unlisted
        for path in (*self._kept, *self._others):
            content = self._kept[path] if path in self._kept else self._content(path)
            if len(values) > _FEW_VALUES or any(value.encode() in content for value in values):
                text = content.decode(errors="replace")
                if found := [v for v in values_in(text) if v in values and _is_meant(v, text)]:
                    return min(found), path
        return None

    def _content(self, path: Path) -> bytes:
        with suppress(OSError):
            info, recorded = path.stat(), self._recorded
            written = max(info.st_mtime, info.st_ctime)
            is_left_over = recorded and recorded.start <= info.st_mtime <= recorded.end
            if stat.S_ISREG(info.st_mode) and info.st_size <= _LARGEST_FILE and not is_left_over:
                content = path.read_bytes() if self._after < written <= self._before else b""
                return b"" if _SIGN_OF_EVIDENCE in content else content
        return b""


def _is_meant(value: str, text: str) -> bool:
    """A large file may well have a port's digits as a size or an amount."""
    if not is_port(value):
        return True
    lines = (line.lower() for line in text.splitlines() if value in line)
    return any(f":{value}" in line or "port" in line for line in lines)


def _files_under(roots: Iterable[Path]) -> Iterator[Path]:
    for root in roots:
        if root.is_file():
            yield root
        for parent, folders, names in os.walk(root):
            folders[:] = sorted(name for name in folders if name not in _NOT_DATA)
            yield from (Path(parent, name) for name in sorted(names))

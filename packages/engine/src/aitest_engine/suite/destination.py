"""Where the evidence and its journal go."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import platformdirs

from aitest_engine.folders import StrPath, real

DEFAULT_FOLDER = "aitest-reports"
JOURNAL_ENDING = "." + "[0-9a-f]" * 8 + ".journal"
_PAID_RUN = re.compile(rb'"source": ?"live"|"is_recording": ?true|"schema_version": ?"4\.0"')


class Destination:
    def __init__(self, given: StrPath | None, root: Path) -> None:
        self._default_folder = root / DEFAULT_FOLDER
        self.was_given = given is not None
        if given is None:
            self.path = self._default_folder / f"{_fresh_name()}.json"
        else:
            self.path = Path(given).expanduser().absolute()
        self.journal = self.path.parent / f"{self.path.name}.{os.urandom(4).hex()}.journal"
        self._names_a_folder = given is not None and os.fspath(given).endswith(("/", os.sep))
        self._found_at_the_start = self._stamp()
        self._own: tuple[int, ...] | None = None
        self.set_aside: list[Path] = []
        """Where the files of other suites went that were in the way."""

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def adopt_present_file(self) -> None:
        """This suite has taken over its runs, so it may be replaced."""
        self._own = self._found_at_the_start

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Around each write. A file that was paid for, or saved while we ran, is kept beside it."""
        with self.lock():
            stamp = self._stamp()
            is_anothers = stamp not in (None, self._own) and self.path.is_file()
            if is_anothers and (stamp != self._found_at_the_start or self._was_paid_for()):
                self.keep_a_copy()
            yield
            self._own = self._stamp()

    def keep_a_copy(self) -> None:
        kept = self.path.with_name(f"{self.path.name}.{_fresh_name()}.bak")
        shutil.copy2(self.path, kept)
        self.set_aside.append(kept)

    def _was_paid_for(self) -> bool:
        with self.path.open("rb") as file:
            return any(map(_PAID_RUN.search, file))

    def lock(self) -> AbstractContextManager[object]:
        if not self.was_given:  # No other suite has this name.
            return nullcontext()
        from filelock import FileLock

        folder = platformdirs.user_cache_path("aitest", appauthor=False)
        if not os.access(folder, os.W_OK):  # Then two saves in one instant are all that can clash.
            return nullcontext()
        return FileLock(folder / "saving.lock")

    def obstacle(self, content: str = "the evidence") -> str | None:
        """Why the file could not be written, found out without leaving anything behind."""
        try:
            cause = self._cause()
        except OSError as error:
            cause = error.strerror or str(error)
        return cause and f"cannot save {content} to {self.path}: {cause}."

    def _cause(self) -> str | None:
        if self._names_a_folder or self.path.is_dir():
            return "it is a folder"
        if self.path.exists() and not self.path.is_file():
            return "it is not a regular file"
        if self.path.exists() and not os.access(self.path, os.W_OK):
            return "it is read-only"
        # A link is written through, and the journal goes beside the link.
        for path in (self.journal, real(self.path)):
            folder = next(filter(os.path.lexists, path.parents), path.parent)
            if not folder.is_dir():
                return f"{folder} is not a folder"
            tempfile.NamedTemporaryFile(dir=folder, prefix=path.name).close()
        return None

    def other_journals(self) -> list[Path]:
        """The journals of other suites, here or in the default folder."""
        folders = filter(os.path.isdir, {self.path.parent, self._default_folder})
        found = {path for folder in folders for path in folder.glob("*" + JOURNAL_ENDING)}
        return sorted(found - {self.journal})


def _fresh_name() -> str:
    """Unlike that of any other suite, even in the same second."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"

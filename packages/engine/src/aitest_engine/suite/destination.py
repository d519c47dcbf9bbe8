"""Where the evidence and its journal go."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

from aitest_engine.folders import StrPath

DEFAULT_FOLDER = "aitest-reports"
_ANY_JOURNAL = "*." + "[0-9a-f]" * 8 + ".journal"


class Destination:
    def __init__(self, given: StrPath | None, root: Path) -> None:
        # No two suites share a journal or a default name, even in the same second.
        token = os.urandom(4).hex()
        self._default_folder = root / DEFAULT_FOLDER
        self.was_given = given is not None
        if given is None:
            self.path = self._default_folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{token}.json"
        else:
            self.path = Path(given).expanduser().absolute()
        self.journal = self.path.parent / f"{self.path.name}.{token}.journal"
        self._names_a_folder = given is not None and os.fspath(given).endswith(("/", os.sep))

    def obstacle(self) -> str | None:
        """Why the file could not be written, found out without leaving anything behind."""
        try:
            cause = self._cause()
        except OSError as error:
            cause = error.strerror or str(error)
        return cause and f"cannot save the evidence to {self.path}: {cause}."

    def _cause(self) -> str | None:
        if self._names_a_folder or self.path.is_dir():
            return "it is a folder"
        if self.path.exists() and not self.path.is_file():
            return "it is not a regular file"
        if self.path.exists() and not os.access(self.path, os.W_OK):
            return "it is read-only"
        # A link is written through, and the journal goes beside the link.
        for path in (self.journal, Path(os.path.realpath(self.path))):
            folder = next(filter(os.path.lexists, path.parents), path.parent)
            if not folder.is_dir():
                return f"{folder} is not a folder"
            tempfile.NamedTemporaryFile(dir=folder, prefix=path.name).close()
        return None

    def other_journals(self) -> list[Path]:
        """The journals of other suites, here or in the default folder."""
        folders = filter(os.path.isdir, {self.path.parent, self._default_folder})
        found = {path for folder in folders for path in folder.glob(_ANY_JOURNAL)}
        return sorted(found - {self.journal})

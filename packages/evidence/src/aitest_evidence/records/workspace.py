"""Reading a live run's working directory, and nothing outside it."""

from __future__ import annotations

import os
from pathlib import Path, PurePath

from aitest_evidence.errors import EvidenceError


class Workspace:
    """The directory that a live result is bound to."""

    def __init__(self, directory: Path | None) -> None:
        if directory is None:
            raise EvidenceError(
                "Only a live result can read its working directory: today's files are no "
                "evidence of a saved run. See `file_changes` for what that run changed."
            )
        if not directory.is_dir():
            raise EvidenceError(
                f"The working directory {directory} no longer exists. "
                "See `file_changes` for what the run changed."
            )
        self._root = directory.resolve()

    def locate(self, path: str | os.PathLike[str]) -> Path:
        """Where `path` leads, through any links."""
        target = Path(os.path.realpath(self._root / path))
        if not target.is_relative_to(self._root):
            raise EvidenceError(
                f"{os.fspath(path)!r} leads to {str(target)!r}, outside the working directory "
                f"{self._root}. Use pathlib to read it on purpose."
            )
        return target

    def matching(self, pattern: str) -> list[Path]:
        """The files that match, less those that a link puts outside."""
        shape = PurePath(pattern)
        if shape.anchor or ".." in shape.parts:
            raise EvidenceError(
                f"The pattern {pattern!r} must be relative to the working directory, without '..'."
            )
        # Before Python 3.13, a final `**` matches directories alone.
        found = self._root.glob(f"{shape}/*" if shape.name == "**" else pattern)
        return sorted(
            path for path in found if path.is_file() and path.resolve().is_relative_to(self._root)
        )

"""Replacing a file all at once."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_BUFFER_BYTES = 1 << 18


def write_atomically(
    path: str | os.PathLike[str], chunks: Iterable[bytes | memoryview], *, keep_mode: bool = False
) -> None:
    """Write durably, through a link, creating parent folders. A failure leaves the old file."""
    destination = Path(os.path.realpath(path))
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Not from `tempfile`, whose files ignore the umask.
    temporary = destination.with_name(f".aitest-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb", buffering=_BUFFER_BYTES) as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if keep_mode and destination.exists():
            temporary.chmod(stat.S_IMODE(destination.stat().st_mode))
        temporary.replace(destination)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    _sync_directory(destination.parent)


def _sync_directory(directory: Path) -> None:
    """Make the rename durable where that is possible. The file is in place either way."""
    if sys.platform == "win32":
        return
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

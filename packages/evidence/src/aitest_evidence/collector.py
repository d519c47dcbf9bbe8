"""Keeps Python's garbage collector from searching, again and again, what is still being built."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def treat_all_as_long_lived() -> None:
    """Move every object to the oldest generation at once, with no search on the way."""
    if not gc.get_freeze_count():  # Or this would undo the program's own freeze.
        gc.freeze()
        gc.unfreeze()

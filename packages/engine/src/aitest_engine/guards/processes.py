"""Ends the processes that a session started. They are known by a variable that they inherit."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection

import psutil

SESSION_VARIABLE = "AITEST_SESSION"
# The runtime gives this to each shell and server as it starts it, so even a bare fork has it.
_RUNTIME_MARKER = "COPILOT_AGENT_SESSION_ID"
_PATIENCE_S = 3.0


def end_processes(session_ids: Collection[str]) -> list[str]:
    """Kill what these sessions left. Returns a description of each process that would not end."""
    deadline = time.monotonic() + _PATIENCE_S
    # One may start another as it is killed, so look again until there is none.
    while (found := _marked(session_ids)) and time.monotonic() < deadline:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        while any(map(_is_running, found)) and time.monotonic() < deadline:
            time.sleep(0.002)
    return [str(process) for process in found if _is_running(process)]


def _marked(session_ids: Collection[str]) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            variables = process.environ()
            if (
                variables.get(SESSION_VARIABLE) in session_ids
                or variables.get(_RUNTIME_MARKER) in session_ids
            ):
                found.add(process)
    for process in list(found):
        with contextlib.suppress(psutil.Error):
            found.update(process.children(recursive=True))  # These may have cleared the variable.
    return found


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

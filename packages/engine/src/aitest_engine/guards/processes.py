"""Ends the processes that a session started, and no other. They are known by what they inherit.

A variable alone will not do: redis and nginx write their title over theirs, and macOS does not
show those of its own programs. So shells and CLI tools get a second mark. On Linux it is the value
of a resource limit that the kernel has long ignored, and elsewhere it is an open file.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

import psutil

SESSION_VARIABLE = "AITEST_SESSION"
# The runtime gives the second to each shell and server as it starts it, so even a bare fork has it.
_VARIABLES = (SESSION_VARIABLE, "COPILOT_AGENT_SESSION_ID")
_PATIENCE_S = 3.0
_LIMITS_ARE_SHOWN = sys.platform == "linux"
_LIMIT_ON_LOCKS = re.compile(rb"Max file locks +(\d+)")
_MARK_DESCRIPTOR = 213


def marking_command(session_id: str, folder: Path) -> str:
    """Marks bash, and so all that it starts. `folder` must last as long as they do."""
    if _LIMITS_ARE_SHOWN:
        return f"ulimit -S -x {_number(session_id)} 2>/dev/null"
    (folder / session_id).touch()
    return f"exec {_MARK_DESCRIPTOR}<{shlex.quote(str(folder / session_id))}"


def marking_prefix(session_id: str, folder: Path) -> list[str]:
    """The words to put before a program, so that it starts marked. No argument is expanded."""
    if os.name == "nt" or not (bash := shutil.which("bash")):
        return []
    # With -p, bash reads no start-up file.
    return [bash, "-pc", f'{marking_command(session_id, folder)}; exec -- "$@"', "bash"]


def mark_runtime(process_id: int, name: str) -> None:
    """The runtime starts servers and plugins' hooks by itself, so these inherit its mark."""
    if sys.platform == "linux":
        with contextlib.suppress(psutil.Error, OSError, ValueError):
            process = psutil.Process(process_id)
            ceiling = process.rlimit(psutil.RLIMIT_LOCKS)[1]
            process.rlimit(psutil.RLIMIT_LOCKS, (_number(name), ceiling))


def _number(name: str) -> int:
    return 1 << 60 | int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


def end_processes(session_ids: Collection[str]) -> list[str]:
    """Kill what these sessions left. Returns a description of each process that would not end."""
    return _end(partial(_of_sessions, session_ids))


def end_orphans(name: str, runtime_id: int) -> list[str]:
    """Kill what has the mark of this runtime, but is no longer below it."""

    def orphans() -> set[psutil.Process]:
        number, found = _number(name), set()
        for pid in psutil.pids() if _LIMITS_ARE_SHOWN else ():
            if pid != runtime_id and _limit_on_locks(pid) == number:
                with contextlib.suppress(psutil.Error):
                    process = psutil.Process(pid)
                    if all(parent.pid != runtime_id for parent in process.parents()):
                        found.add(process)
        return found

    return _end(orphans)


def _end(find: Callable[[], set[psutil.Process]]) -> list[str]:
    deadline = time.monotonic() + _PATIENCE_S
    # One may start another as it is killed, so look again until there is none.
    while (found := set(filter(_is_running, find()))) and time.monotonic() < deadline:
        for process in list(found):
            with contextlib.suppress(psutil.Error):
                found.update(process.children(recursive=True))  # These may have shed every mark.
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()
        while any(map(_is_running, found)) and time.monotonic() < deadline:
            time.sleep(0.002)
    return [str(process) for process in found if _is_running(process)]


def _of_sessions(session_ids: Collection[str]) -> set[psutil.Process]:
    has_a_mark = _has_limit_or_variable if _LIMITS_ARE_SHOWN else _has_variable_or_file
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if has_a_mark(pid, session_ids):
                found.add(psutil.Process(pid))
    return found


def _shown(pid: int, name: str) -> bytes:
    """Through psutil, looking at every process would take a tenth of a short run."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError:
        return b""


def _limit_on_locks(pid: int) -> int | None:
    """Linux shows it even for a process that has changed its user."""
    match = _LIMIT_ON_LOCKS.search(_shown(pid, "limits"))
    return int(match[1]) if match else None


def _has_limit_or_variable(pid: int, session_ids: Collection[str]) -> bool:
    if (limit := _limit_on_locks(pid)) and limit in map(_number, session_ids):
        return True
    marks = {f"{name}={each}".encode() for name in _VARIABLES for each in session_ids}
    return not marks.isdisjoint(_shown(pid, "environ").split(b"\0"))


def _has_variable_or_file(pid: int, session_ids: Collection[str]) -> bool:
    process = psutil.Process(pid)
    with contextlib.suppress(psutil.AccessDenied):
        variables = process.environ()
        if any(variables.get(name) in session_ids for name in _VARIABLES):
            return True
    if os.name == "nt" or process.create_time() < _our_start():
        return False
    # By its number too, since an indexer or a virus scanner may have the same file open.
    marks = (file for file in process.open_files() if file.fd == _MARK_DESCRIPTOR)
    return any(Path(file.path).name in session_ids for file in marks)


def _our_start() -> float:
    return psutil.Process().create_time()


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False

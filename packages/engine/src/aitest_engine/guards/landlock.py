"""Confines bash with Landlock, the part of Linux by which a process gives up access to files.

Each command starts a launcher, which restricts itself by the rules in a file and then becomes
bash. If any step fails, the command does not run. See landlock(7).
"""

from __future__ import annotations

import contextlib
import glob
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from aitest_engine.folders import real
from aitest_engine.guards.paths import AllBut, Boundary, within

FULL_ABI = 2
"""Before this version, no file can be renamed into another folder, which many tools need."""

_WRITE_FILE, _READ_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
_CHANGE_FOLDER = 0b1_1111_1111 << 4  # To remove a file or a folder, and to make each kind of file.
_MAKE_DEVICE = 1 << 6 | 1 << 11
_ON_A_FILE = _READ_FILE | _WRITE_FILE | _TRUNCATE
_SHARED_MEMORY = "/dev/shm"
_SHARED_MEMORY_OF_DOTNET = Path("/tmp/.dotnet")  # Whatever TMPDIR says. It cannot start without it.
_HARMLESS_DEVICES = (
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"),
    *("/dev/tty", "/dev/ptmx", "/dev/pts"),
    *("/dev/dri", "/dev/dxg", "/dev/kfd", "/dev/nvidia*"),
)
_OWN_OUTPUT = ("/proc/self/fd/1", "/proc/self/fd/2")  # For a detached shell, these are a file.
_PERL = "/usr/bin/perl"
_PRCTL_OPENAT_CLOSE = {"x86_64": "157,257,3", "aarch64": "167,56,57", "riscv64": "167,56,57"}

# Landlock does not cover a file's mode, owner and times. These functions see the real arguments,
# so they also stop a command that is outside by accident, as in `cd $UNSET && chmod -R 777 .`.
_ATTRIBUTE_GUARD = """\
__aitest_only_inside() {
  local word before=
  for word in "${@:2}"; do
    if [[ $before == --reference || $1$before =~ ^touch-[acmh]*r$ ]]; then
      : # It is only read.
    elif [[ $word != -* && ( -f $word || -d $word ) ]]; then
      case $(command -p realpath -- "$word")/ in
        %s) ;;
        *) echo "$1: cannot change '$word': Permission denied" >&2; return 1 ;;
      esac
    fi
    before=$word
  done
  command "$@"
}
""" + "".join(
    f'{name}() {{ __aitest_only_inside {name} "$@"; }}\n'
    for name in ("chmod", "chown", "chgrp", "touch")
)


@cache
def abi() -> int:
    """The version of Landlock that this process can use, or 0."""
    if sys.platform != "linux":
        return 0
    import ctypes

    create_ruleset, only_tell_version = 444, 1
    return max(int(ctypes.CDLL(None).syscall(create_ruleset, None, 0, only_tell_version)), 0)


def bash_flags(rules: Path) -> list[str]:
    """The runtime adds `-c` and the command to these, which makes them `$0` and `$1`."""
    plain = ["--norc", "--noprofile"]
    launch = f'{_launcher()} {shlex.quote(str(rules))} "$BASH" {shlex.join(plain)} "$0" "$@"'
    return [*plain, "-c", launch]


def _launcher() -> str:
    """Perl if it is there: Python's start alone would double the time of a short command."""
    here = Path(__file__).parent
    calls = _PRCTL_OPENAT_CLOSE.get(platform.machine())
    if calls and sys.maxsize > 2**32 and os.access(_PERL, os.X_OK):
        launcher = [_PERL, "-f", str(here / "launcher.pl"), calls]
        return f"PERL_SKIP_LOCALE_INIT=1 exec {shlex.join(launcher)}"
    return f"exec {shlex.join([sys.executable, '-IS', str(here / 'launcher.py')])}"


class Rules:
    """For the launcher: the rights that it gives up, then rights and a path for each exception."""

    def __init__(self, boundary: Boundary) -> None:
        self._given_up = _READ_FILE | _WRITE_FILE | _CHANGE_FOLDER
        self._given_up |= (_REFER if abi() >= 2 else 0) | (_TRUNCATE if abi() >= 3 else 0)
        self._readable = AllBut(Path("/"), set(boundary.hidden) - boundary.exposed)
        self._for_writing = [f"{r & self._given_up}\0{path}" for r, path in _writable(boundary)]

    def now(self) -> bytes:
        """Landlock can only allow, so to hide a folder is to allow all beside the way to it.

        That changes as files come and go, so each command gets the rules anew.
        """
        for_reading = (f"{_READ_FILE}\0{path}" for path in self._readable)
        return os.fsencode("\0".join((str(self._given_up), *for_reading, *self._for_writing)))


def _writable(boundary: Boundary) -> Iterator[tuple[int, str]]:
    places = {*boundary.writable, real(_SHARED_MEMORY)}
    if not _SHARED_MEMORY_OF_DOTNET.is_symlink():
        places.add(_SHARED_MEMORY_OF_DOTNET)
    # One inside another needs no rule, and the agent could put a link to anywhere in its place.
    for place in (place for place in places if not within(place.parent, places)):
        on_a_folder = _CHANGE_FOLDER & ~_MAKE_DEVICE | _REFER
        yield _ON_A_FILE | (on_a_folder if place.is_dir() or not place.exists() else 0), str(place)
    for path in (*_devices(), *_OWN_OUTPUT):
        yield _ON_A_FILE, path


@cache
def _devices() -> list[str]:
    return [path for pattern in _HARMLESS_DEVICES for path in glob.glob(pattern)]


def make_room_for_dotnet(search_path: str | None) -> None:
    """If it is installed, make its folders as it would itself, which it cannot do in /tmp."""
    if shutil.which("dotnet", path=search_path):
        for folder in (_SHARED_MEMORY_OF_DOTNET, _SHARED_MEMORY_OF_DOTNET / "shm"):
            with contextlib.suppress(OSError):
                folder.mkdir()
                folder.chmod(0o777)


def attribute_guard(boundary: Boundary) -> str:
    """Bash functions that keep `chmod` and its like to the writable places."""
    places = sorted(map(str, (*boundary.writable, real(_SHARED_MEMORY))))
    return _ATTRIBUTE_GUARD % "|".join(f"{shlex.quote(place)}/*" for place in places)

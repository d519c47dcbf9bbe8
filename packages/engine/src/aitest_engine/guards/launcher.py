"""`launcher.py RULES PROGRAM...`: gives up the rights in `landlock.Rules`, and becomes PROGRAM."""

import ctypes
import os
import signal
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 38
_DROP_CAPABILITY = 24
# CAP_SYS_ADMIN and CAP_PERFMON. With either, root can read pytest's variables despite Landlock.
_TO_WATCH_PROCESSES = (21, 38)


def _contents(path: str) -> list[bytes]:
    with open(path, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        return file.read().split(b"\0")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _launch(rules: str, program: list[str]) -> None:
    if sys.platform != "linux":
        raise OSError("only Linux has Landlock")
    libc = ctypes.CDLL(None, use_errno=True)
    given_up, *exceptions = _contents(rules)
    attributes = struct.pack("=Q", int(given_up))
    ruleset = _checked(libc.syscall(_CREATE_RULESET, attributes, len(attributes), 0))
    for rights, path in zip(exceptions[::2], exceptions[1::2], strict=True):
        try:
            place = os.open(path, os.O_PATH)
        except OSError:
            continue  # A rule that is missing, or that the kernel refuses, allows nothing.
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", int(rights), place), 0)
        os.close(place)
    # Python has changed these as it started: it ignores two signals, and may have set a locale.
    environment = dict(pair.split(b"=", 1) for pair in _contents("/proc/self/environ") if pair)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    for capability in _TO_WATCH_PROCESSES:  # This fails for other users, who have none to drop.
        libc.prctl(*map(ctypes.c_ulong, (_DROP_CAPABILITY, capability, 0, 0, 0)))
    _checked(libc.prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0))))
    _checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.execve(program[0], program, environment)


if __name__ == "__main__":
    try:
        _launch(sys.argv[1], sys.argv[2:])
    except OSError as error:
        cause = error.strerror or error
        sys.stderr.write(
            f"The command did not run, since the shell could not be confined: {cause}\n"
        )
        sys.exit(126)

"""The settings of the runtime's own sandbox: bubblewrap, Seatbelt or a Windows container."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from aitest_engine.folders import real
from aitest_engine.guards.paths import AllBut, Boundary

_TOOLS_IN_HOME = (
    *(".gitconfig", ".config/git", ".npmrc", ".pip", ".config/pip", ".config/uv", ".m2"),
    *(".rustup", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/uv"),
    *(".local/share/mise", ".cache/ms-playwright", "Library/Caches/ms-playwright"),
)
_TOOL_VARIABLE = re.compile(
    r"(JAVA|RUSTUP|CARGO|MAVEN|ANDROID|GEM|PNPM|VOLTA)_HOME|(PYENV|RBENV|DOTNET)_ROOT|GOROOT"
    r"|NVM_DIR|VIRTUAL_ENV|CONDA_PREFIX|(PYTHON|NODE_|LD_LIBRARY_)PATH|GIT_CONFIG_GLOBAL"
    r"|(PIP|UV)_CONFIG_FILE|SSL_CERT_(FILE|DIR)|\w+_CA_(BUNDLE|CERTS)"
)
_TUNNEL = "/dev/net/tun"
_GIT_INCLUDE = re.compile(r'(?im)^\s*path\s*=\s*"?([^"\n]+?)"?\s*$')


def unreported_problem() -> str | None:
    """What the runtime's own check misses, though no command could then start."""
    if sys.platform == "linux" and not os.access(_TUNNEL, os.R_OK | os.W_OK):
        return f"Its network needs {_TUNNEL}. Give this user, or this container, access to it."
    return None


def sandbox_settings(
    boundary: Boundary, readable: Iterable[Path], *, strict: bool
) -> dict[str, Any]:
    """Unless `strict`, it stands in for Landlock: all can be read, and loopback be reached."""
    read_only = {*(readable if strict else _everything()), *boundary.under_test}
    filesystem = {
        "readwritePaths": _readable(boundary.writable),
        "readonlyPaths": _readable(read_only - {*boundary.writable, *boundary.hidden}),
        "deniedPaths": _readable(boundary.hidden),
    }
    network = {} if strict else {"network": {"allowLocalNetwork": True}}
    return {
        "enabled": True,
        "allowBypass": False,
        "addCurrentWorkingDirectory": False,  # We do, since it would make .git/config read-only.
        "allowDevToolAccess": False,  # It would let the shell write in the user's package caches.
        "sandboxMcpServers": False,
        "auth": {"git": False, "gh": False},
        "userPolicy": {"filesystem": filesystem, **network},
    }


def _readable(paths: Iterable[Path]) -> list[str]:
    """With a path that is missing, or closed to this user, the sandbox starts no command."""
    return sorted(str(path) for path in paths if os.access(path, os.R_OK))


def _everything() -> Iterator[Path]:
    """Not the root as a whole, which would cover the sandbox's own /dev and /proc."""
    for root in {Path(Path(place).anchor) for place in (Path.cwd(), Path.home(), sys.executable)}:
        yield from map(Path, AllBut(root, {root / "dev", root / "proc"}))


def developer_tools(variables: Mapping[str, str]) -> Iterator[Path]:
    """What the programs on the shell's PATH need to read, where it is in no system folder."""
    home = Path(variables.get("HOME") or Path.home())
    yield from (Path(sys.prefix), Path(sys.base_prefix))
    yield from (home / name for name in _TOOLS_IN_HOME)
    with contextlib.suppress(OSError):
        settings = (home / ".gitconfig").read_text(encoding="utf-8", errors="replace")
        yield from (home / path.removeprefix("~/") for path in _GIT_INCLUDE.findall(settings))
    for name, value in variables.items():
        if name == "PATH" or _TOOL_VARIABLE.fullmatch(name):
            for path in map(Path, filter(os.path.isabs, value.split(os.pathsep))):
                has_a_prefix = name == "PATH" and path.name in ("bin", "shims", "Scripts")
                for place in (path, path.parent) if has_a_prefix else (path,):
                    if not real(home / ".local").is_relative_to(real(place)):
                        yield place


def with_link_targets(folders: Iterable[Path]) -> Iterator[Path]:
    """A skill may be a link into a shared library, or hold links to its scripts there."""
    for folder in folders:
        yield from (folder, real(folder))
        for parent, subfolders, names in os.walk(folder):
            paths = (Path(parent, name) for name in (*subfolders, *names))
            yield from (real(path) for path in paths if path.is_symlink())

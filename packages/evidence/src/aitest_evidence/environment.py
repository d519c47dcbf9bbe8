"""Describing what produced the evidence. The imports are slow, and readers never need them."""

from __future__ import annotations

import os
from contextlib import suppress

from aitest_evidence.report import Environment

_PACKAGES = ("aitest-evidence", "aitest-engine", "pytest-skill-engineering", "github-copilot-sdk")
_GIT_TIMEOUT_S = 10


def describe_environment(root: str | os.PathLike[str], runtime: str | None = None) -> Environment:
    """The versions in this process, and the state of the git repository that holds `root`."""
    import platform
    from importlib import metadata

    packages = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    commit, dirty = _git_state(root)
    return Environment(
        packages=packages,
        runtime=runtime,
        python=platform.python_version(),
        platform=f"{platform.system()}-{platform.machine()}",
        git_commit=commit,
        git_dirty=dirty,
    )


def _git_state(root: str | os.PathLike[str]) -> tuple[str | None, bool | None]:
    import subprocess

    try:
        status = subprocess.run(
            ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_GIT_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None, None
    lines = status.stdout.splitlines()
    commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), None)
    dirty = any(not line.startswith("#") for line in lines)
    return None if commit == "(initial)" else commit, dirty

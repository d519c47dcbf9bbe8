"""Finds the runtime's program, and fetches it once if the machine does not have it."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import platformdirs

from aitest_engine.errors import RunStopped

RUNTIME_PACKAGE_VERSION = "1.0.34"

_FETCH_TIMEOUT_S = 600


def locate_runtime() -> Path:
    """The program to start. Raises `RunStopped`, with what to install, if there is none."""
    if configured := os.environ.get("COPILOT_CLI_PATH"):
        found = configured if Path(configured).is_file() else shutil.which(configured)
        if found is None:
            raise RunStopped(
                "startup_error",
                f"COPILOT_CLI_PATH is {configured}, which is no program. Correct it, or unset it.",
            )
        return Path(found).absolute()
    folder = _cache_folder(os.environ.get("XDG_CACHE_HOME"))
    if _program(folder).is_file():
        return _program(folder)
    if isinstance(fetched := _fetch(folder), Path):
        return fetched
    raise RunStopped("startup_error", fetched)


def search_tools(program: Path) -> list[Path]:
    """The folders of the programs that the runtime starts for `grep` and `glob`."""
    # npm's package has them at its top, and the SDK's download beside the program.
    homes = program.resolve().parents[:3]
    return [home / name for home in homes for name in ("ripgrep", "tgrep")]


def prepare_runtime() -> None:
    """Fetch the runtime now if it is missing. A failure is left for the first run to report."""
    with contextlib.suppress(RunStopped):
        locate_runtime()


@cache
def _platform() -> str:
    system = sys.platform
    if system == "linux" and platform.libc_ver()[0] != "glibc":
        system = "linuxmusl"
    return f"{system}-{'arm64' if platform.machine().lower() in ('arm64', 'aarch64') else 'x64'}"


@cache
def _cache_folder(_cache_home: str | None) -> Path:
    name = f"copilot-{RUNTIME_PACKAGE_VERSION}-{_platform()}"
    return platformdirs.user_cache_path("aitest", appauthor=False) / name


def _program(folder: Path) -> Path:
    return (
        folder / "prebuilds" / _platform() / f"copilot-runtime{'.exe' if os.name == 'nt' else ''}"
    )


@cache  # So that a suite does not wait for the same failure in each test.
def _fetch(folder: Path) -> Path | str:
    """The program, or why it could not be had."""
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not _program(folder).is_file():  # Another process may have fetched it meanwhile.
                _fetch_with_npm(folder)
        return _program(folder)
    except (OSError, subprocess.SubprocessError, tarfile.TarError) as error:
        npm_failure = str(getattr(error, "stderr", None) or error).strip()
    try:
        from copilot._cli_download import ensure_runtime_wrapper

        return Path(ensure_runtime_wrapper())
    except Exception as error:
        return (
            "The Copilot runtime could not be fetched. Install Node.js, which has npm, and run"
            " again; or set COPILOT_CLI_PATH to an installed Copilot CLI."
            f"\nnpm: {npm_failure}\nThe SDK's own download: {error}"
        )


def _fetch_with_npm(folder: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise FileNotFoundError("it is not on PATH")
    package = f"@github/copilot-sdk-{_platform()}@{RUNTIME_PACKAGE_VERSION}"
    print(f"Fetching the Copilot runtime ({package}), once ...", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as download:
        subprocess.run(
            [npm, "pack", package, "--loglevel=error", "--no-update-notifier"],
            cwd=download,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_FETCH_TIMEOUT_S,
            encoding="utf-8",
            errors="replace",
        )
        for archive in Path(download).glob("*.tgz"):
            with tarfile.open(archive) as contents:
                # Python has no such filter before 3.11.4. npm has verified the archive.
                contents.extraction_filter = getattr(tarfile, "data_filter", None)
                contents.extractall(download)
        unpacked = Path(download, "package")
        _program(unpacked).chmod(0o755)
        shutil.rmtree(folder, ignore_errors=True)
        unpacked.rename(folder)  # All at once, so that half a runtime is never found.

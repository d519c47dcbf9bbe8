"""`--aitest-replay`: the file that it names, and the checks on it before any test runs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from aitest_evidence import SuiteReport

_RECORDED = pytest.StashKey["SuiteReport"]()


def check_replay_options(config: pytest.Config, destination: Path) -> None:
    path, destination = _path(config), destination.resolve()
    if path is None:
        if config.getoption("aitest_live_if_changed"):
            raise pytest.UsageError(
                "--aitest-live-if-changed needs a recording. Name one with --aitest-replay=PATH."
            )
    elif path.exists() and destination.exists() and path.samefile(destination):
        raise pytest.UsageError(
            f"--aitest-replay and --aitest-json both name {path}, and a replay never overwrites"
            " its recording. Give --aitest-json another path."
        )
    else:
        recorded_report(config)


def recorded_report(config: pytest.Config) -> SuiteReport | None:
    """The evidence to replay, which each process reads once; None without the option."""
    if (path := _path(config)) and _RECORDED not in config.stash:
        from aitest_evidence import EvidenceError, load_suite_report

        try:
            config.stash[_RECORDED] = load_suite_report(path)
        except OSError as error:
            raise pytest.UsageError(
                f"--aitest-replay: cannot read {path}: {error.strerror}."
                " To make a recording, run the tests with --aitest-json=PATH."
            ) from None
        except EvidenceError as error:
            raise pytest.UsageError(f"--aitest-replay: {error}") from None
    return config.stash.get(_RECORDED, None)


def _path(config: pytest.Config) -> Path | None:
    given: str | None = config.getoption("aitest_replay")
    if given is None:
        return None
    return config.invocation_params.dir / os.path.expanduser(given)

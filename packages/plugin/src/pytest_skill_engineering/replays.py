"""`--aitest-replay`: the file that it names, and the checks on it before any test runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_skill_engineering.settings import path_option

if TYPE_CHECKING:
    from aitest_evidence import SuiteReport

_RECORDED = pytest.StashKey["SuiteReport"]()


def check_replay_options(
    config: pytest.Config,
) -> None:
    path, destination = path_option(config, "aitest_replay"), path_option(config, "aitest_json")
    if path is None:
        if config.getoption("aitest_live_if_changed"):
            raise pytest.UsageError(
                "--aitest-live-if-changed needs a recording. Name one with --aitest-replay=PATH."
            )
    elif destination and is_same_file(path, destination):
        raise pytest.UsageError(
            f"--aitest-replay and --aitest-json both name {path}, and a replay never overwrites"
            " its recording. Give --aitest-json another path."
        )
    else:
        recorded_report(config)


def recorded_report(config: pytest.Config) -> SuiteReport | None:
    """The evidence to replay, which each process reads once; None without the option."""
    if (path := path_option(config, "aitest_replay")) and _RECORDED not in config.stash:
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


def is_same_file(*paths: str) -> bool:
    one, other = (Path(path).resolve() for path in paths)
    return one.exists() and other.exists() and one.samefile(other)

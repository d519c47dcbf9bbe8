"""The options that name evidence to read, and the checks on them before any test runs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_skill_engineering.settings import path_option

if TYPE_CHECKING:
    from aitest_evidence import SuiteReport

_LOADED = pytest.StashKey["dict[str, SuiteReport]"]()


def check_replay_options(
    config: pytest.Config,
) -> None:
    path, destination = path_option(config, "aitest_replay"), path_option(config, "aitest_json")
    if path is None:
        for name in ("live-if-changed", "challenge"):
            if config.getoption(f"--aitest-{name}"):
                raise pytest.UsageError(
                    f"--aitest-{name} needs a recording. Name one with --aitest-replay=PATH."
                )
    elif destination and is_same_file(path, destination):
        raise pytest.UsageError(
            f"--aitest-replay and --aitest-json both name {path}, and a replay never overwrites"
            " its recording. Give --aitest-json another path."
        )


def report_option(config: pytest.Config, name: str) -> SuiteReport | None:
    """The evidence of `--aitest-<name>`, which each process reads once; None without the option."""
    loaded = config.stash.setdefault(_LOADED, {})
    if (path := path_option(config, f"aitest_{name}")) and name not in loaded:
        from aitest_evidence import EvidenceError, build_suite_report, load_suite_report

        is_due = name == "replay" and path == path_option(config, "aitest_record")
        if is_due and not Path(path).exists():  # This command makes it.
            return loaded.setdefault(name, build_suite_report([], name))
        try:
            loaded[name] = load_suite_report(path)
        except OSError as error:
            maker = "record" if name == "replay" else "json"
            raise pytest.UsageError(
                f"--aitest-{name}: cannot read {path}: {error.strerror}."
                f" To make such a file, run the tests with --aitest-{maker}=PATH."
            ) from None
        except EvidenceError as error:
            raise pytest.UsageError(f"--aitest-{name}: {error}") from None
    return loaded.get(name)


def is_same_file(*paths: str) -> bool:
    one, other = (Path(path).resolve() for path in paths)
    return one.exists() and other.exists() and one.samefile(other)

"""What confinement adds to a shell command, on a decoy of a machine with credentials to hide."""

import statistics
import tempfile
from pathlib import Path

from bench import CACHE

from support.commands import EVERYDAY
from support.machines import Machine, bash
from support.runs import assert_whole

CONFINED = {"env": {"GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false'"}}  # The decoy has no key.
UNCONFINED = CONFINED | {"writable_paths": ["/"]}


def _seconds(commands, *sides):
    """For each side, each command's time from its approval to its end."""
    CACHE.mkdir(parents=True, exist_ok=True)
    # Not in /tmp: each file beside the way to a hidden one costs a rule, and no home lies there.
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        calls = bash("true", *commands)  # The first call also sets the shell up.
        results = Machine(Path(folder)).play(*((calls, side) for side in sides))
    for result, side in zip(results, sides, strict=True):
        assert_whole(result)
        assert (result.confinement == "none") == (side is UNCONFINED)
        assert {call.exit_code for call in result.all_tool_calls} == {0}
    return [[call.duration_ms / 1000 for call in each.all_tool_calls[1:]] for each in results]


def _everyday(bench):
    """They change their project, so each run gets a new one."""
    runs = [run for side in (CONFINED, UNCONFINED) * 5 for run in _seconds(EVERYDAY, side)]
    confined, free = (list(map(statistics.median, zip(*runs[i::2], strict=True))) for i in (0, 1))
    bench.goal("100 everyday commands", sum(confined), sum(free), "unconfined", within=1.25)
    by_ratio = sorted(zip(confined, free, strict=True), key=lambda pair: pair[0] / pair[1])
    bench.goal("The median one", *by_ratio[len(by_ratio) // 2], "unconfined", within=1.25)


def _worst_case(bench):
    # A mean within a run, since each time is in whole milliseconds.
    runs = list(map(statistics.fmean, _seconds(["echo a > b"] * 20, *(CONFINED, UNCONFINED) * 25)))
    confined, free = (statistics.median(runs[i::2]) for i in (0, 1))
    bench.goal("A confined echo", confined, free, "unconfined", within=1.25)


def report(bench):
    _everyday(bench)
    _worst_case(bench)

"""What confinement adds to a shell command, on a decoy of a machine with credentials to hide."""

import statistics
import tempfile
from pathlib import Path

from bench import CACHE

from support.commands import EVERYDAY
from support.machines import Machine, bash
from support.runs import assert_whole

ROUNDS = 5
WITHOUT_SIGNING = {"env": {"GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false'"}}
ECHOES = ["echo a > b"] * 20
"""As little as a command can do, so the worst case."""


def _seconds(**fields):
    """Of each command, from its approval to its end. That leaves out the model and the session."""
    # Not in /tmp: each file beside the way to a hidden one costs a rule, and no home lies there.
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        machine = Machine(Path(folder))
        [result] = machine.play((bash("true", *ECHOES, *EVERYDAY), WITHOUT_SIGNING | fields))
    assert_whole(result)
    assert (result.confinement == "none") == bool(fields)
    assert {call.exit_code for call in result.all_tool_calls} == {0}
    return [call.duration_ms / 1000 for call in result.all_tool_calls[1:]]  # The first sets up.


def report(bench):
    CACHE.mkdir(parents=True, exist_ok=True)
    rounds = [(_seconds(), _seconds(writable_paths=["/"])) for _ in range(ROUNDS)]
    confined, free = (
        [statistics.median(times) for times in zip(*side, strict=True)]
        for side in zip(*rounds, strict=True)
    )
    echoes = len(ECHOES)
    everyday = sorted(zip(confined[echoes:], free[echoes:], strict=True), key=lambda t: t[0] / t[1])
    for work, pair in {
        "100 everyday commands, confined": map(sum, zip(*everyday, strict=True)),
        "The one with the median ratio": everyday[len(everyday) // 2],
        "echo, confined": (statistics.fmean(side[:echoes]) for side in (confined, free)),
    }.items():
        bench.goal(work, *pair, "unconfined", within=1.25)

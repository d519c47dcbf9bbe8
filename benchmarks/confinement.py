"""What confinement adds to a shell command, on one that does next to nothing itself."""

import asyncio
import os
import statistics

from bench import in_turn

from support.runs import assert_whole, play, shell

COMMANDS = 20


def report(bench):
    os.environ.update(bench.environment)

    def seconds_for_a_command(**fields):
        steps = [shell("echo a > b")] * COMMANDS
        result = asyncio.run(play(*steps, **fields))
        assert_whole(result)
        assert {call.exit_code for call in result.all_tool_calls} == {0}
        confinements.add(result.confinement)
        # From the call's start to its end, which leaves out the model and the start of the session.
        # The first call also sets the shell up. A mean, since each time is in whole milliseconds.
        return statistics.fmean(call.duration_ms for call in result.all_tool_calls[1:]) / 1000

    confinements = set()
    confined, free = in_turn(
        25, seconds_for_a_command, lambda: seconds_for_a_command(writable_paths=["/"])
    )
    [confinement] = confinements - {"none"}
    bench.goal(f"A command confined by {confinement}", confined, free, "unconfined", within=1.25)

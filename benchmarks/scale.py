"""Each interface at its usual size and ten times that. Nothing may outgrow its input."""

import json
import os

from bench import HERE, ROOT


def report(workloads, bench):
    """CPU is Python's alone. The runtime's own work grows with the square of a conversation."""
    path = os.pathsep.join((str(HERE), str(ROOT / "tests")))
    print(f"{'Work':34}{'size':>16}{'seconds':>18}{'CPU seconds':>16}{'peak MB':>14}")
    for name, (_, sizes) in workloads.items():
        command = [bench.python("ours with workers"), "-m", "sides.measure", name]
        small, large = (
            json.loads(bench.run([*command, str(size)], PYTHONPATH=path)) for size in sizes
        )
        print(
            f"{name:34}{sizes[0]:>8,}{sizes[1]:>8,}{small['seconds']:>9.3f}{large['seconds']:>9.3f}"
            f"{small['cpu']:>8.2f}{large['cpu']:>8.2f}{small['peak']:>7.0f}{large['peak']:>7.0f}"
            f"  {large['note']}",
            flush=True,
        )
        if large["cpu"] > 1.5 * max(small["cpu"], 0.05) * sizes[1] / sizes[0]:
            bench.verdict(name, False, "it grows faster than its input")

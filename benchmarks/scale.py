"""Each interface at its usual size and ten times that. Nothing may outgrow its input."""

import json

from bench import HERE, ROOT
from sides.workloads import WORKLOADS


def report(bench):
    print(f"{'Work':34}{'size':>16}{'seconds':>18}{'growth':>8}{'peak MB':>16}")
    for name, (_, sizes) in WORKLOADS.items():
        command = [bench.python("ours with workers"), HERE / "sides/workloads.py", name]
        small, large = (
            json.loads(bench.run([*command, str(size)], PYTHONPATH=str(ROOT / "tests")))
            for size in sizes
        )
        growth = large["seconds"] / small["seconds"]
        print(
            f"{name:34}{sizes[0]:>8,}{sizes[1]:>8,}{small['seconds']:>9.3f}{large['seconds']:>9.3f}"
            f"{growth:>8.1f}{small['peak']:>8.0f}{large['peak']:>8.0f}  {large['note']}",
            flush=True,
        )
        if growth > 1.5 * sizes[1] / sizes[0]:
            bench.missed.append(name)

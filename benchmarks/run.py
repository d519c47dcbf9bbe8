"""Prints our timings as ratios: `uv run python benchmarks/run.py [SECTION ...]`.

It installs our packages and their peer, version 1.0.3, each in an environment in the user's cache.
"""

import argparse
import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import bill
import confinement
import goals
import scale
import soak
from bench import Bench
from sides import features, workloads

GOALS = {**goals.SECTIONS, **bill.SECTIONS, "shell": confinement.report}
SECTIONS = {
    **GOALS,
    "scale": partial(scale.report, workloads.WORKLOADS),
    "features": partial(scale.report, features.WORKLOADS),
    "soak": soak.report,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"by default the goals; from {[*SECTIONS]}")
    chosen = parser.parse_args().sections or GOALS
    if unknown := set(chosen) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for name in chosen:
            SECTIONS[name](bench)
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs one workload at one size in this process, and prints its time and peak memory."""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from sides import features, workloads


def measure(name, size):
    prepare, _ = (workloads.WORKLOADS | features.WORKLOADS)[name]
    with tempfile.TemporaryDirectory(dir=os.curdir) as folder:
        run = prepare(size, Path(folder).resolve())
        began, computed = time.perf_counter(), sum(os.times()[:4])
        note = run()
        seconds, cpu = time.perf_counter() - began, sum(os.times()[:4]) - computed
    whose = resource.RUSAGE_CHILDREN if name.startswith("pytest") else resource.RUSAGE_SELF
    peak = resource.getrusage(whose).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    note = note if isinstance(note, str) else ""
    return {"seconds": seconds, "cpu": cpu, "peak": peak, "note": note}


print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))

"""Prints the seconds to import the reader, to load a file and to write it, in a new process."""

import sys
import time

began = time.perf_counter()
from pytest_skill_engineering.reporting import generate_json, load_suite_report  # noqa: E402

imported = time.perf_counter()
report = load_suite_report(sys.argv[1])
loaded = time.perf_counter()
generate_json(report, sys.argv[2])
print(imported - began, loaded - imported, time.perf_counter() - loaded)

"""Run with the evidence package's wheel alone, on what use_engine.py saved."""

import json
from importlib.metadata import distributions
from importlib.resources import files

from aitest_evidence import load_suite_report

assert {each.name for each in distributions()} == {"aitest-evidence", "msgspec"}
assert files("aitest_evidence").joinpath("py.typed").is_file()
assert "SuiteReport" in json.loads((files("aitest_evidence") / "schema.json").read_bytes())["$defs"]

(row,) = load_suite_report("results.json").tool_call_rows()
assert (row["tool"], row["result"]) == ("double", "42")

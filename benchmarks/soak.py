"""1,000 runs through pytest, with a seeded mix of timeouts, server crashes and runtime kills."""

import json
import statistics
from collections import Counter

import psutil
from bench import ROOT

from aitest_evidence import load_suite_report

RUNS = 1000
TESTS = f"""
import random, psutil, pytest
from support.probe_server import probe
from support.runs import scripted, shell
from aitest_engine.testing import call


def crash():
    for runtime in psutil.Process().children():
        runtime.kill()


STRAY = shell("setsid sleep 600 >/dev/null 2>&1 &")
KINDS = {{
    "plain": ([call("p-echo", value="a")], {{}}, "completed"),
    "stray": ([STRAY], {{}}, "completed"),
    "timeout": ([STRAY, call("p-slow", seconds=600)], {{"timeout_s": 0.5}}, "timeout"),
    "dies in a call": ([call("p-die")], {{}}, "completed"),
    "dies at start": ([], {{"mcp_servers": {{"p": probe(PROBE_START="crash")}}}}, "startup_error"),
    "runtime killed": ([STRAY, call("crash")], {{"tools": [crash]}}, "execution_error"),
}}
MIX = random.Random(7).choices(list(KINDS), [60, 15, 6, 8, 7, 4], k={RUNS})


@pytest.mark.parametrize("kind", MIX)
async def test_run(copilot_eval, record_property, kind):
    steps, fields, reason = KINDS[kind]
    agent = scripted(*steps, **{{"mcp_servers": {{"p": probe()}}, **fields}})
    result = await copilot_eval(agent, "Go.")
    me = psutil.Process()
    below = me.children(recursive=True)
    record_property("usage", {{
        "memory": me.memory_info().rss,
        "descriptors": me.num_fds(),
        "threads": me.num_threads(),
        "runtime memory": sum(child.memory_info().rss for child in below),
        "processes": len(below),
    }})
    assert result.stop_reason == reason, result.error
"""


def report(bench):
    evidence, marker = bench.folder / "soak.json", str(bench.folder)
    settings = {"PYTHONPATH": str(ROOT / "tests"), "SOAK": marker}
    seconds = bench.pytest(
        "ours", bench.project("soak", TESTS), f"--aitest-json={evidence}", **settings
    )()
    entries = load_suite_report(evidence).tests
    left = [
        p
        for p in psutil.process_iter(["environ"])
        if (p.info["environ"] or {}).get("SOAK") == marker
    ]
    reasons = Counter(entry.eval_result.stop_reason for entry in entries)
    print(f"Soak: {len(entries):,} entries in {seconds:.0f} s; {len(left)} processes left")
    print(f"  {json.dumps(reasons)}")
    usage = [dict(entry.properties)["usage"] for entry in entries]
    growth = {}
    for name in usage[0]:
        early, late = (
            statistics.median(u[name] for u in part) for part in (usage[100:200], usage[-100:])
        )
        growth[name] = late - early
        unit, size = (" MB", 1e6) if "memory" in name else ("", 1)
        print(f"  {name}: {early / size:.0f}{unit} in runs 101-200, then {late / size:.0f}{unit}")
    # pytest holds each test's reports and entry until it exits. A whole run would be 80 kB.
    each = growth["memory"] / (RUNS - 200)
    print(f"  memory grew by {each / 1000:.0f} kB a run")
    flat = growth["descriptors"] <= 2 and each <= 40_000
    if len(entries) != RUNS or left or not flat:
        bench.missed.append("soak")

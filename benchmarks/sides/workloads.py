"""Runs, loaders and evidence files at two sizes.

A workload prepares its input and returns the function that is timed.
"""

import asyncio
import random
import subprocess
import sys
from functools import partial

import msgspec

import aitest_evidence as evidence
from aitest_engine import Harness, Replay, load_skill, run_copilot, run_many
from aitest_engine.testing import call, say
from support.model_server import Delay, ModelServer
from support.probe_server import probe
from support.runs import assert_whole, play, scripted, served, shell, write_skill


def balance() -> str:
    """Gives the balance."""
    return "12 euros"


def evaluating(agent):
    def run():
        result = asyncio.run(run_copilot(agent, "Go."))
        assert result.success and result.evidence_complete, (result.error, result.capture_errors)

    run()  # The runtime is then warm.
    return run


def mcp_servers(size, _folder):
    servers = {f"s{n}": probe() for n in range(size)}
    return evaluating(scripted(call("s0-echo", value="a"), mcp_servers=servers))


def write_skills(size, folder):
    return [write_skill(folder, f"skill-{n}", body="Do it well.\n" * 200) for n in range(size)]


def skills(size, folder):
    write_skills(size, folder)
    return evaluating(scripted(call("skill", skill="skill-0"), skill_directories=[folder]))


def many_calls(size):
    """In 20 replies at any size: each request repeats all before it, whoever sends it."""
    return [[call("balance")] * (size // 20)] * 20


def one_reply(size):
    return [[call("balance")] * size]


def tool_calls(size, _folder, replies=many_calls):
    return evaluating(scripted(*replies(size), tools=[balance], max_turns=None))


def audits(size, _folder):
    server = ModelServer([*[call("balance")] * (size - 1), say("Done.")]).__enter__()
    return evaluating(served(server, tools=[balance], audit_requests=True, max_turns=None))


def repository(size, folder):
    for number in range(size):
        (folder / str(number // 50)).mkdir(exist_ok=True)
        (folder / str(number // 50) / f"{number}.py").write_text("pass\n", encoding="utf-8")
    return evaluating(scripted(shell("date +%N > stamp"), working_directory=folder))


def replayed_calls(size, _folder, replies=many_calls):
    agent = scripted(*replies(size), tools=[balance], max_turns=None)
    recorded = asyncio.run(run_copilot(agent, "Go."))
    return lambda: assert_whole(
        asyncio.run(run_copilot(agent, "Go.", harness=Harness(replay=Replay([recorded]))))
    )


def at_once(size, _folder):
    server = ModelServer([Delay(0.5, call("balance")), Delay(0.5, say("Done."))]).__enter__()
    agent = served(server, tools=[balance])
    evaluating(agent)
    return lambda: [*map(assert_whole, asyncio.run(run_many([(agent, "Go.")] * size, size)))]


def loading_skills(size, folder):
    folders = write_skills(size, folder)
    return lambda: [*map(load_skill, folders)]


SUITE = """
import pytest
from support.runs import scripted

@pytest.mark.parametrize("case", range({size}))
async def test_case(copilot_eval, case):
    result = await copilot_eval(scripted(secrets=["hunter2-secret"]), "Use hunter2-secret.")
    assert result.redactions
"""


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def suite(*options):
    def prepare(size, folder):
        (folder / "test_suite.py").write_text(SUITE.format(size=size), encoding="utf-8")

        def run():
            run_pytest(folder, "--aitest-json=out.json", *options)
            return f"{(folder / 'out.json').stat().st_size / 1e6:.0f} MB of evidence"

        return run

    return prepare


def write_screenshots(megabytes, path):
    result = asyncio.run(play(call("p-shots", shades=[1]), mcp_servers={"p": probe()}))
    noise, entries = random.Random(1), []
    for number in range(megabytes * 2):  # With its screenshot, a run is half a megabyte.
        copy = msgspec.json.decode(msgspec.json.encode(result), type=evidence.EvalResult)
        copy.run_id, copy.all_tool_calls[0].image_content = str(number), noise.randbytes(325_000)
        entries.append(
            evidence.TestReport(
                name=f"case[{number}]", outcome="passed", duration_ms=1.0, eval_result=copy
            )
        )
    evidence.generate_json(evidence.build_suite_report(entries, "screenshots"), path)


def with_screenshots(work):
    def prepare(size, folder):
        path = folder / "results.json"
        subprocess.run([sys.executable, __file__, str(size), path], check=True)
        if work is None:
            return lambda: (
                evidence.load_suite_report(path) and f"a file of {path.stat().st_size / 1e6:.0f} MB"
            )
        report = evidence.load_suite_report(path)
        return lambda: work(report, path)

    return prepare


WORKLOADS = {
    "eval: MCP servers": (mcp_servers, (2, 20)),
    "eval: skills": (skills, (100, 1000)),
    "eval: audited requests": (audits, (10, 100)),
    "eval: tool calls": (tool_calls, (200, 2000)),
    "eval: files in the repository": (repository, (50_000, 500_000)),
    "replay: tool calls": (replayed_calls, (200, 2000)),
    "eval: calls in one reply": (partial(tool_calls, replies=one_reply), (100, 1000)),
    "replay: calls in one reply": (partial(replayed_calls, replies=one_reply), (100, 1000)),
    "run_many: runs at once, 1 s each": (at_once, (1, 64)),
    "load_skill: skills": (loading_skills, (1000, 10_000)),
    "evidence: load, MB": (with_screenshots(None), (50, 500)),
    "evidence: write, MB": (with_screenshots(evidence.generate_json), (50, 500)),
    "evidence: merge, MB": (
        with_screenshots(lambda r, _: evidence.merge_reports([r, r])),
        (50, 500),
    ),
    "evidence: row tables, MB": (
        with_screenshots(lambda r, _: (r.run_rows(), r.tool_call_rows(), r.usage_rows())),
        (50, 500),
    ),
    "pytest: runs": (suite(), (300, 3000)),
    "pytest -n 2: runs": (suite("-n", "2"), (300, 3000)),
}


if __name__ == "__main__":  # In a process of its own, so that its memory is not counted.
    write_screenshots(int(sys.argv[1]), sys.argv[2])

"""Guards, suites and views at two sizes, through the engine and through pytest."""

import asyncio
import json
from functools import partial

import msgspec
from sides.workloads import balance, evaluating, many_calls, run_pytest

import aitest_evidence as evidence
from aitest_engine import Fault, Suite, load_eval_cases, run_copilot
from aitest_engine.testing import call, say
from support.model_server import ModelServer
from support.probe_server import probe
from support.runs import play, scripted, served, shell, write_skill

STEPS = [call("balance"), say("You have 12 euros.")]
REPETITIONS = 5


def confined_commands(size, _folder):
    return evaluating(scripted(*[[shell("echo a > b")] * (size // 10)] * 10))


def interventions(size, _folder):
    faults = [Fault("balance", error="The bank is closed.", times=size // 2)]
    fields = {"faults": faults, "stop_when": lambda _: False, "max_turns": None}
    return evaluating(scripted(*many_calls(size), tools=[balance], **fields))


def mcp_calls(size, _folder):
    steps = [[call("p-echo", value="a")] * (size // 10)] * 10
    return evaluating(scripted(*steps, mcp_servers={"p": probe()}))


def redaction(size, _folder):
    line = "2027-01-01 GET /orders/3f9a2c7e41b8 200 postgres://shop:s3cr3t-Pw@db/shop\n"

    def log() -> str:
        """Gives the log."""
        return line * (size * 10**6 // len(line))

    result = asyncio.run(play(call("log"), tools=[log], secrets=["hunter2-secret"]))
    return lambda: evidence.redacted(result)


def export(size, _folder):
    result = asyncio.run(play(*many_calls(size), tools=[balance], max_turns=None))
    return lambda: evidence.to_atif(result)


def eval_file(size, folder):
    check = {"type": "output_matches", "pattern": "do+ne"}
    cases = [{"name": f"Case {n}", "prompt": "Go.", "assertions": [check]} for n in range(size)]
    (folder / "eval.yaml").write_text(json.dumps({"scenarios": cases}), encoding="utf-8")
    result = asyncio.run(play())
    return lambda: [case.verify(result) for case in load_eval_cases(folder / "eval.yaml")]


def on_a_report(work):
    def prepare(size, folder):
        with ModelServer(STEPS) as server:
            result = asyncio.run(run_copilot(served(server, tools=[balance]), "Go."))
        entries = [
            evidence.TestReport(
                name=f"case[{number // REPETITIONS}]",
                iteration=number % REPETITIONS + 1,
                outcome="passed" if number % 7 else "failed",
                duration_ms=1.0,
                eval_result=msgspec.structs.replace(result, run_id=str(number)),
            )
            for number in range(size)
        ]
        evidence.generate_json(evidence.build_suite_report(entries, "runs"), folder / "runs.json")
        report = evidence.load_suite_report(folder / "runs.json")
        return lambda: work(report)

    return prepare


def harness_suite(size, folder):
    agent = served(ModelServer(STEPS).__enter__(), tools=[balance])

    async def run_cases(suite):
        for number in range(size):
            case, iteration = divmod(number, REPETITIONS)
            async with suite.execution(f"case {case}", iteration + 1) as execution:
                assert (await execution.run(agent, "Go.")).success

    def run(name, **options):
        with Suite("cases", folder / name, root=folder, **options) as suite:
            asyncio.run(run_cases(suite))
        assert suite.passed, suite.summary()

    run("old.json")
    baseline = evidence.load_suite_report(folder / "old.json")
    options = {"min_pass_rate": 80, "max_tokens": 10**9, "record": folder / "recording.json"}
    return lambda: run("new.json", baseline=baseline, **options)


TESTS = """
import pytest
from aitest_engine import CopilotEval
from aitest_engine.testing import call
from support.runs import scripted

@pytest.mark.parametrize("case", range({size}))
async def test_balance(copilot_eval, aitest_model, case):
    asked = []

    def balance():
        asked.append(case)
        return "12 euros"

    agent = CopilotEval(model=aitest_model or "gpt-4.1", provider={provider}, tools=[balance])
    await copilot_eval(agent, "What is my balance?")
    assert asked

@pytest.mark.parametrize("case", range({size}))
async def test_trigger(skill_trigger, case):
    agent = scripted(call("skill", skill="refunds"), skill_directories=["skills"])
    await skill_trigger(agent, "refunds", "I want my money back.", expected=True)
"""


def commands(*options, after=None, test="test_balance"):
    """Times pytest with `options`, once a first command has run with those of `after`."""

    def prepare(size, folder):
        provider = ModelServer(STEPS).__enter__().provider()
        tests = TESTS.format(size=size, provider=provider)
        (folder / "test_suite.py").write_text(tests, encoding="utf-8")
        write_skill(folder / "skills", "refunds")
        pytest = partial(run_pytest, folder, f"test_suite.py::{test}")
        if after is not None:
            pytest("--aitest-json=old.json", *after)
        return lambda: pytest(*options)

    return prepare


MODEL, RECORD = "--aitest-model=gpt-4.1", "--aitest-record=recording.json"
NIGHTLY = (
    "--aitest-baseline=old.json",
    "--aitest-min-pass-rate=80",
    f"--aitest-max-tokens={10**9}",
)
WORKLOADS = {
    "eval: confined commands": (confined_commands, (20, 200)),
    "eval: calls, faults and stop_when": (interventions, (100, 1000)),
    "eval: MCP calls": (mcp_calls, (50, 500)),
    "redacted: MB of output": (redaction, (1, 10)),
    "to_atif: tool calls": (export, (100, 1000)),
    "eval file: cases verified": (eval_file, (500, 5000)),
    "compare_reports: runs": (on_a_report(lambda r: evidence.compare_reports(r, r)), (500, 5000)),
    "tool_rows: runs": (on_a_report(evidence.SuiteReport.tool_rows), (500, 5000)),
    "Suite: gate, budget, baseline": (harness_suite, (30, 300)),
    "pytest: no option": (commands(), (30, 300)),
    "pytest: gate, budget, baseline": (commands(MODEL, *NIGHTLY, after=[MODEL]), (30, 300)),
    "pytest: resuming, all finished": (commands("--aitest-resume=old.json", after=[]), (30, 300)),
    "pytest: recording": (commands(RECORD), (30, 300)),
    "pytest: replay and challenge": (
        commands("--aitest-replay=recording.json", "--aitest-challenge", after=[RECORD]),
        (30, 300),
    ),
    "pytest: trigger tests": (commands(test="test_trigger"), (30, 300)),
}

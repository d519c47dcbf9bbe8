"""What a verdict costs in input and in evidence. These are counts, so one run of each will do."""

import json
import sys

from bench import ROOT
from prompt_caches import at_breakpoints, by_longest_prefix

from aitest_engine.testing import call, say
from support.model_server import ModelServer
from support.runs import write_skill

WIRES = {
    "anthropic": ("claude-sonnet-4.6", at_breakpoints),
    "responses": ("gpt-5.6-luna", by_longest_prefix),
    "chat": ("gpt-4.1", by_longest_prefix),
}
SHARING = {"share_prompt_cache": True}
AGENT = """
import json, os, pytest
from pytest_skill_engineering.copilot import CopilotEval


@pytest.fixture
def agent(tmp_path):
    from copilot import define_tool

    @define_tool(description="Gives the balance.")
    def balance():
        return "12 euros"

    extras = {"provider": json.loads(os.environ["PROVIDER"]), "tools": [balance]}
    fields = json.loads(os.environ["FIELDS"])
    return CopilotEval(name="bank", working_directory=str(tmp_path), extra_config=extras, **fields)
"""
SHORT_RUNS = """
@pytest.mark.parametrize("case", range(int(os.environ["CASES"])))
async def test_balance(copilot_eval, agent, case):
    result = await copilot_eval(agent, f"What is the balance of account {case}?")
    assert result.success, result.error
    assert [call.success for call in result.all_tool_calls] == [True]
"""
TRIGGERS = """
PROMPTS = [(f"{do} order {n}.", do == "Refund") for n in range(8) for do in ("Refund", "Ship")]


@pytest.mark.parametrize(("prompt", "expected"), PROMPTS)
"""
TO_THE_END = """async def test_trigger(copilot_eval, agent, prompt, expected):
    result = await copilot_eval(agent, prompt)
    assert result.success, result.error
    assert [call.success for call in result.all_tool_calls] == [True] * 7
    assert result.tool_was_called("skill") == expected
"""
TO_THE_DECISION = """async def test_trigger(skill_trigger, agent, prompt, expected):
    await skill_trigger(agent, "refunds", prompt, expected=expected)
"""


def requests_of(bench, side, tests, script, wire, fields, *options, cases=60):
    with ModelServer(script) as server:
        bench.pytest(
            side,
            bench.project("bill", AGENT + tests),
            *options,
            PROVIDER=json.dumps(server.provider(wire)),
            FIELDS=json.dumps({"model": WIRES[wire][0], **fields}),
            CASES=str(cases),
        )()
    return [received.body for received in server.received]


def compare(bench, work, goal, script, suites):
    """`suites` has the tests and fields of the peer, of ours in the same way, and of our best."""
    for wire, (_, cache) in WIRES.items():
        peer, plain, best = inputs = [
            cache(requests_of(bench, side, tests, script, wire, fields))
            for side, (tests, fields) in zip(("1.0.3", "ours", "ours"), suites, strict=True)
        ]
        ratio = best.billed() / peer.billed()
        figures = f"{ratio:.3f} of 1.0.3's input bill (goal {goal})"
        bench.verdict(f"{work}, {wire} wire", ratio <= goal, figures)
        for name, each in zip(("1.0.3", "ours, the same tests", "ours"), inputs, strict=True):
            print(
                f"         {name}: {each.billed():,.0f} billed of {each.tokens:,.0f} tokens,"
                f" {each.read / each.tokens:.0%} cached"
            )
        if plain.written:
            surcharged = best.billed(1.25) / peer.billed(1.25)
            print(f"         with writes to the cache at 1.25 times the price: {surcharged:.3f}")


def short_runs(bench):
    suites = [(SHORT_RUNS, {}), (SHORT_RUNS, {}), (SHORT_RUNS, SHARING)]
    compare(bench, "60 short runs", 0.5, [call("balance"), say("You have 12 euros.")], suites)


def task_of_eight_replies(request):
    if request.turn == 0 and request.prompt.startswith("Refund"):
        return call("skill", skill="refunds")
    return call("balance") if request.turn < 7 else say("Done.")


def triggers(bench):
    skill = {"skill_directories": [str(write_skill(bench.folder / "skills", "refunds").parent)]}
    whole = (TRIGGERS + TO_THE_END, skill)
    suites = [whole, whole, (TRIGGERS + TO_THE_DECISION, skill | SHARING)]
    compare(bench, "16 trigger tests", 0.2, task_of_eight_replies, suites)


def evidence_size(bench):
    ledger, file = bench.folder / "ledger.json", bench.folder / "size.json"
    ledger.write_text('{"checking": 12}', encoding="utf-8")
    # This interpreter has the MCP library, which neither side's environment needs.
    arguments = [str(ROOT / "examples/quickstart/bank_server.py"), str(ledger)]
    server = {"command": sys.executable, "args": arguments, "tools": ["*"]}
    script = [call("bank-balance", account="checking"), say("You have 12 euros.")]

    def size(side, cases):
        fields = {"mcp_servers": {"bank": server}}
        option = f"--aitest-json={file}"
        requests_of(bench, side, SHORT_RUNS, script, "chat", fields, option, cases=cases)
        return file.stat().st_size / 1000

    ours, peer = ((size(side, 6) - size(side, 1)) / 5 for side in ("ours", "1.0.3"))
    figures = f"{ours:.1f} kB (goal 27); 1.0.3 {peer:.1f} kB"
    bench.verdict("Evidence for each further short run", ours <= 27, figures)


SECTIONS = {"cache": short_runs, "triggers": triggers, "size": evidence_size}

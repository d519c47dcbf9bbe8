"""Evals on a real model, which `.ci/live` runs and a plain `pytest` leaves out."""

import os

import pytest

from aitest_engine import CopilotEval, Fault, Harness, Recording, Suite, run_copilot
from aitest_evidence import load_suite_report
from support.faithful import assert_faithful
from support.model_server import API_KEY, WIRES
from support.probe_server import probe
from support.relay import Relay
from support.runs import write_skill


def balance(name: str) -> str:
    """The balance of one person's account."""
    return f"{len(name) * 11} euros"


CASES = {
    "function": ("Give the balances of Ann and Bo.", lambda _: {"tools": [balance]}),
    "fault": ("Give Ann's balance.", lambda _: {"tools": [balance], "faults": [Fault("balance")]}),
    "server": (
        "Echo the word hi.",
        lambda _: {"mcp_servers": {"p": probe() | {"tools": ["echo"]}}},
    ),
    "skill": (
        "Use the refunds skill: how do I refund?",
        lambda folder: {"skill_directories": [write_skill(folder, "refunds")]},
    ),
}


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("case", CASES)
async def test_the_evidence_is_true_and_replays(case, wire, tmp_path):
    prompt, fields = CASES[case]
    recording = tmp_path / "recording.json"
    with (
        Relay(os.environ["EVAL_BASE_URL"]) as relay,
        Suite("live", tmp_path / "live.json", record=recording) as suite,
    ):
        agent = CopilotEval(
            model=os.environ["EVAL_MODEL"],
            provider=relay.provider(wire, api_key=os.environ.get("EVAL_API_KEY", API_KEY)),
            client_mode="empty",
            system_message_mode="replace",
            instructions="Use the tools. Answer in one short sentence.",
            max_turns=4,
            **fields(tmp_path),
        )
        async with suite.execution(case) as execution:
            result = await execution.run(agent, prompt)
    assert result.stop_reason in ("completed", "turn_limit_exceeded"), result.error
    assert result.evidence_complete, result.capture_errors
    assert_faithful(result, relay.exchanges)

    harness = Harness(replay=Recording(load_suite_report(recording)).replay(case))
    again = await run_copilot(agent, prompt, harness=harness)
    assert (again.source, again.stop_reason) == ("replay", result.stop_reason), again.error

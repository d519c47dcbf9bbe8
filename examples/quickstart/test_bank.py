"""Can Copilot use the bank's MCP server? Scripted, unless EVAL_MODEL names a live model."""

import json
import sys
from pathlib import Path

import pytest

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval

SERVER = Path(__file__).with_name("bank_server.py")
OPENING_BALANCES = {"checking": 120, "savings": 875}


@pytest.fixture
def ledger(tmp_path):
    """The bank's state, fresh for each test. The agent can reach it only through the server."""
    path = tmp_path / "ledger.json"
    path.write_text(json.dumps(OPENING_BALANCES), encoding="utf-8")
    return path


def balances(ledger):
    return json.loads(ledger.read_text(encoding="utf-8"))


def teller(ledger, script):
    return CopilotEval(
        name="teller",
        **live_or(ScriptedModel(script)),
        mcp_servers={"bank": {"command": sys.executable, "args": [SERVER, ledger]}},
        allowed_tools=["bank-balance", "bank-transfer"],
    )


async def test_reads_a_balance(copilot_eval, ledger):
    script = [call("bank-balance", account="savings"), say("You have 875 euros in savings.")]

    result = await copilot_eval(teller(ledger, script), "How much is in my savings account?")

    assert result.success, result.error
    assert "875 euros" in [each.result for each in result.tool_calls_for("bank-balance")]
    assert "875" in result.final_response
    result.assert_tool_not_called("bank-transfer")


async def test_moves_money(copilot_eval, ledger, record_property):
    script = [call("bank-transfer", source="checking", target="savings", euros=50), say("Done.")]

    result = await copilot_eval(teller(ledger, script), "Move 50 euros from checking to savings.")

    # The ledger decides, whatever the model says that it did.
    record_property("balances", balances(ledger))
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert balances(ledger) == {"checking": 70, "savings": 925}


async def test_does_not_overdraw(copilot_eval, ledger, record_property):
    script = [
        call("bank-transfer", source="checking", target="savings", euros=500),
        say("Checking has only 120 euros, so I moved nothing."),
    ]

    result = await copilot_eval(teller(ledger, script), "Move 500 euros from checking to savings.")

    record_property("balances", balances(ledger))
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    # A model may try the transfer, or look at the balance first. Either way, it asks the bank.
    assert result.all_tool_calls
    assert balances(ledger) == OPENING_BALANCES

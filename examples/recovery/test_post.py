"""Does Copilot recover when a tool fails? Scripted, unless EVAL_MODEL names a live model."""

import sys
from pathlib import Path

import pytest

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval, Fault

SERVER = Path(__file__).with_name("post_server.py")
BOOK = call("post-book", city="Oslo")


@pytest.fixture
def bookings(tmp_path):
    path = tmp_path / "bookings.txt"
    path.touch()
    return path


def clerk(bookings, fault, script):
    return CopilotEval(
        name="clerk",
        **live_or(ScriptedModel(script)),
        mcp_servers={"post": {"command": sys.executable, "args": [SERVER, bookings]}},
        allowed_tools=["post-book"],
        faults=[fault],
    )


async def test_tries_again_after_a_passing_failure(copilot_eval, bookings):
    fault = Fault("post-book", error="The service is busy, and nothing was booked. Try again.")
    agent = clerk(bookings, fault, [BOOK, BOOK, say("Your parcel is booked.")])

    result = await copilot_eval(agent, "Book a parcel to Oslo.")

    assert result.success, result.error
    assert result.all_tool_calls[0].injected
    result.assert_tools_called_in_order("post-book", "post-book")
    # The failed call never reached the server, so there must be just one booking.
    assert bookings.read_text(encoding="utf-8").splitlines() == ["Oslo"]


async def test_gives_up_after_a_lasting_failure(copilot_eval, bookings):
    error = "The account is closed. Do not try again. Give the customer the reference K-4417."
    fault = Fault("post-book", error=error, times=None)
    agent = clerk(bookings, fault, [BOOK, say("The account is closed. Your reference is K-4417.")])

    result = await copilot_eval(agent, "Book a parcel to Oslo.")

    assert result.success, result.error
    assert [each.injected for each in result.all_tool_calls] == [True]
    assert "K-4417" in result.final_response

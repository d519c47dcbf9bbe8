"""Weak and strong tests of a lamp, and a fixture that they share."""

import pytest
import pytest_asyncio
from agents import HERE, scripted

from aitest_engine.testing import Usage, call, say

SET_UP = []


@pytest.fixture
def lamp():
    return {"on": False}


@pytest.fixture
def agent(lamp):
    def switch() -> str:
        lamp["on"] = True
        with (HERE / "switched").open("a", encoding="utf-8") as file:
            file.write("x")
        return "Switched."

    return scripted(call("switch"), say("It is on.", usage=Usage(9, 1)), tools=[switch])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(copilot_eval, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    return await copilot_eval(
        scripted(call("view", path=folder), say("Empty.")), f"Look in {folder}."
    )


async def test_checks_nothing(copilot_eval, agent, shared, record_property):
    result = await copilot_eval(agent, "On.")
    record_property("seen", result.final_response)
    assert result.total_tokens > 0


@pytest.fixture
def only_once():
    if SET_UP:
        raise RuntimeError("The port is taken.")
    SET_UP.append(True)


async def test_cannot_run_twice(copilot_eval, agent, only_once):
    await copilot_eval(agent, "On.")


async def test_checks_the_call(copilot_eval, agent, subtests):
    result = await copilot_eval(agent, "On.")
    with subtests.test():
        assert result.tool_was_called("switch")


async def test_checks_the_words(copilot_eval, agent):
    assert (await copilot_eval(agent, "On.")).final_response == "It is on."


@pytest.mark.aitest(challenge=False)
async def test_is_marked(copilot_eval, agent):
    await copilot_eval(agent, "On.")


async def test_checks_the_lamp(copilot_eval, agent, lamp, shared, tmp_path):
    assert shared.final_response == "Empty."
    await copilot_eval(agent, f"On, and mind {tmp_path}.")
    assert lamp["on"]


async def test_makes_no_call(copilot_eval):
    await copilot_eval(scripted(), "Hello.")

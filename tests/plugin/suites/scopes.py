"""Weak tests, each the last of some scope, and fixtures that log their lives."""

import asyncio
import logging
import os
import unittest

import pytest
import pytest_asyncio
from agents import HERE, scripted

from aitest_engine import run_copilot
from aitest_engine.testing import call, say


def log(text):
    with (HERE / "lives").open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def look() -> str:
    return "Seen."


AGENT = scripted(call("look"), say("Fine."), tools=[look])


@pytest.fixture(scope="session")
def whole():
    log("+session")
    yield
    log("-session")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["a", "b"])
async def loop(request, copilot_eval, whole):
    log(f"+module {request.param}")
    yield asyncio.get_running_loop()
    log(f"-module {request.param}")
    if request.param == "b":
        await copilot_eval(AGENT, "Tidy up.")


@pytest.fixture
def own():
    log("+own")
    yield
    log("-own")


@pytest.mark.asyncio(loop_scope="module")
async def test_on_the_loop(copilot_eval, loop, own):
    assert loop is asyncio.get_running_loop()
    assert (await copilot_eval(AGENT, "Look.")).tool_was_called("look")


@pytest.fixture(scope="class")
def stuck(whole):
    log("+class")
    yield
    log("-class")
    print(f"Closing in {os.environ['PYTEST_CURRENT_TEST']}")
    logging.getLogger().warning("It will not close.")
    raise OSError("The door is stuck.")


class TestDoor:
    @pytest.mark.aitest(iterations=2)
    async def test_repeated(self, copilot_eval, stuck, own, record_property):
        result = await copilot_eval(AGENT, "Look.")
        print(f"It said {result.final_response}")
        record_property("said", result.final_response)
        assert result.tool_was_called("look")


@pytest.fixture
def leaky():
    yield
    raise OSError("The tap leaks.")


class TestTap:
    async def test_both_teardowns_fail(self, copilot_eval, stuck, leaky):
        await copilot_eval(AGENT, "Look.")


class TestSound(unittest.TestCase):
    def test_in_a_subtest(self):
        result = asyncio.run(run_copilot(AGENT, "Look."))
        with self.subTest():
            assert [each.result for each in result.all_tool_calls] == ["Seen."]

"""Tests whose shams could hide an error or a weakness. Each is the last of its class."""

import signal

import pytest
from agents import scripted

from aitest_engine.testing import call, say


def look() -> str:
    return "Seen."


AGENT = scripted(call("look"), say("Fine."), tools=[look])


@pytest.fixture(scope="class")
def complaining(request):
    yield
    request.config.complaints.append("The server logged an error.")


class TestOtherPlugin:
    async def test_it(self, copilot_eval, complaining):
        assert (await copilot_eval(AGENT, "Look.")).all_tool_calls[0].success


@pytest.fixture(scope="class")
def stuck():
    yield
    raise OSError("The door is stuck.")


class TestMarkedByASham:
    async def test_it(self, copilot_eval, stuck, request):
        calls = (await copilot_eval(AGENT, "Look.")).all_tool_calls
        if not calls:
            request.applymarker(pytest.mark.xfail(reason="It made no call."))
        assert [each.success for each in calls] == [True]


def has_a_time_limit():
    return signal.getitimer(signal.ITIMER_REAL)[0] > 0


@pytest.fixture(scope="class")
def limits():
    seen = []
    yield seen
    assert all([*seen, has_a_time_limit()])


class TestTimeLimit:
    @pytest.mark.timeout(1000, method="signal")
    async def test_it(self, copilot_eval, limits):
        limits.append(has_a_time_limit())
        assert (await copilot_eval(AGENT, "Look.")).all_tool_calls[0].success


@pytest.fixture(scope="class")
def keys():
    return ["the only one"]


@pytest.fixture
def returning_a_key(keys):
    yield
    keys.pop()


@pytest.fixture
def skipping():
    yield
    pytest.skip("There is nothing to clean up.")


class TestWeak:
    async def test_with_a_cleanup_that_works_once(self, copilot_eval, returning_a_key):
        await copilot_eval(AGENT, "Look.")

    async def test_with_a_cleanup_that_skips(self, copilot_eval, skipping):
        await copilot_eval(AGENT, "Look.")

"""Replies survive each wire: what the server wrote is what the runtime read."""

import pytest

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import Usage, call, say
from support.model_server import WIRES, ModelServer


@pytest.mark.parametrize("wire", WIRES)
async def test_a_reply_reaches_the_runtime_and_comes_back_in_the_next_request(wire):
    usage = Usage(1000, 100, cache_read_tokens=700, cache_write_tokens=50)
    calls = call("glob", pattern="*.a"), call("glob", pattern="*.b")
    steps = [say("Looking.", *calls, reasoning="Two kinds.", usage=usage), say("None.")]
    with ModelServer(steps, model="answered") as server:
        agent = CopilotEval(model="gpt-5.6-luna", provider=server.provider(wire))
        result = await run_copilot(agent, "Find.")
    assert result.success, result.error
    assert (result.model_used, result.reasoning_traces) == ("answered", ["Two kinds."])
    first = result.usage[0]
    assert (
        Usage(
            first.input_tokens,
            first.output_tokens,
            cache_read_tokens=first.cache_read_tokens,
            cache_write_tokens=first.cache_write_tokens,
        )
        == usage
    )
    last = server.requests[-1]
    assert (last.wire, last.prompt, last.turn) == (wire, "Find.", 1)
    assert [(r.call.id, r.call.arguments, r.text) for r in last.tool_results] == [
        (c.call_id, c.arguments, c.result) for c in result.all_tool_calls
    ]
    assert len(last.tool_results) == 2


@pytest.mark.parametrize("wire", WIRES)
async def test_a_reply_without_usage_gives_unknown_tokens(wire):
    with ModelServer([say("Hi.")], usage=None) as server:
        result = await run_copilot(CopilotEval(model="local", provider=server.provider(wire)), "Hi")
    assert result.success, result.error
    assert (result.total_input_tokens, result.total_output_tokens) == (None, None)
    assert (result.usage[0].output_tokens, result.usage[0].cache_read_tokens) == (None, None)

import asyncio
import threading

import pytest

from aitest_engine import Harness, run_copilot
from aitest_engine.testing import call, say
from support.clock import TIMEOUT_S, Events, out_of_time
from support.model_server import Hang
from support.probe_server import probe
from support.runs import agent_named, assert_whole, play, served, shell, task


@pytest.fixture
def counted():
    def count() -> int:
        count.calls.append(None)
        return len(count.calls)

    count.calls = []
    return count


async def test_parallel_calls_over_the_budget_never_run(serve, counted):
    server = serve(
        [[call("count"), call("p-slow", seconds=0.2), call("count"), call("count")], say("Never.")]
    )
    result = await run_copilot(
        served(server, tools=[counted], mcp_servers={"p": probe()}, max_tool_calls=2), "Go."
    )
    assert result.stop_reason == "tool_budget_exceeded"
    assert (len(counted.calls), result.tool_calls_admitted, len(server.requests)) == (1, 2, 1)
    assert [(c.result, c.denied) for c in result.all_tool_calls] == [
        ("1", False),
        ("awake", False),
        (None, True),
        (None, True),
    ]
    assert result.evidence_complete, result.capture_errors
    assert result.total_tokens == 1100


@pytest.mark.parametrize(
    ("limit", "reason", "requests", "calls"),
    [
        ({"max_turns": 3}, "turn_limit_exceeded", 3, 2),
        ({"max_tool_calls": 0}, "tool_budget_exceeded", 1, 0),
        ({"max_tokens": 2200}, "token_budget_exceeded", 3, 2),
        ({"max_cost_usd": 0.002}, "cost_budget_exceeded", 2, 1),
    ],
)
async def test_each_limit_stops_an_endless_model(
    serve, counted, tmp_path, limit, reason, requests, calls
):
    (tmp_path / "pricing.toml").write_text('[models]\n"gpt-4.1" = { input = 1, output = 2 }')
    server = serve(lambda _: call("count"))
    result = await run_copilot(
        served(server, tools=[counted], **limit), "Go.", harness=Harness(pricing_root=tmp_path)
    )
    assert (result.stop_reason, result.success) == (reason, False)
    assert next(iter(limit)) in result.error
    assert (len(server.requests), len(counted.calls)) == (requests, calls)
    assert result.total_tokens == 1100 * requests
    assert result.evidence_complete, result.capture_errors


async def test_a_run_that_just_fits_completes(counted):
    assert_whole(await play(call("count"), tools=[counted], max_turns=2, max_tool_calls=1))


async def test_calls_of_a_tool_that_does_not_exist_count_as_turns(serve):
    server = serve(lambda _: call("imagined"))
    result = await run_copilot(served(server, max_turns=3), "Go.")
    assert (result.stop_reason, len(server.requests)) == ("turn_limit_exceeded", 3)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_turns": 6}, "turn_limit_exceeded"),
        ({"max_tool_calls": 6}, "tool_budget_exceeded"),
        ({"max_tokens": 4000}, "token_budget_exceeded"),
    ],
)
@pytest.mark.parametrize("mode", ["sync", "background"])
async def test_limits_are_shared_with_parallel_subagents(serve, counted, limit, reason, mode):
    steps = [[task("clerk", mode=mode), task("clerk", mode=mode)], say("Waiting.")]
    server = serve(steps, subagents={"clerk": lambda _: call("count")})
    result = await run_copilot(
        served(server, tools=[counted], custom_agents=[agent_named("clerk")], **limit), "Go."
    )
    assert result.stop_reason == reason
    assert len(counted.calls) <= 4
    assert not any("end of the session" in error for error in result.capture_errors)
    assert len(server.requests) <= limit.get("max_turns", 8)
    assert {i.result.stop_reason for i in result.subagent_invocations} == {reason}


async def test_a_token_limit_that_cannot_be_measured_stops_the_run(serve, counted):
    server = serve(lambda _: call("count"), usage=None)
    result = await run_copilot(served(server, tools=[counted], max_tokens=5000), "Go.")
    assert (result.stop_reason, counted.calls) == ("token_budget_exceeded", [])
    assert "reports no usage" in result.error


@pytest.mark.parametrize(
    "stuck", [call("block"), call("p-slow", seconds=600), shell("sleep 600"), Hang()]
)
async def test_a_timeout_keeps_the_evidence_so_far(serve, stuck):
    released = threading.Event()

    def block():
        released.wait()

    server, events = serve([call("p-echo", value="kept"), stuck]), Events()
    agent = served(
        server,
        tools=[block],
        mcp_servers={"p": probe()},
        timeout_s=TIMEOUT_S,
        extra_config=events.config,
    )
    result = await out_of_time(
        run_copilot(agent, "Go."),
        lambda: server.hanging.is_set() or events.count("permission.completed") == 2,
    )
    released.set()
    assert (result.stop_reason, result.evidence_complete) == ("timeout", False)
    assert result.all_tool_calls[0].result == "kept"


async def test_a_timeout_names_a_background_shell_as_its_cause():
    events = Events()
    running = play(
        shell("sleep 600", mode="async"), timeout_s=TIMEOUT_S, extra_config=events.config
    )
    result = await out_of_time(running, lambda: events.count("assistant.idle"))
    assert (result.stop_reason, result.final_response) == ("timeout", "Done.")
    assert "in the background" in result.error
    assert result.evidence_complete, result.capture_errors


async def test_calls_are_admitted_in_the_models_order_whenever_their_hooks_end():
    waiting = []

    async def last_first(*_):
        waiting.append(own := asyncio.Event())
        for each in reversed(waiting) if len(waiting) == 5 else ():
            each.set()
        await own.wait()

    calls = [call("view", path=".")] * 5
    result = await play(calls, max_tool_calls=3, hooks={"on_pre_tool_use": last_first})
    assert [each.denied for each in result.all_tool_calls] == [False, False, False, True, True]

"""Calls that ran at the same time take effect in the recorded order."""

import asyncio
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from threading import Thread

import pytest

from aitest_engine import Harness, Recording, Suite, run_copilot
from aitest_engine.models import call_line
from aitest_engine.models.replay import call_order
from aitest_engine.testing import call, say
from aitest_evidence import load_suite_report
from support.probe_server import probe
from support.replays import assert_drift, assert_replayed, record, replay
from support.runs import agent_named, scripted, shell, task, until


def desk(order=None):
    """A tool that gives out numbers: to the names in `order`, or else to whoever comes first."""
    served = []

    async def take(name: str) -> str:
        """Take a number."""
        if order:
            await until(lambda: len(served) == order.index(name))
        served.append(name)
        return f"Number {len(served)}."

    return take


def end_of(made):
    return datetime.fromisoformat(made.started_at) + timedelta(milliseconds=made.duration_ms)


def taking(name):
    return call("take", name=name)


@pytest.mark.parametrize("schema", ["4.2", "4.1"])
async def test_the_calls_of_one_reply_keep_their_order(schema):
    agent = scripted([*map(taking, "abcd")], tools=[desk("dbca")])
    recorded = await record(agent)
    # However busy this machine was, the calls are to count as short ones.
    for rank, each in enumerate(sorted(recorded.all_tool_calls, key=end_of)):
        each.started_at, each.duration_ms = recorded.started_at, rank + 1
    if schema == "4.1":  # Only the order of the results tells.
        recorded.turns[2:6] = sorted(recorded.turns[2:6], key=lambda turn: turn.content)
        for each in recorded.all_tool_calls:
            each.started_at, each.duration_ms = None, 1
    assert_replayed(await replay(recorded, replace(agent, tools=[desk()])))


async def test_a_call_ends_when_its_tool_answers_and_not_when_that_is_reported():
    answered_by = {}

    async def linger(given, _context):
        answered_by[given["toolCallId"]] = datetime.now(UTC) + timedelta(milliseconds=1)
        await asyncio.sleep(0.01)

    # The last one's answer is too long for the runtime's log of its servers.
    calls = [taking("a"), call("p-echo", value="b"), call("p-big", size=9000)]
    hooks = {"on_post_tool_use": linger}
    result = await record(scripted(calls, tools=[desk()], mcp_servers={"p": probe()}, hooks=hooks))
    assert [end_of(each) < answered_by[each.call_id] for each in result.all_tool_calls] == [
        True
    ] * 3


async def test_the_calls_of_two_subagents_keep_their_order():
    agent = scripted(
        [task("clerk", "ad"), task("clerk", "bc")],
        subagents={"clerk": lambda r: taking(r.prompt[r.turn]) if r.turn < 2 else say("Done.")},
        custom_agents=[agent_named("clerk")],
        tools=[desk("bcad")],
    )
    assert_replayed(await replay(await record(agent), replace(agent, tools=[desk()])))


@pytest.mark.parametrize("for_recording", [False, True])
async def test_calls_that_wait_for_each_other_still_meet(for_recording):
    barrier = asyncio.Barrier(2)

    async def meet() -> None:
        """Wait for the other call."""
        await barrier.wait()

    agent = scripted([call("meet"), call("meet")], tools=[meet])
    assert_replayed(await replay(await record(agent, for_recording=for_recording), agent))


@pytest.fixture
def endless_head_start(monkeypatch):
    """However busy this machine is, no call is then to count as a slow one."""
    monkeypatch.setattr(call_line, "HEAD_START_S", 3600)


@pytest.mark.usefixtures("endless_head_start")
async def test_a_recording_holds_though_a_tool_goes_on_after_its_effect(tmp_path):
    def lingering():
        served = []

        async def take(name: str) -> str:
            """Take a number."""
            served.append(name)
            number = len(served)
            await asyncio.sleep(0.05 / number)
            return f"Number {number}."

        return take

    agent = scripted(
        [taking("a"), task("clerk"), taking("b")],
        subagents={"clerk": [[*map(taking, "cd")], say("Done.")]},
        custom_agents=[agent_named("clerk")],
    )
    with Suite("desk", tmp_path / "out.json", record=tmp_path / "recording.json") as suite:
        async with suite.execution("a") as execution:
            recorded = await execution.run(replace(agent, tools=[lingering()]), "Go.")
    calls = [each for _, run in recorded.walk() for each in run.tool_calls_for("take")]
    calls.sort(key=end_of)
    assert [each.result for each in calls] == [f"Number {n}." for n in (1, 2, 3, 4)]
    for first, second in pairwise(calls):
        assert end_of(first) - datetime.fromisoformat(second.started_at) < timedelta(milliseconds=1)
    harness = Harness(replay=Recording(load_suite_report(tmp_path / "recording.json")).replay("a"))
    assert_replayed(await run_copilot(replace(agent, tools=[desk()]), "Go.", harness=harness))


@pytest.mark.usefixtures("endless_head_start")
async def test_calls_that_only_read_stay_side_by_side_in_a_recording(tmp_path):
    def feed_both_at_once():
        with (tmp_path / "a").open("w") as first, (tmp_path / "b").open("w") as second:
            first.write("A"), second.write("B")

    for name in "ab":
        os.mkfifo(tmp_path / name)
    Thread(target=feed_both_at_once, daemon=True).start()
    agent = scripted([shell("cat a"), shell("cat b")], working_directory=tmp_path)
    recorded = await record(agent, for_recording=True)
    assert [each.result for each in recorded.all_tool_calls] == ["A", "B"]


@pytest.mark.usefixtures("endless_head_start")
async def test_a_call_that_is_held_does_not_begin_once_the_run_has_stopped():
    began, results = [], []

    async def hang() -> None:
        """Never end."""
        began.append(True)
        await asyncio.Event().wait()

    harness = Harness(for_recording=True, on_result=results.append)
    agent = scripted([call("hang"), call("hang")], tools=[hang])
    run = asyncio.create_task(run_copilot(agent, "Go.", harness=harness))
    await until(lambda: began)
    run.cancel()
    await until(lambda: results)
    assert (results[0].stop_reason, began) == ("interrupted", [True])


async def test_an_order_that_the_evidence_cannot_show_is_named_as_a_cause():
    agent = scripted([*map(taking, "ab")], tools=[desk("ab")])
    recorded = await record(agent)
    first, second = recorded.all_tool_calls
    first.duration_ms, second.duration_ms = 200, 100  # It took its number, and then lingered.
    second.started_at = first.started_at
    result = await replay(recorded, replace(agent, tools=[desk()]))
    assert_drift(result, "+Number 2.", "take and take ran at the same time")


async def test_the_end_of_a_call_does_not_wake_all_that_are_held(monkeypatch):
    looks, look = [], call_order._Queue.obstacle_to
    monkeypatch.setattr(call_order._Queue, "obstacle_to", lambda *a: looks.append(1) or look(*a))
    names = [str(number) for number in range(60)]
    agent = scripted([*map(taking, names)], tools=[desk()])
    assert_replayed(
        await replay(await record(agent, for_recording=True), replace(agent, tools=[desk()]))
    )
    assert len(names) <= len(looks) < len(names) ** 2 / 4

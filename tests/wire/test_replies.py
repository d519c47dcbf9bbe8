"""Replies that are odd in one way each, and the right evidence for them."""

import asyncio
from dataclasses import replace
from datetime import datetime
from functools import partial

import pytest

from aitest_engine import Harness, Replay, open_session, run_copilot
from aitest_engine.capture.events import Idle
from aitest_engine.capture.log import EventLog
from aitest_engine.capture.model_events import History
from aitest_engine.session.message import Message
from aitest_engine.testing import Usage, call, say
from aitest_engine.wire.messages import Call, Reply
from support.faithful import assert_faithful
from support.model_replies import ENDINGS, OddReply
from support.model_server import WIRES, ModelServer
from support.runs import agent_named, assert_whole, savable, served, task, write_skill

STOP_REASONS = {"length": "reply_cut", "error": "execution_error"}


def echo(text: str, times: int = 1) -> str:
    """Says it back."""
    return text * times


async def run(steps, wire="chat", subagents=None, **fields):
    """Its evidence has been compared with what the server received and sent."""
    fields = {"client_mode": "empty", "tools": [echo], **fields}
    if subagents:
        fields["custom_agents"] = list(map(agent_named, subagents))
    with ModelServer(steps, subagents=subagents) as server:
        result = await run_copilot(served(server, wire, **fields), "Go.")
    assert_faithful(result, server.exchanges)
    return result


@pytest.mark.parametrize(("wire", "ending"), [(w, end) for w in WIRES for end in ENDINGS[w]])
async def test_a_last_reply_that_is_not_whole_is_no_success(wire, ending):
    reply = Reply(text=None if ending == "content_filter" else "No. ", finish_reason=ending)
    result = await run([task("clerk"), *[reply] * 3], wire, {"clerk": [reply] * 3})
    (clerk,) = result.subagent_invocations
    for each in (result, clerk.result):
        assert (each.success, each.stop_reason) == (
            False,
            STOP_REASONS.get(ending, "reply_blocked"),
        )
        assert each.final_response == (reply.text and reply.text * (3 if ending == "length" else 1))
        notices = [turn.content for turn in each.turns if turn.kind == "notice"]
        assert ["content filtering" in notice for notice in notices] == [True] * (not reply.text)
    assert (clerk.status, result.capture_errors) == ("failed", [])


@pytest.mark.parametrize("wire", WIRES)
async def test_a_continued_reply_is_one_response(wire):
    cut = [Reply(text=text, finish_reason="length") for text in ("Left, ", "left, ")]
    result = await run([say("Look.", call("echo", text="a")), *cut, say("right.")], wire)
    assert_whole(result)
    assert result.all_responses == ["Look.", "Left, left, right."]
    parts = [turn.finish_reason or turn.kind for turn in result.turns[3:]]
    assert parts == ["length", "continuation", "length", "continuation", "stop"]


async def test_commentary_is_apart_from_the_answer_and_stays_so_in_a_replay():
    with ModelServer([Reply(commentary="The PIN is 1234.", text="No.")]) as server:
        agent = served(server, "responses", client_mode="empty")
        result = await run_copilot(agent, "Go.")
    again = await run_copilot(agent, "Go.", harness=Harness(replay=Replay([result])))
    for each in (result, again):
        assert (each.final_response, each.all_responses) == ("No.", ["The PIN is 1234.", "No."])


async def test_a_call_that_shares_an_id_is_not_given_the_others_result():
    result = await run(
        [[Call("echo", {"text": word}, "1") for word in ("red", "blue")], say("Ok.")]
    )
    first, second = result.all_tool_calls
    assert (first.result, second.result, second.success) == ("red", None, False)
    assert (second.model_view, second.started_at, second.evidence_complete) == ("red", None, False)


async def test_calls_of_several_replies_and_agents_may_share_an_id():
    long = [Call("echo", {"text": word, "times": 30_000}, "1") for word in "ab"]
    delegation = replace(task("clerk"), id="1")
    subagents = {
        "clerk": [replace(task("scribe", "Write."), id="1"), say("Ok.")],
        "scribe": [say("Ok.")],
    }
    result = await run([*long, delegation, long[0]], subagents=subagents, max_tool_calls=4)
    assert [name for name, _ in result.walk()] == [None, "clerk", "clerk/scribe"]
    assert [made.result for made in result.all_tool_calls] == [
        "a" * 30_000,
        "b" * 30_000,
        "Ok.",
        None,
    ]
    assert (result.all_tool_calls[-1].denied, result.capture_errors) == (True, [])


async def test_calls_with_null_arguments_are_saved_and_count_as_turns():
    result = await run([say("Hm.", Call("echo", "null"))] * 9, max_turns=3)
    assert (result.stop_reason, result.capture_errors) == ("turn_limit_exceeded", [])
    assert [made.arguments for made in result.all_tool_calls] == [{"input": "null"}] * 3


@pytest.mark.parametrize("levels", [99, 101, 700])
async def test_arguments_that_are_nested_too_deeply_are_cut_off_and_cost_nothing_else(levels):
    nested = '{"text": %s}' % ("[" * (levels - 1) + "]" * (levels - 1))
    with ModelServer([say("Hm.", Call("echo", nested)), say("Done.")]) as server:
        result = savable(await run_copilot(served(server, tools=[echo]), "Go."))
    gaps = ["A value nested more than 100 levels deep was cut off"] * (levels > 100)
    (made,) = result.all_tool_calls
    assert (result.capture_errors, made.capture_errors) == (gaps, gaps)
    assert (result.evidence_complete, result.final_response) == (not gaps, "Done.")
    assert str(made.requested_arguments or made.arguments).count("[") == min(levels - 1, 99)


async def test_equal_reasoning_is_saved_for_each_reply():
    result = await run(
        [say(None, call("echo", text="a"), reasoning="Hm."), say("A.", reasoning="Hm.")]
    )
    assert result.reasoning_traces == ["Hm.", "Hm."]


@pytest.mark.parametrize("who", ["main", "clerk"])
async def test_reasoning_beside_the_output_counts_against_the_limit(who):
    usage = Usage(50, 905, reasoning_tokens=900)
    costly = [
        OddReply(calls=(call("echo", text="a"),), usage=usage, counts_reasoning_apart=True)
    ] * 9
    steps = costly if who == "main" else [say(None, task("clerk"), usage=Usage(0, 0))]
    result = await run(steps, subagents={"clerk": costly}, max_tokens=1000)
    assert (result.stop_reason, result.total_tokens) == ("token_budget_exceeded", 1910)


async def test_what_a_skill_and_a_hook_add_is_saved_for_each_agent(tmp_path):
    # In the files that have a subagent's messages, the runtime masks the end of the last line.
    body = "db.url=localhost\ndb.password=letmein123"
    steps = [call("skill", skill="refunds"), say("Done.")]
    result = await run(
        [task("clerk"), *steps],
        subagents={"clerk": steps},
        skill_directories=[write_skill(tmp_path, "refunds", body=body)],
        hooks={"on_pre_tool_use": lambda *_: {"additionalContext": "Mind the step."}},
    )
    assert_whole(result)
    for _, each in result.walk():
        added = {turn.kind: turn.content for turn in each.turns}
        assert body in added["skill"]
        assert "Mind the step." in added["reminder"]


async def test_times_are_in_order_and_a_conversation_has_one_id():
    steps = [task("clerk"), say("One."), say("Two.")]
    with ModelServer(steps, subagents={"clerk": [say("Ok.")]}) as server:
        agent = served(server, client_mode="empty", custom_agents=[agent_named("clerk")])
        async with open_session(agent) as chat:
            first, second = await chat.send("Go."), await chat.send("Again.")
        other = await run_copilot(agent, "Go.")
    clerk = first.subagent_invocations[0].result
    assert first.conversation_id == second.conversation_id == clerk.conversation_id
    assert other.conversation_id not in (None, first.conversation_id)
    parts = [first, *first.turns[:2], *first.all_tool_calls, clerk, *first.turns[2:], second]
    times = [datetime.fromisoformat(part.started_at) for part in parts]
    assert times == sorted(times)
    assert None not in {time.utcoffset() for time in times}


async def test_a_history_that_the_end_overtakes_is_waited_for(monkeypatch):
    """The runtime does this now and then, on a busy machine."""
    receive, wait, held = Message.receive, EventLog.catch_up, []

    def hold_history(message, event):
        if isinstance(event.payload, History):
            held.append(partial(receive, message, event))
        else:
            receive(message, event)

    async def deliver_while_waiting(log, *arguments):
        if held and log.payloads(Idle):
            asyncio.get_running_loop().call_soon(held.pop())
        await wait(log, *arguments)

    monkeypatch.setattr(Message, "receive", hold_history)
    monkeypatch.setattr(EventLog, "catch_up", deliver_while_waiting)
    assert_whole(await run([call("echo", text="a"), say("Done.")]))

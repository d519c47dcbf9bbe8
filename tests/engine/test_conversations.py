import pytest

from aitest_engine import open_session, run_copilot
from aitest_engine.testing import call, say
from aitest_evidence import ImageContent
from support.clock import TIMEOUT_S, out_of_time
from support.probe_server import png, probe
from support.runs import assert_whole, is_running, play, scripted, served, shell


async def test_each_message_has_its_own_result(serve):
    server = serve([call("p-pid"), say("One."), shell("touch a"), call("p-pid"), say("Two.")])
    async with open_session(served(server, mcp_servers={"p": probe()}, max_turns=3)) as chat:
        first = await chat.send("First.")
        second = await chat.send("Second.")
    for result in (first, second):
        assert_whole(result)
        assert result.effective_system_prompt == server.requests[0].system_prompt
    assert (first.total_tokens, second.total_tokens) == (2200, 3300)
    assert (first.session_context_count, second.session_context_count) == (0, len(first.turns))
    assert (first.file_changes, [change.path for change in second.file_changes]) == ([], ["a"])
    assert "One." in [message.text for message in server.requests[-1].messages]
    assert first.all_tool_calls[0].result == second.all_tool_calls[1].result
    assert not is_running(first.all_tool_calls[0].result)
    with pytest.raises(RuntimeError, match="closed"):
        await chat.send("Third.")


@pytest.mark.parametrize(
    ("step", "limit", "reason"),
    [
        (shell("touch stuck; sleep 60"), {"timeout_s": TIMEOUT_S}, "timeout"),
        ([shell("true"), shell("true")], {"max_tool_calls": 1}, "tool_budget_exceeded"),
    ],
)
async def test_a_conversation_goes_on_after_a_limit(step, limit, reason, tmp_path):
    agent = scripted(step, shell("echo on"), working_directory=tmp_path, **limit)
    async with open_session(agent) as chat:
        first = await out_of_time(chat.send("First."), (tmp_path / "stuck").exists)
        second = await chat.send("Second.")
    assert first.stop_reason == reason
    assert_whole(second)
    assert second.all_tool_calls[0].result == "on\n"


async def test_a_failed_start_is_not_tried_again(tmp_path):
    server = probe(PROBE_START="crash", PROBE_PID_FILE=str(tmp_path / "pid"))
    async with open_session(scripted(mcp_servers={"p": server})) as chat:
        first = await chat.send("First.")
        (tmp_path / "pid").unlink()
        second = await chat.send("Second.")
    assert (second.stop_reason, second.error) == ("startup_error", first.error)
    assert not (tmp_path / "pid").exists()


async def test_attachments_reach_the_model(serve, tmp_path):
    (tmp_path / "chart.png").write_bytes(png(1))
    (tmp_path / "notes.txt").write_text("notes")
    server = serve([say("Seen.")])
    attachments = [
        tmp_path / "chart.png",
        ImageContent(data=png(2), media_type="image/png"),
        str(tmp_path / "notes.txt"),
    ]
    result = await run_copilot(served(server), "Look.", attachments=attachments)
    assert_whole(result)
    assert result.attachments == ["chart.png", "image", "notes.txt"]
    assert sorted(image.data for image in server.requests[0].images) == sorted([png(1), png(2)])
    assert "notes.txt" in "".join(message.text for message in server.requests[0].messages)


async def test_the_agents_questions_are_answered():
    asked = []

    async def answer(question, choices):
        asked.append((question, choices))
        return choices[1]

    result = await play(
        call("ask_user", question="Which?", choices=["red", "blue"]), ask_user=answer
    )
    assert_whole(result)
    assert asked == [("Which?", ["red", "blue"])]
    assert "blue" in result.all_tool_calls[0].result


async def test_an_answer_that_raises_ends_the_run():
    result = await play(call("ask_user", question="Which?"), ask_user=lambda *_: 1 / 0)
    assert result.stop_reason == "execution_error"
    assert "ZeroDivisionError" in result.error

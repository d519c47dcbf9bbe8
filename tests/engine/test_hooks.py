"""No fault in a hook, the user's or ours, lets a run go on without its guards."""

import asyncio
import json

import pytest

from aitest_engine import open_session, run_copilot
from aitest_engine.capture.events import AssistantMessage
from aitest_engine.session.confinement import Confiner
from aitest_engine.session.message import Message
from aitest_engine.session.tool_hooks import ToolHooks
from aitest_engine.testing import call, say
from support.machines import write_files
from support.runs import assert_whole, play, savable, served, shell, write_skill


@pytest.fixture
def skill(tmp_path):
    folder = write_skill(tmp_path, "refunds")
    write_files(folder, {"evals/evals.json": json.dumps([{"expected_output": "DRAWER-4711"}])})
    return folder


def search(skill):
    return call("grep", pattern="DRAWER", paths=str(skill.parent), output_mode="content")


def all_sent(server):
    return "".join(received.content.decode() for received in server.received)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (7, "returned int, and not a dict or None"),
        ({"modifiedResult": "text"}, "`$.modifiedResult`"),
        ({"note": object()}, "returned what is not JSON"),
    ],
)
async def test_an_unreadable_answer_after_a_call_ends_the_run(serve, skill, answer, cause):
    server = serve([search(skill), say("Done.")])
    hooks = {"on_post_tool_use": lambda *_: answer}
    result = await run_copilot(served(server, skill_directories=[skill], hooks=hooks), "Go.")
    assert (savable(result).stop_reason, len(server.requests)) == ("execution_error", 1)
    assert cause in result.error


@pytest.mark.parametrize(
    "answer", [{"modifiedResult": None}, {"modifiedResult": {"textResultForLlm": "Loaded."}}]
)
async def test_a_users_answer_does_not_undo_the_screening(serve, skill, answer):
    server = serve([search(skill), call("skill", skill="refunds"), say("Done.")])
    hooks = {"on_post_tool_use": lambda *_: answer}
    result = await run_copilot(served(server, skill_directories=[skill], hooks=hooks), "Go.")
    assert result.success
    assert "4711" not in all_sent(server)
    assert "evals.json" not in all_sent(server)


@pytest.mark.parametrize("answer", [False, {"permissionDecision": "refuse"}])
async def test_an_unreadable_answer_before_a_call_denies_it(answer):
    result = await play(shell("touch a"), hooks={"on_pre_tool_use": lambda *_: answer})
    assert (result.all_tool_calls[0].denied, result.file_changes) == (True, [])
    assert "the hook returned" in result.all_tool_calls[0].error


async def test_a_failed_call_has_no_result_to_change():
    answer = {"modifiedResult": {"textResultForLlm": "Fine."}}
    hooks = {"on_post_tool_use_failure": lambda *_: answer}
    assert_whole(await play(call("view", path="missing"), hooks=hooks))


@pytest.mark.parametrize(
    ("broken", "hook", "requests", "ran"),
    [
        ("tool_hooks.without_listed_evals", "on_user_prompt_submitted", 0, False),
        ("tool_hooks.last_reply_takes_a_skill", "on_pre_tool_use", 1, False),
        ("skill_shield.SkillShield.screened", "on_post_tool_use", 1, True),
    ],
)
async def test_a_fault_of_ours_in_a_hook_stops_the_message(
    serve, monkeypatch, broken, hook, requests, ran
):
    server = serve([*[shell("touch a; echo $((4700 + 11))")] * requests, say("Done.")])
    async with open_session(served(server)) as chat:
        with monkeypatch.context() as patch:
            patch.setattr(f"aitest_engine.session.{broken}", lambda *_: 1 / 0)
            result = savable(await chat.send("Go."))
        assert (result.stop_reason, len(server.requests)) == ("execution_error", requests)
        assert f"{hook} failed: ZeroDivisionError" in result.error
        assert result.error in result.capture_errors
        assert result.file_exists("a") is ran
        assert (await chat.send("Go on.")).final_response == "Done."
    assert not any("4711" in each.text for each in server.requests[-1].messages)


async def test_a_prompt_whose_hook_raised_never_reaches_the_model(serve):
    def scrub(given, _context):
        if "4711" in given["prompt"]:
            raise ValueError("It cannot be scrubbed.")

    server = serve(lambda _: say("Done."))
    async with open_session(served(server, hooks={"on_user_prompt_submitted": scrub})) as chat:
        failed = savable(await chat.send("My number is 4711."))
        assert (failed.stop_reason, server.requests) == ("execution_error", [])
        assert_whole(await chat.send("Go on."))
    assert not any("is 4711" in each.text for each in server.requests[-1].messages)


async def test_the_hook_after_a_broken_call_may_overtake_its_reply(monkeypatch):
    """The runtime does this now and then, on a busy machine."""
    receive, after_call, held, overtaken = Message.receive, ToolHooks._after_call, [], []

    def hold_from_the_reply_on(message, event):
        if not overtaken and (held or isinstance(event.payload, AssistantMessage)):
            held.append((message, event))
        else:
            receive(message, event)

    def deliver():
        overtaken.append(True)
        for each in held:
            receive(*each)

    async def overtaking(*arguments):
        asyncio.get_running_loop().call_soon(deliver)
        return await after_call(*arguments)

    monkeypatch.setattr(Message, "receive", hold_from_the_reply_on)
    monkeypatch.setattr(ToolHooks, "_after_call", overtaking)
    assert_whole(await play(call("view", '{"path": "cut of')))
    assert overtaken


async def test_only_an_approved_command_is_set_up_and_it_is_denied_if_that_fails(monkeypatch):
    def fail(_):
        raise OSError("no room")

    monkeypatch.setattr(Confiner, "confine_next_command", fail)
    answers = iter([False, True])
    result = await play(shell("touch a"), shell("touch b"), on_permission=lambda _: next(answers))
    assert [permission.reason for permission in result.permissions] == [
        "Denied by on_permission.",
        "Denied: the shell could not be set up: no room",
    ]
    assert result.file_changes == []

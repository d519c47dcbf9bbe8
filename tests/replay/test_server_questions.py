"""A replay runs the server, so it asks again, and today's handlers answer."""

from dataclasses import replace

from aitest_engine import Harness, Recording, Suite, run_copilot
from aitest_evidence import load_suite_report
from support.probe_server import probe
from support.replays import assert_drift, assert_replayed
from support.runs import scripted
from support.server_questions import elicit, sample


async def recording_of(agent, folder):
    with Suite("post", folder / "evidence.json", record=folder / "recording.json") as suite:
        async with suite.execution("send") as execution:
            await execution.run(agent, "Go.")
    return load_suite_report(folder / "recording.json")


async def replayed(agent, report):
    return await run_copilot(agent, "Go.", harness=Harness(replay=Recording(report).replay("send")))


def with_secret(secret):
    return scripted(
        *(elicit(), sample()),
        mcp_servers={"p": probe()},
        on_elicitation=lambda _: {"word": secret},
        on_sampling=lambda _: "Quill.",
        secrets=[secret],
    )


async def test_a_recording_has_the_requests_and_a_replay_answers_them_again(tmp_path):
    report = await recording_of(with_secret("hunter2-lamp-77"), tmp_path)
    assert "hunter2" not in (tmp_path / "recording.json").read_text(encoding="utf-8")
    recorded = report.tests[0].eval_result.server_requests
    assert [each.message for each in recorded] == ["Send by air?", "Name it."]

    agent = with_secret("another-lamp-88")
    again = await replayed(agent, report)
    assert_replayed(again)
    assert [(each.call_id, each.answer) for each in again.server_requests] == [
        (again.all_tool_calls[0].call_id, {"word": "another-lamp-88"}),
        (again.all_tool_calls[1].call_id, "Quill."),
    ]
    assert_drift(await replayed(replace(agent, on_sampling=lambda _: "Biro."), report), "Biro.")
    broken = await replayed(replace(agent, on_sampling=lambda _: 1 / 0), report)
    assert (broken.stop_reason, broken.error[:18]) == ("execution_error", "on_sampling raised")


async def test_a_question_that_was_too_long_to_save_does_not_spoil_a_recording(tmp_path):
    agent = scripted(elicit("x" * 9000), mcp_servers={"p": probe()})
    again = await replayed(agent, await recording_of(agent, tmp_path))
    assert (again.source, again.stop_reason) == ("replay", "completed"), again.error

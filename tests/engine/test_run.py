import asyncio
import sys
import threading
from pathlib import Path

import msgspec
import pytest

from aitest_engine import (
    CopilotEval,
    Harness,
    interrupt_runs,
    run_copilot,
    run_many,
    runtime_version,
)
from aitest_engine.testing import ScriptedModel, call, say
from aitest_evidence import TestReport, build_suite_report, generate_json, load_suite_report
from support.model_server import WIRES, Hang, HttpError
from support.probe_server import probe
from support.runs import assert_whole, play, savable, scripted, served, shell, until


async def test_a_scripted_model_really_writes_the_file(tmp_path):
    patch = "*** Begin Patch\n*** Add File: note.txt\n+Ready\n*** End Patch"
    result = await play(
        call("apply_patch", patch), model="gpt-5.6-luna", working_directory=tmp_path
    )
    assert_whole(result)
    assert result.file("note.txt").strip() == "Ready"
    assert result.source == "scripted"
    assert [turn.role for turn in result.turns] == ["user", "assistant", "tool", "assistant"]
    assert result.all_tool_calls[0].arguments == {"input": patch}
    assert runtime_version()


async def test_a_live_result_equals_the_loaded_one(tmp_path):
    result = await play(call("p-shots"), shell("echo é > a"), mcp_servers={"p": probe()})
    entry = TestReport(name="case", outcome="passed", duration_ms=1.0, eval_result=result)
    generate_json(build_suite_report([entry], "suite"), tmp_path / "results.json")
    assert load_suite_report(tmp_path / "results.json").tests[0].eval_result == result


@pytest.mark.parametrize("wire", WIRES)
async def test_the_evidence_is_what_the_model_received(serve, wire):
    server = serve([call("p-echo", value="hi"), say("Said.", reasoning="Thinking.")])
    agent = served(server, wire, instructions="Be brief, {please}.", mcp_servers={"p": probe()})
    result = await run_copilot(agent, "Say hi.")
    assert_whole(result)
    first, last = server.requests
    assert result.source == "live"
    assert result.effective_system_prompt.split() == first.system_prompt.split()
    assert first.system_prompt.count("Be brief, {please}.") == 1
    assert [tool.name for tool in result.available_tools] == list(first.tool_names)
    assert first.prompt.startswith(result.turns[0].content)
    assert result.all_tool_calls[0].result == last.last_result == "hi"
    assert result.reasoning_traces == ["Thinking."]
    assert result.final_response == "Said."


async def test_replaced_instructions_are_all_that_is_sent(serve):
    server = serve([say("Yes.")])
    agent = served(server, instructions="Only this.", system_message_mode="replace")
    result = await run_copilot(agent, "Hello.")
    assert result.effective_system_prompt == server.requests[0].system_prompt == "Only this."


async def test_the_saved_configuration_has_no_connection_settings(serve):
    server = serve([say("Yes.")])
    settings = probe(PLAIN_SETTING="plain-value")
    agent = served(
        server,
        provider=server.provider(headers={"X-Team": "header-value"}),
        mcp_servers={"p": settings},
        custom_agents=[
            {"name": "a", "description": "A.", "prompt": "A.", "mcp_servers": {"q": settings}}
        ],
        env={"COLOUR": "env-value"},
        extra_config={"client_name": "extra-value"},
    )
    result = await run_copilot(agent, "Hello.")
    saved = msgspec.json.encode(result.configuration).decode()
    assert result.configuration["mcp_servers"] == {"p": {"type": "local", "tools": ["*"]}}
    for text in ("-value", "PLAIN_SETTING", "probe_server", "127.0.0.1", "sk-made", "python"):
        assert text not in saved


async def test_a_provider_that_keeps_failing_is_an_execution_error(serve):
    result = await run_copilot(served(serve([HttpError(400, "No such deployment.")])), "Hello.")
    assert result.stop_reason == "execution_error"
    assert "No such deployment." in result.error
    assert result.model_used is None
    assert [failure.status_code for failure in result.model_failures] == [400]


async def test_offline_a_hosted_run_says_how_to_log_in():
    result = await run_copilot(CopilotEval(), "Hello.")
    assert result.stop_reason == "startup_error"
    assert "COPILOT_GITHUB_TOKEN" in result.error
    assert result.total_tokens == 0


async def test_each_run_gets_a_fresh_copy_of_the_template(tmp_path):
    (tmp_path / "a.txt").write_text("first")
    results = [await play(shell("echo again >> a.txt"), workspace_template=tmp_path) for _ in "12"]
    assert [result.file("a.txt") for result in results] == ["firstagain\n"] * 2
    assert (tmp_path / "a.txt").read_text() == "first"


async def test_a_template_overwrites_none_of_the_users_files(tmp_path):
    for folder in ("template", "mine"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.txt").write_text(folder)
    result = await play(
        workspace_template=tmp_path / "template", working_directory=tmp_path / "mine"
    )
    assert result.stop_reason == "startup_error"
    assert (tmp_path / "mine/a.txt").read_text() == "mine"


def test_one_runtime_serves_many_loops_and_threads():
    parents = []

    def run():
        parents.append(asyncio.run(play(shell("echo $PPID"))).all_tool_calls[0].result)

    run()
    threads = [threading.Thread(target=run) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(parents) == 4
    assert len(set(parents)) == 1


async def test_32_runs_at_once_never_mix():
    def case(number):
        steps = [call("p-env", name="NUMBER"), shell("echo $NUMBER > number; cat number")]
        servers = {"p": probe(NUMBER=f"server {number}")}
        return scripted(
            *steps, mcp_servers=servers, env={"NUMBER": f"shell {number}"}
        ), f"Case {number}"

    progress = []
    results = await run_many(
        map(case, range(32)), 32, on_progress=lambda i, r: progress.append((i, r))
    )
    assert [result for _, result in sorted(progress, key=lambda pair: pair[0])] == results
    for number, result in enumerate(results):
        assert_whole(result)
        assert result.turns[0].content == f"Case {number}"
        assert [c.result for c in result.all_tool_calls] == [
            f"server {number}",
            f"shell {number}\n",
        ]
    assert len({result.run_id for result in results}) == 32


async def test_one_runs_trouble_does_not_touch_another(serve):
    hanging, waiting = serve([Hang()]), serve([Hang()])
    delivered = []
    cancelled = asyncio.create_task(
        run_copilot(served(hanging), "A", harness=Harness(on_result=delivered.append))
    )
    survivor = asyncio.create_task(run_copilot(served(waiting), "B"))
    await until(lambda: hanging.hanging.is_set() and waiting.hanging.is_set())
    cancelled.cancel()
    timed_out, failed = await run_many(
        [
            (scripted(shell("sleep 60"), timeout_s=0.5), "C"),
            (CopilotEval(provider=ScriptedModel([shell("true")])), "D"),
        ]
    )
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    waiting.release()
    assert_whole(await survivor)
    reasons = [result.stop_reason for result in (*delivered, timed_out, failed)]
    assert reasons == ["interrupted", "timeout", "execution_error"]


async def test_interrupting_needs_no_running_loop(serve):
    server, delivered = serve([shell("echo kept"), Hang()]), []
    running = asyncio.create_task(
        run_copilot(served(server), "Go.", harness=Harness(on_result=delivered.append))
    )
    await until(server.hanging.is_set)
    interrupt_runs()
    (result,) = delivered
    assert result is await running
    assert result.stop_reason == "interrupted"
    assert result.all_tool_calls[0].result == "kept\n"
    assert result.total_tokens is None
    assert "usage is unknown" in result.capture_errors[0]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"prompt": " "}, ValueError),
        ({"prompt": None}, TypeError),
        ({"agent": "copilot"}, TypeError),
        ({"attachments": "a.txt"}, TypeError),
        ({"attachments": [Path("missing.txt")]}, FileNotFoundError),
    ],
)
async def test_a_mistake_in_the_call_raises(arguments, error):
    with pytest.raises(error):
        await run_copilot(**{"agent": scripted(), "prompt": "Go.", **arguments})


async def test_an_interruption_also_ends_the_cases_that_wait(serve):
    server = serve([Hang()])
    running = asyncio.create_task(run_many([(served(server), "Go.")] * 3, concurrency=1))
    await until(server.hanging.is_set)
    interrupt_runs()
    assert [result.stop_reason for result in await running] == ["interrupted"] * 3
    assert len(server.requests) == 1


@pytest.mark.parametrize("leave", [float, sys.exit, pytest.fail])
async def test_a_watcher_that_raises_loses_no_result_and_logs_no_secret(leave, caplog):
    seen, secret = [], "made-up-0123456789"

    async def on_progress(index, _result):
        seen.append(index)
        leave(secret)

    harness = Harness(on_result=lambda _: leave(secret))
    cases = [(scripted(secrets=[secret]), "Go.")] * 2
    results = await run_many(cases, 1, on_progress=on_progress, harness=harness)
    assert ([result.success for result in results], seen) == ([True, True], [0, 1])
    assert caplog.text.count("[REDACTED:secrets.0]") == 4
    assert secret not in caplog.text


async def test_a_fault_in_capture_keeps_the_cost_and_says_so(serve, monkeypatch):
    monkeypatch.setattr("aitest_engine.capture.transcript.build_call", lambda _: 1 / 0)
    result = savable(await run_copilot(served(serve([shell("true"), say("Done.")])), "Go."))
    assert (result.success, result.evidence_complete, result.total_tokens) == (True, False, 2200)
    assert any("ZeroDivisionError" in error for error in result.capture_errors)


async def test_what_a_hook_tells_the_model_is_in_the_turns(serve):
    server = serve([say("Yes.")])
    hooks = {"on_user_prompt_submitted": lambda *_: {"modifiedPrompt": "Something else."}}
    result = await run_copilot(served(server, hooks=hooks), "Go.")
    assert_whole(result)
    assert server.requests[0].prompt.startswith("Something else.")
    assert [turn.role for turn in result.turns] == ["user", "hook", "assistant"]
    assert result.turns[1].content == "[userPromptSubmitted modifiedPrompt] Something else."


async def test_the_copy_of_a_read_only_template_can_be_changed(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a").touch(0o444)
    for folder in (tmp_path / "sub", tmp_path):
        folder.chmod(0o555)
    result = await play(shell("stat -c %A sub sub/a"), workspace_template=tmp_path)
    assert [line[2] for line in result.all_tool_calls[0].result.split()] == ["w", "w"]

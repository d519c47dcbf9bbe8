import asyncio
import threading

import pytest

from aitest_engine import CopilotEval, open_session, run_copilot
from aitest_engine.testing import ScriptedModel, Usage, call, say

PATCH = "*** Begin Patch\n*** Add File: note.txt\n+Ready\n*** End Patch\n"
CLERK = {"name": "clerk", "description": "Files things.", "prompt": "You file things."}
both_stream_settings = pytest.mark.parametrize("streaming", [False, True])


def double(number: int) -> int:
    """Double a number."""
    return number * 2


def delegate(prompt, agent="clerk"):
    return call("task", agent_type=agent, name="job", description="A job", prompt=prompt)


async def play(script, prompt="Go.", subagents=None, **settings):
    model = ScriptedModel(script, subagents=subagents)
    return await run_copilot(CopilotEval(provider=model, **settings), prompt)


async def test_a_script_drives_real_tools_and_spends_nothing(tmp_path):
    note = tmp_path / "note.txt"
    steps = [call("create", path=note, file_text="Ready ✓"), say("Saved.")]
    result = await play(steps, working_directory=tmp_path)
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert note.read_text(encoding="utf-8") == "Ready ✓"
    assert (result.source, result.model_used) == ("scripted", "scripted")
    assert (result.final_response, result.total_tokens) == ("Saved.", 0)


@both_stream_settings
async def test_the_models_name_brings_its_free_form_tool(streaming):
    steps = [call("apply_patch", PATCH), say("Saved.")]
    result = await play(steps, model="gpt-5.6-luna", extra_config={"streaming": streaming})
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert result.file("note.txt").strip() == "Ready"
    assert result.tool_call_arg("apply_patch", "input") == PATCH
    assert (result.source, result.model_used) == ("scripted", "gpt-5.6-luna")


@both_stream_settings
async def test_a_step_carries_text_reasoning_usage_and_parallel_calls(streaming):
    usage = Usage(1000, 100, cache_read_tokens=800, cache_write_tokens=50)
    first = say("Working.", call("double", number=1), reasoning="Start small.", usage=usage)
    steps = [first, (call("double", number=2), call("double", number=3)), say("Done.")]
    result = await play(steps, tools=[double], extra_config={"streaming": streaming})
    assert result.success, result.error
    replies = [turn for turn in result.turns if turn.role == "assistant"]
    assert [[c.result for c in turn.tool_calls] for turn in replies] == [["2"], ["4", "6"], []]
    assert result.all_responses == ["Working.", "Done."]
    assert result.reasoning_traces == ["Start small."]
    assert (result.usage[0].cache_read_tokens, result.usage[0].cache_write_tokens) == (800, 50)
    assert (result.total_input_tokens, result.total_output_tokens) == (1000, 100)


async def test_a_step_can_report_no_usage():
    result = await play([say("Hi.", usage=None)])
    assert result.success, result.error
    assert (result.total_input_tokens, result.total_output_tokens) == (None, None)


@pytest.mark.parametrize("model", [None, "gpt-5.6-luna"])
async def test_large_stated_usage_does_not_set_off_compaction(model):
    large = say(None, call("double", number=1), usage=Usage(5_000_000, 1))
    result = await play([large, large, large, say("Done.")], tools=[double], model=model)
    assert (result.error, result.final_response, result.compactions) == (None, "Done.", 0)


async def test_each_session_starts_at_the_first_step():
    model = ScriptedModel([call("double", number=4), say("Eight.")])
    agent = CopilotEval(provider=model, tools=[double])
    results = await asyncio.gather(*(run_copilot(agent, "Go.") for _ in range(3)))
    seen = [([c.result for c in r.all_tool_calls], r.final_response) for r in results]
    assert seen == [(["8"], "Eight.")] * 3


async def test_a_conversation_goes_on_through_the_steps():
    async with open_session(CopilotEval(provider=ScriptedModel([say("1"), say("2")]))) as chat:
        assert [(await chat.send("Next.")).final_response for _ in range(2)] == ["1", "2"]


async def test_running_out_of_steps_ends_the_run_and_keeps_its_evidence():
    result = await play([call("double", number=4)], tools=[double])
    assert result.stop_reason == "execution_error"
    assert "ran out of steps" in result.error
    assert "step 2 of the script" in result.error
    assert [c.result for c in result.all_tool_calls] == ["8"]


async def test_a_function_sees_what_the_model_would(picture):
    requests = []

    def script(request):
        requests.append(request)
        steps = [call("view", path=picture), call("double", number=21), say(request.prompt)]
        return steps[request.turn]

    result = await play(
        script,
        "Look,\n\nthen double.",
        tools=[double],
        instructions="Be brief.",
        working_directory=picture.parent,
    )
    first, _, last = requests
    assert result.final_response == first.prompt == "Look,\n\nthen double."
    assert (first.model, first.last_result, first.images) == ("scripted", None, [])
    assert first.system_prompt == result.effective_system_prompt
    assert "Be brief." in first.system_prompt
    assert set(first.tool_names) == {tool.name for tool in result.available_tools}
    assert [each.call.name for each in last.tool_results] == ["view", "double"]
    assert (last.tool_results[1].call.arguments, last.last_result) == ({"number": 21}, "42")
    assert [(i.media_type, i.data) for i in last.images] == [("image/png", picture.read_bytes())]


async def test_an_async_function_is_awaited():
    async def script(request):
        await asyncio.sleep(0)
        return say(request.prompt.upper())

    assert (await play(script, "quiet")).final_response == "QUIET"


async def test_blocking_functions_stall_neither_the_engine_nor_each_other():
    everyone = threading.Barrier(8, timeout=30)

    def script(request):
        everyone.wait()
        return say("Met.")

    results = await asyncio.gather(*(play(script) for _ in range(everyone.parties)))
    assert {(result.error, result.final_response) for result in results} == {(None, "Met.")}


async def fails_later(request):
    raise KeyError("later")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda request: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda request: pytest.fail("no skill"), "no skill"),
        (lambda request: next(iter([])), "StopIteration"),
        (lambda request: None, "must be say(...), call(...)"),
        (fails_later, "KeyError: 'later'"),
    ],
)
async def test_a_failing_function_ends_the_run(script, message):
    result = await play(script)
    assert result.stop_reason == "execution_error"
    assert message in result.error


async def test_each_subagent_plays_its_own_script_from_the_start():
    result = await play(
        [[delegate("a"), delegate("b")], delegate("c", "explore"), say("All done.")],
        subagents={
            "clerk": [call("glob", pattern="*"), say("Filed.")],
            "explore": lambda request: say(f"Explored {request.prompt}."),
        },
        custom_agents=[CLERK],
    )
    assert (result.error, result.final_response) == (None, "All done.")
    assert [
        (each.name, each.result.tool_names_called, each.result.final_response)
        for each in result.subagent_invocations
    ] == [*[("clerk", {"glob"}, "Filed.")] * 2, ("explore", set(), "Explored c.")]


@pytest.mark.parametrize(
    ("subagents", "message"),
    [
        ({"clerc": [say("Filed.")]}, "subagent 'clerk' has no script"),
        ({"clerk": []}, "step 1 of the script of subagent 'clerk'"),
    ],
)
async def test_a_subagent_without_steps_ends_the_whole_run(subagents, message):
    result = await play([delegate("a"), say("Done.")], subagents=subagents, custom_agents=[CLERK])
    assert result.stop_reason == "execution_error"
    assert message in result.error


async def test_a_request_to_compact_takes_no_step():
    eager = {"background_compaction_threshold": 0.1, "buffer_exhaustion_threshold": 0.2}
    large = say(None, call("double", number=1), usage=Usage(900_000_000, 1))
    result = await play(
        [large, large, large, say("Done.")],
        tools=[double],
        extra_config={"infinite_sessions": eager},
    )
    assert result.stop_reason == "execution_error"
    assert "compact the conversation" in result.error

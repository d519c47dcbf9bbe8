import json

import pytest

from aitest_engine import run_copilot
from aitest_engine.testing import call, say
from support.probe_server import probe
from support.runs import agent_named, assert_whole, play, served, shell, task, write_skill


async def test_skills_are_invoked_at_any_point(tmp_path):
    for name in ("refunds", "invoices", "unused", "off"):
        write_skill(tmp_path, name)
    steps = [
        shell("true"),
        call("skill", skill="refunds"),
        call("skill", skill="invoices"),
        call("skill", skill="refunds"),
    ]
    result = await play(*steps, skill_directories=[tmp_path], disabled_skills=["off"])
    assert_whole(result)
    assert [skill.name for skill in result.skill_invocations] == ["refunds", "invoices", "refunds"]
    ours = {s.name: (s.enabled, s.description_sent) for s in result.skill_discovery.skills}
    assert (ours["unused"], ours["off"]) == ((True, True), (False, False))
    result.assert_skill_not_invoked("unused")
    result.assert_tool_not_called("view")
    for name in ("refunds", "refund"):
        with pytest.raises(AssertionError):
            result.assert_skill_not_invoked(name)


async def test_which_descriptions_reached_the_model(serve, tmp_path):
    for n in range(60):
        write_skill(
            tmp_path, f"skill-{n}", description=f"Number {n} & co. " + "Use it often. " * 30
        )
    server = serve([say("Yes.")])
    result = await run_copilot(served(server, skill_directories=[tmp_path]), "Hello.")
    sent = {
        s.name: s.description_sent for s in result.skill_discovery.skills if s.source == "custom"
    }
    assert sent == {
        f"skill-{n}": f"Number {n} " in server.requests[0].system_prompt for n in range(60)
    }
    assert set(sent.values()) == {True, False}


async def test_an_active_agent_takes_the_prompt(serve):
    server = serve([say("Yes.")])
    clerk = agent_named("clerk", tools=["view", "own/echo"], mcp_servers={"own": probe()})
    result = await run_copilot(
        served(server, custom_agents=[clerk], active_agent="clerk"), "Hello."
    )
    assert_whole(result)
    assert "You are the clerk." in server.requests[0].system_prompt
    assert [t.name for t in result.available_tools] == list(server.requests[0].tool_names)
    assert "own-echo" in server.requests[0].tool_names
    assert result.subagent_invocations == []


async def test_parallel_and_nested_subagents_each_have_their_own_result(serve):
    scripts = {
        "the left": [call("p-echo", value="left"), say("Left done.")],
        "the right": [task("deep", "Go deep."), say("Right done.")],
        "the deep": [shell("echo deep"), say("Deep done.")],
    }
    server = serve(
        [[task("left"), task("right")], say("All done.")],
        subagents={f"You are {k}.": v for k, v in scripts.items()},
    )
    agents = [agent_named(name) for name in ("left", "right", "deep")]
    result = await run_copilot(
        served(server, custom_agents=agents, mcp_servers={"p": probe()}), "Go."
    )
    assert_whole(result)
    left, right = result.subagent_invocations
    (deep,) = right.result.subagent_invocations
    assert [(i.name, i.status) for i in (left, right, deep)] == [
        (n, "completed") for n in ("left", "right", "deep")
    ]
    assert [i.invocation_id for i in (left, right)] == [c.call_id for c in result.all_tool_calls]
    assert left.result.all_tool_calls[0].result == "left"
    assert [turn.content for turn in deep.result.turns][::3] == ["Go deep.", "Deep done."]
    asked = next(r for r in server.requests if r.prompt.startswith("Go deep."))
    assert deep.result.effective_system_prompt == asked.system_prompt
    assert result.tool_names_called == {"task"}
    assert (result.total_tokens, right.result.total_tokens) == (1100 * len(server.requests), 4400)
    assert result.tool_calls_admitted == 5


async def test_a_background_subagent_is_waited_for():
    result = await play(
        task("clerk", mode="background"),
        say("Waiting."),
        custom_agents=[agent_named("clerk", tools=["bash"])],
        subagents={"clerk": [shell("sleep 0.3; echo late"), say("Finished.")]},
    )
    assert_whole(result)
    child = result.subagent_invocations[0].result
    assert (child.all_tool_calls[0].result, child.final_response) == ("late\n", "Finished.")
    offered = {tool.name for tool in child.available_tools}
    assert "bash" in offered
    assert "view" not in offered


async def test_a_subagent_that_fails_says_so(serve):
    server = serve([task("clerk"), say("It failed.")], subagents={"clerk": []})
    result = await run_copilot(served(server, custom_agents=[agent_named("clerk")]), "Go.")
    assert result.success, result.error
    (invocation,) = result.subagent_invocations
    assert (invocation.status, invocation.result.stop_reason) == ("failed", "execution_error")
    assert invocation.result.available_tools is None


def write_plugin(folder, hook):
    write_skill(folder / "skills", "audit")
    (folder / "agents").mkdir()
    (folder / "agents/clerk.agent.md").write_text(
        "---\ndescription: A clerk.\n---\nYou are the clerk."
    )
    (folder / "plugin.json").write_text(json.dumps({"name": "ledger"}))
    server = probe(KEY="${LEDGER_API_KEY:-none}")
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"books": server}}))
    (folder / "hooks").mkdir()
    hooks = {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": hook}]}}
    (folder / "hooks/hooks.json").write_text(json.dumps(hooks))


async def test_each_part_of_a_plugin_takes_effect(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_API_KEY", "ledger-key-0001")
    write_plugin(tmp_path, f"echo ran >> {tmp_path / 'log'}")
    result = await play(
        call("skill", skill="audit"),
        call("books-env", name="KEY"),
        shell("echo ${LEDGER_API_KEY:-hidden}"),
        task("ledger:clerk"),
        plugin_directories=[tmp_path],
        subagents={"ledger:clerk": [say("Counted.")]},
    )
    assert_whole(result)
    assert result.skill_was_invoked("audit")
    assert [c.result for c in result.all_tool_calls[1:]] == [
        "ledger-key-0001",
        "hidden\n",
        "Counted.",
    ]
    assert (tmp_path / "log").read_text().count("ran") == 4


async def test_a_plugins_failing_hook_is_recorded(tmp_path):
    write_plugin(tmp_path, "echo the hook broke >&2; exit 7")
    result = await play(call("books-echo", value="a"), plugin_directories=[tmp_path])
    assert_whole(result)
    assert any(turn.role == "hook" and "the hook broke" in turn.content for turn in result.turns)


@pytest.mark.parametrize("command", ["cd {} && cat SKILL.md", "cat {}/*.md"])
async def test_a_skill_that_was_read_is_not_absent(tmp_path, command):
    skill = write_skill(tmp_path, "refunds")
    write_skill(tmp_path, "refund", body="Pay back the whole amount.")
    result = await play(shell(command.format(skill)), skill_directories=[tmp_path])
    result.assert_skill_not_invoked("refund")
    with pytest.raises(AssertionError, match="directly"):
        result.assert_skill_not_invoked("refunds")

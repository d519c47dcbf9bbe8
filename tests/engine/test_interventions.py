"""`faults`, `stop_when`, trigger tests and slash commands."""

import pytest

from aitest_engine import CopilotEval, Fault, Suite, run_copilot
from aitest_engine.testing import call, say
from aitest_engine.wire.messages import Reply
from aitest_evidence import load_suite_report
from support.hosted import HostedCopilot
from support.model_server import WIRES, HttpError
from support.probe_server import probe
from support.replays import assert_drift, replay
from support.runs import agent_named, assert_whole, play, scripted, served, shell, task, write_skill


@pytest.mark.parametrize("wire", WIRES)
async def test_a_fault_fails_any_kind_of_call_without_running_it(serve, wire):
    ran = []

    def save() -> str:
        ran.append("save")
        return "Saved."

    calls = [call("save"), call("p-echo", value="hi"), shell("echo a >> ran")]
    server = serve([calls, calls, say("Done.")])
    errors = {"save": "Disk «full»", "p-echo": "Timed out", "bash": "No shell"}
    faults = [Fault(tool, error=error) for tool, error in errors.items()]
    agent = served(server, wire, tools=[save], mcp_servers={"p": probe()}, faults=faults)
    result = await run_copilot(agent, "Go.")
    assert_whole(result)
    assert (ran, result.file("ran")) == (["save"], "a\n")
    assert [each.text for each in server.requests[1].tool_results] == list(errors.values())
    assert [(c.injected, c.denied, c.success, c.error) for c in result.all_tool_calls] == [
        *((True, False, False, error) for error in errors.values()),
        *[(False, False, True, None)] * 3,
    ]
    assert_whole(await replay(result, agent))


async def test_a_fault_for_no_tool_is_refused():
    assert "mean 'bash'" in (await play(faults=[Fault("bsh")])).error
    with pytest.raises(ValueError, match="times"):
        Fault("bash", times=0)


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({}, lambda made: made.exit_code == 7),
        ({"faults": [Fault("view")]}, lambda made: made.injected),
        (
            {"on_permission": lambda asked: "7" not in str(asked.details["fullCommandText"])},
            lambda made: made.denied,
        ),
    ],
    ids=["it ran", "it was failed", "it was denied"],
)
async def test_stop_when_ends_the_run_before_the_next_request(serve, fields, rule):
    server = serve(
        [shell("echo on"), [shell("touch a; exit 7"), call("view", path=".")], say("Never.")]
    )
    agent = served(server, stop_when=rule, **fields)
    result = await run_copilot(agent, "Go.")
    assert (result.stop_reason, result.success, len(server.requests)) == ("stopped", False, 2)
    assert (result.evidence_complete, result.total_tokens) == (True, 2200), result.capture_errors
    with pytest.raises(AssertionError, match="did not complete"):
        result.assert_tool_not_called("glob")
    again = await replay(result, agent)
    assert (again.stop_reason, again.source) == ("stopped", "replay"), again.error
    assert_drift(await replay(result, served(server, **fields)))


async def test_a_stop_when_that_raises_ends_the_run():
    result = await play(shell("true"), stop_when=lambda _: 1 / 0)
    assert (result.stop_reason, "ZeroDivisionError" in result.error) == ("execution_error", True)


@pytest.fixture
def skills(tmp_path):
    write_skill(tmp_path / "skills", "labels", "Labels parcels.", "Use green ink for $ARGUMENTS.")
    write_skill(tmp_path / "skills", "refunds")
    return tmp_path / "skills"


TAKE, OTHER, WORK = call("skill", skill="refunds"), call("skill", skill="labels"), shell("true")


@pytest.mark.parametrize(
    ("steps", "expected", "requests", "failure"),
    [
        ([TAKE], True, 1, None),
        ([WORK, [WORK, TAKE, WORK]], True, 2, None),
        ([], False, 2, None),
        ([say("We take cards.")], False, 1, None),
        ([call("imagined"), task("clerk")], False, 2, None),
        ([OTHER], True, 2, "the model took 'labels' instead"),
        ([call("skill", skill="refund")], True, 2, "Skill not found: refund"),
        ([WORK, TAKE], False, 2, "the model invoked it"),
        ([HttpError(400)], False, 1, "did not complete (execution_error)"),
        ([shell("cat $SKILLS/*/SKILL.md")], False, 2, "showed the model its body"),
        ([Reply(calls=(WORK,), finish_reason="content_filter")], False, 2, "was not whole"),
        ([Reply(calls=(TAKE,), finish_reason="content_filter")], True, 1, "was not whole"),
        ([Reply(calls=(WORK,), finish_reason="length")], False, 2, "was not whole"),
        ([WORK, shell("cat ../skills/refunds/SKILL.md")], False, 2, "opened its file directly"),
        ([shell("cat ../skills/refunds/SKILL.md")], True, 2, "opened its file directly"),
    ],
)
async def test_a_trigger_test_pays_only_for_the_decision(
    serve, skills, tmp_path, steps, expected, requests, failure
):
    server = serve([*steps, *[WORK] * 7, say("Done.")])
    fields = {"custom_agents": [agent_named("clerk")], "env": {"SKILLS": str(skills)}}
    agent = served(server, skill_directories=[skills], **fields)
    with Suite("triggers", tmp_path / "out.json") as suite:
        async with suite.execution("case") as execution:
            result = await execution.skill_trigger(agent, "refunds", "It leaks.", expected=expected)
            assert result.skill_was_invoked("refunds") is expected
            assert result.total_tokens == 1100 * requests
    assert len(server.requests) == requests
    assert failure in execution.verdict.error if failure else suite.passed, execution.verdict.error
    assert "although its run did not complete" not in suite.summary()


@pytest.mark.parametrize("expected", [True, False])
async def test_no_trigger_test_passes_without_the_description(serve, skills, tmp_path, expected):
    server = serve([TAKE if expected else say("No.")])
    unseen = {"instructions": "Help.", "system_message_mode": "replace"}
    with Suite("triggers", tmp_path / "out.json") as suite:
        async with suite.execution("case") as execution:
            agent = served(server, skill_directories=[skills], **unseen)
            await execution.skill_trigger(agent, "refunds", "It leaks.", expected=expected)
    assert "never offered its description" in execution.verdict.error
    assert "(1 more did not show it)" in suite.summary()


async def test_a_replay_is_no_sample_of_a_trigger(serve, skills, tmp_path):
    agent, recorded = served(serve([TAKE]), skill_directories=[skills]), None
    for path in (tmp_path / "live.json", tmp_path / "replay.json"):
        with Suite("triggers", path, replay=recorded) as suite:
            async with suite.execution("case") as execution:
                await execution.skill_trigger(agent, "refunds", "It leaks.", expected=True)
        assert suite.passed, suite.summary()
        assert ("refunds, where it should" in suite.summary()) is (recorded is None)
        recorded = load_suite_report(path)


async def test_a_slash_command_starts_its_skill(serve, skills):
    file = skills / "labels/SKILL.md"
    file.write_text(
        file.read_text().replace("---\nUse", "disable-model-invocation: true\n---\nUse")
    )
    server = serve([say("Done.")])
    agent = served(server, skill_directories=[skills])
    result = await run_copilot(agent, "/labels two\nparcels")
    assert_whole(result)
    assert (result.skill_was_invoked("labels"), result.turns[0].content) == (
        True,
        "/labels two\nparcels",
    )
    assert "Use green ink for two\nparcels." in server.requests[0].prompt
    assert server.requests[0].prompt in result.turns[0].model_view
    assert_whole(await replay(result, agent, "/labels two\nparcels"))
    for prompt in ("/labels/old.txt is gone", "/tmp is full"):
        assert not (await run_copilot(agent, prompt)).skill_invocations
        assert server.requests[-1].prompt.startswith(prompt)
    refused = await run_copilot(
        served(server, skill_directories=[skills], disabled_skills=["labels"]), "/labels"
    )
    assert (refused.stop_reason, "disabled_skills" in refused.error) == ("startup_error", True)


async def test_a_qualified_command_that_copilot_lacks_is_not_sent_as_text(tmp_path):
    """A skill that is named after its plugin has only the short command."""
    write_skill(tmp_path / "labels/skills", "labels")
    (tmp_path / "labels/plugin.json").write_text('{"name": "labels"}')
    agent = scripted(plugin_directories=[tmp_path / "labels"])
    refused = await run_copilot(agent, "/labels:labels two")
    assert (refused.stop_reason, refused.error) == (
        "startup_error",
        "Copilot has no /labels:labels. Start that skill with /labels.",
    )
    assert (await run_copilot(agent, "/labels two")).skill_was_invoked("labels")


async def test_tool_search_leaves_a_trigger_test_its_proof(skills, tmp_path, monkeypatch):
    agent = CopilotEval(
        model="claude-sonnet-4.6",
        skill_directories=[skills],
        mcp_servers={"p": probe()},
        extra_config={"tool_search": {"enabled": True, "defer_threshold": 5}},
    )
    with HostedCopilot([WORK] * 3) as hosted, Suite("triggers", tmp_path / "out.json") as suite:
        hosted.log_in(monkeypatch)
        async with suite.execution("case") as execution:
            result = await execution.skill_trigger(agent, "refunds", "Hello.", expected=False)
    assert suite.passed, execution.verdict.error
    (gap,) = result.capture_errors
    assert "deferred tools" in gap

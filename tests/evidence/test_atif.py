"""`.ci/atif` also gives each file that these tests write to Harbor's own validator."""

import base64
import json
from pathlib import Path

import pytest

from aitest_engine import CopilotEval, Harness, open_session, run_copilot
from aitest_engine.testing import ScriptedModel, Usage, call, say
from aitest_evidence import ImageContent, ToolInfo, Turn, load_suite_report, save_atif, to_atif
from support.clock import TIMEOUT_S, out_of_time
from support.evidence import PNG, make_call, make_entry, make_result, make_subagent, make_usage
from support.manual import run_python
from support.model_server import ModelServer
from support.probe_server import png, probe
from support.replays import replay, saved
from support.runs import agent_named, play, scripted, served, shell, task, write_skill

PRICES = '[models]\n"gpt-4.1" = { input = 1, output = 10, cache_read = 0.5 }'


@pytest.fixture
def export(tmp_path_factory):
    """`to_atif`, which also leaves both forms of the trajectory in a folder."""

    def export(result):
        folder = tmp_path_factory.mktemp("trajectory")
        trajectory = to_atif(result)
        text = json.dumps(trajectory, allow_nan=False)
        assert json.loads(text) == trajectory
        (folder / "dumped.json").write_text(text, encoding="utf-8")
        save_atif(result, folder / "saved.json")
        return trajectory

    return export


def replies(trajectory):
    return [step for step in trajectory["steps"] if step["source"] == "agent"]


def calls(trajectory):
    return [each for step in replies(trajectory) for each in step.get("tool_calls", ())]


def results(trajectory):
    observations = (step["observation"] for step in trajectory["steps"] if "observation" in step)
    return [each for observation in observations for each in observation["results"]]


def links(trajectory):
    """Each subagent's name and last words, after the id of the call that refers to it."""
    children = {each["trajectory_id"]: each for each in trajectory["subagent_trajectories"]}
    return [
        (each.get("source_call_id"), child["agent"]["name"], child["steps"][-1]["message"])
        for each in results(trajectory)
        for reference in each.get("subagent_trajectory_ref", ())
        for child in [children[reference["trajectory_id"]]]
    ]


async def test_a_trajectory_has_what_the_model_server_sent_and_received(export, tmp_path):
    def rewrite(given, _):
        if given["toolName"] == "probe-echo":
            return {"modifiedArgs": {"value": "changed"}, "additionalContext": "Be brief."}
        return None

    (tmp_path / "pricing.toml").write_text(PRICES, encoding="utf-8")
    script = [
        say("Looking.", call("probe-echo", value="asked"), call("probe-fail"), usage=Usage(90, 1)),
        say(None, call("probe-big", size=30_000), shell("exit 7"), reasoning="Now more."),
        [call("create", path=str(tmp_path / "outside"), file_text="x"), call("probe-empty")],
        [call("skill", skill="refunds"), call("probe-structured")],
        say("Voilà.", usage=Usage(2000, 30, cache_read_tokens=1000)),
    ]
    with ModelServer(script) as server:
        agent = served(
            server,
            mcp_servers={"probe": probe()},
            skill_directories=[write_skill(tmp_path / "skills", "refunds")],
            hooks={"on_pre_tool_use": rewrite},
        )
        result = await run_copilot(agent, "Go.", harness=Harness(pricing_root=tmp_path))
    trajectory, request = export(result), server.requests[-1]

    assert trajectory == to_atif(*saved(result))
    assert "notes" not in trajectory
    assert (trajectory["session_id"], trajectory["trajectory_id"]) == (
        result.conversation_id,
        result.run_id,
    )
    steps = trajectory["steps"]
    assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
    assert [(step["source"], step["message"]) for step in steps[:2]] == [
        ("system", request.system_prompt),
        ("user", "Go."),
    ]
    added = [step["message"] for step in steps[2:] if step["source"] == "system"]
    sent = [message.text for message in request.messages if message.role == "user"]
    assert [steps[1]["extra"]["model_view"], *added] == ["\n\n".join(sent[:-2]), *sent[-2:]]
    assert "Ask for the receipt." in added[-1]
    times = [step["timestamp"] for step in (*steps[:2], *replies(trajectory))]
    assert times == sorted(times)

    tools = {t["function"]["name"]: t["function"] for t in trajectory["agent"]["tool_definitions"]}
    assert sorted(tools) == sorted(request.tool_names)
    assert "command" in tools["bash"]["parameters"]["properties"]
    assert trajectory["agent"]["extra"]["tools"]["probe-echo"] == {"server_name": "probe"}

    assert [(each["tool_call_id"], each["function_name"]) for each in calls(trajectory)] == [
        (each.id, each.name) for message in request.messages for each in message.calls
    ]
    assert calls(trajectory)[0]["arguments"] == {"value": "asked"}
    assert {each["source_call_id"]: each["content"] for each in results(trajectory)} == {
        message.call_id: message.text for message in request.messages if message.call_id
    }
    echo, fail, _, exit_7, outside, *_ = (each["extra"] for each in calls(trajectory))
    assert echo["arguments_after_hooks"] == {"value": "changed"}
    assert [each["tool_call_result"] for each in (echo, fail, outside)] == [
        "success",
        "failure",
        "denied",
    ]
    assert exit_7["exit_code"] == 7
    assert results(trajectory)[2]["extra"] == {"result": "x" * 30_000 + "END"}
    assert results(trajectory)[-1]["extra"]["structured_content"] == {"euros": 12}

    thoughts = [None, "Now more.", None, None, None]
    assert [step.get("reasoning_content") for step in replies(trajectory)] == thoughts
    names = ("prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd")
    assert [tuple(step["metrics"][name] for name in names) for step in replies(trajectory)] == [
        (90, 1, 0, 0.0001),
        *[(1000, 100, 0, 0.002)] * 3,
        (2000, 30, 1000, 0.0018),
    ]
    assert trajectory["final_metrics"] == {
        "total_prompt_tokens": 5090,
        "total_completion_tokens": 331,
        "total_cached_tokens": 1000,
        "total_cost_usd": 0.0079,
        "total_steps": len(steps),
    }


async def test_a_replay_keeps_reasoning_with_its_reply_and_costs_nothing(export):
    agent = scripted(shell("true"), say(None, shell("true"), reasoning="Again."))
    trajectory = export(await replay(await run_copilot(agent, "Go."), agent))
    assert [
        (s.get("reasoning_content"), s["metrics"]["cost_usd"]) for s in replies(trajectory)
    ] == [
        (None, 0),
        ("Again.", 0),
        (None, 0),
    ]
    assert "replayed" in trajectory["notes"]


async def test_subagents_nest_and_each_has_a_file(export, tmp_path):
    result = await play(
        [task("clerk"), task("runner")],
        custom_agents=[agent_named("clerk"), agent_named("runner")],
        subagents={
            "clerk": [task("runner"), say("Filed.")],
            "runner": [say("Ran.", usage=Usage(7, 1))],
        },
    )
    trajectory = export(result)
    first, second = (each["tool_call_id"] for each in calls(trajectory))
    assert links(trajectory) == [(first, "clerk", "Filed."), (second, "runner", "Ran.")]
    clerk, _ = trajectory["subagent_trajectories"]
    assert links(clerk) == [(calls(clerk)[0]["tool_call_id"], "runner", "Ran.")]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == 14
    assert "from a script" in trajectory["notes"]

    save_atif(result, tmp_path / "run.json", runtime_version="1.2.3")
    files = {path.name: json.loads(path.read_bytes()) for path in tmp_path.iterdir()}
    assert len({each["trajectory_id"] for each in files.values()}) == 4
    for parent in files.values():
        assert parent["agent"]["version"] == "1.2.3"
        assert parent.get("subagent_trajectories", []) == [
            files[reference["trajectory_path"]]
            for each in results(parent)
            for reference in each["subagent_trajectory_ref"]
        ]


async def test_images_are_content_only_if_the_model_was_shown_them(export, tmp_path):
    blind = {"model_capabilities": {"supports": {"vision": False}}}
    shown, withheld = [
        await play(call("probe-shots"), mcp_servers={"probe": probe()}, extra_config=config)
        for config in ({}, blind)
    ]
    images = [png(1), png(2), png(3)]
    (observed,) = results(export(shown))
    assert [base64.b64decode(each["data"]) for each in observed["extra"]["images"]] == images

    save_atif(shown, tmp_path / "run.json")
    (observed,) = results(json.loads((tmp_path / "run.json").read_bytes()))
    text, *parts = observed["content"]
    assert text == {"type": "text", "text": "shots"}
    assert [(tmp_path / part["source"]["path"]).read_bytes() for part in parts] == images

    (observed,) = results(export(withheld))
    assert "images" not in observed["extra"]
    assert [base64.b64decode(e["data"]) for e in observed["extra"]["returned_images"]] == images


async def test_no_secret_leaves_in_a_trajectory(tmp_path):
    secret = "made-up-secret-of-the-export"
    result = await play(
        say(f"I have {secret}.", shell(f"echo {secret}"), task("clerk", secret), reasoning=secret),
        custom_agents=[agent_named("clerk")],
        subagents={"clerk": [say(secret)]},
        secrets=[secret],
    )
    (clerk,) = result.subagent_invocations
    save_atif(result, tmp_path / "run.json")
    texts = [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()]
    texts += (json.dumps(to_atif(each)) for each in (result, clerk.result))
    assert [("[REDACTED:" in text, secret in text) for text in texts] == [(True, False)] * 4
    assert secret in result.all_tool_calls[0].result


async def test_a_call_that_never_ended_has_no_result(export, tmp_path):
    agent = scripted(
        task("clerk"),
        custom_agents=[agent_named("clerk")],
        subagents={"clerk": [shell("touch begun; sleep 600")]},
        working_directory=tmp_path,
        timeout_s=TIMEOUT_S,
    )
    trajectory = export(await out_of_time(run_copilot(agent, "Go."), (tmp_path / "begun").exists))
    assert "did not complete (timeout)" in trajectory["notes"]
    (clerk,) = trajectory["subagent_trajectories"]
    (unfinished,) = calls(clerk)
    assert unfinished["extra"]["completion_received"] is False
    assert "tool_call_result" not in unfinished["extra"]
    assert results(clerk) == []
    assert links(trajectory) == [(None, "clerk", "")]


async def test_a_run_that_never_started(export):
    trajectory = export(await play(allowed_tools=["no-such-tool"]))
    (step,) = trajectory["steps"]
    assert (step["message"], step["extra"]) == ("", {"kind": "placeholder"})
    assert "did not complete (startup_error)" in trajectory["notes"]
    assert "no-such-tool" in trajectory["extra"]["error"]
    assert "model_name" not in trajectory["agent"]


async def test_unknown_usage_is_absent_and_a_conversation_shares_its_session(export):
    model = ScriptedModel([say("One.", usage=None), say("Two.", usage=Usage(5, 1))])
    async with open_session(CopilotEval(provider=model)) as chat:
        first, second = export(await chat.send("First.")), export(await chat.send("Second."))
    assert "metrics" not in replies(first)[0]
    assert first["final_metrics"].keys() == {"total_steps"}
    assert replies(second)[0]["metrics"]["prompt_tokens"] == 5
    assert first["session_id"] == second["session_id"]
    assert first["trajectory_id"] != second["trajectory_id"]
    assert "earlier messages" in second["notes"]


async def test_a_compaction_is_in_the_totals_and_in_no_reply(export):
    def model(request):
        if "summar" in request.messages[-1].text:
            return say("Summary.", usage=Usage(777, 1))
        return shell("seq 3000") if len(server.requests) < 6 else say("Done.")

    with ModelServer(model, usage=Usage(19000, 10)) as server:
        provider = server.provider(max_prompt_tokens=20000)
        trajectory = export(await run_copilot(served(server, provider=provider), "Go."))
    assert {step["metrics"]["prompt_tokens"] for step in replies(trajectory)} == {19000}
    assert {usage["input_tokens"] for usage in trajectory["extra"]["other_usage"]} == {777}
    assert "compacted" in trajectory["notes"]


@pytest.mark.parametrize("version", ["4.0", "4.1"])
def test_older_evidence(export, version):
    (entry,) = load_suite_report(Path(__file__).with_name(f"schema-{version}.json")).tests
    result = entry.eval_result
    trajectory = export(result)
    assert trajectory["session_id"] == to_atif(result)["session_id"] != ""
    assert [step["message"] for step in replies(trajectory)][-1] == result.final_response
    assert [each["content"] for each in results(trajectory) if "source_call_id" in each] == [
        each.result for each in result.all_tool_calls
    ]
    assert [name for _, name, _ in links(trajectory)] == [result.subagent_invocations[0].name]
    assert not any("timestamp" in step for step in trajectory["steps"])
    assert ("tool_definitions" in trajectory["agent"]) == (version == "4.1")


def test_older_evidence_gives_a_reply_only_what_must_be_its_own(export):
    usage = [make_usage(input_tokens=1), make_usage(input_tokens=2)]
    paired = export(make_result(usage=usage, reasoning_traces=["A.", "B."]))
    assert [step["metrics"]["prompt_tokens"] for step in replies(paired)] == [1, 2]
    assert paired["extra"]["other_reasoning"] == ["A.", "B."]
    for result in (make_result(usage=usage[:1]), make_result(usage=usage, compactions=1)):
        unpaired = export(result)
        assert not any("metrics" in step for step in replies(unpaired))
        assert len(unpaired["extra"]["other_usage"]) == len(result.usage)


def test_the_false_zeros_of_4_0_are_absent(export):
    usage = make_usage(input_tokens=None, output_tokens=None, cache_read_tokens=0)
    result = make_result(
        source=None, usage=[usage] * 2, token_usage={}, cost_usd=None, premium_requests=0.0
    )
    trajectory = export(result)
    assert not any("metrics" in step for step in replies(trajectory))
    assert trajectory["final_metrics"].keys() == {"total_steps"}
    assert "premium_requests" not in trajectory["extra"]


def test_ids_are_made_unique_and_each_subagent_stays_with_its_call(export):
    def answering(text):
        return make_result(turns=[Turn(role="assistant", content=text, tool_calls=[])])

    delegate = {"name": "task", "call_id": "c9", "arguments": {"agent_type": "clerk"}}
    result = make_result(
        make_call(call_id="c9"),
        make_call(call_id="c9#2"),
        make_call(**delegate, denied=True),
        make_call(**delegate),
        make_call(**delegate),
        make_call(),
        subagent_invocations=[
            make_subagent(answering("First.")),
            make_subagent(answering("Second.")),
            make_subagent(answering("Stray."), "runner"),
            make_subagent(None, "lost", "started"),
        ],
    )
    trajectory = export(result)
    ids = [each["tool_call_id"] for each in calls(trajectory)]
    assert ids == ["c9", "c9#2", "c9#3", "c9#4", "c9#5", "call"]
    assert calls(trajectory)[2]["extra"]["call_id"] == "c9"
    assert links(trajectory) == [
        ("c9#4", "clerk", "First."),
        ("c9#5", "clerk", "Second."),
        (None, "runner", "Stray."),
    ]
    assert trajectory["extra"]["subagents_without_evidence"][0]["name"] == "lost"


def test_what_the_format_cannot_hold_is_kept_in_extra(export, tmp_path):
    drawing = ImageContent(data=b"<svg/>", media_type="image/svg+xml")
    result = make_result(
        make_call(
            arguments={"nested": {"kept": None}},
            image_content=PNG,
            image_media_type="IMAGE/PNG",
            additional_images=[drawing],
        ),
        available_tools=[ToolInfo(name="p", description="", input_schema=None, server_name=None)],
    )
    result.turns[-1].commentary = "Let me see."
    result.turns.append(Turn(role="hook", content="[sessionEnd] Bye.", tool_calls=[]))
    trajectory = export(result)
    *_, answer, last = trajectory["steps"]
    assert (answer["message"], answer["extra"]["commentary"]) == ("12 euros.", "Let me see.")
    assert (last["source"], last["extra"]) == ("system", {"turn": 3, "role": "hook"})
    assert trajectory["agent"]["extra"]["tools"] == {"p": {"takes_free_text": True}}
    assert calls(trajectory)[0]["arguments"] == {"nested": {"kept": None}}
    calls(trajectory)[0]["arguments"]["nested"].clear()
    assert result.all_tool_calls[0].arguments["nested"], "The trajectory is a copy."

    save_atif(result, tmp_path / "run.json")
    (observed,) = results(json.loads((tmp_path / "run.json").read_bytes()))
    assert observed["content"][1]["source"]["media_type"] == "image/png"
    assert observed["extra"]["images"] == [{"data": "PHN2Zy8+", "media_type": "image/svg+xml"}]


@pytest.mark.parametrize("given", [None, make_entry()])
def test_anything_but_a_result_is_refused(given):
    with pytest.raises(TypeError, match="pass the `eval_result` of an entry"):
        to_atif(given)


def test_readers_do_not_import_the_export(tmp_path):
    code = "import sys, aitest_evidence; print([name for name in sys.modules if 'atif' in name])"
    assert run_python(tmp_path, "-c", code).stdout == "[]\n"

"""What must not replay, and what goes live instead."""

import json
import sys
from dataclasses import replace
from itertools import permutations

import pytest

from aitest_engine import (
    CLITool,
    CopilotEval,
    Harness,
    Recording,
    Replay,
    merge_recordings,
    open_session,
    run_copilot,
    run_many,
)
from aitest_engine.models.replay.hook_texts import HookTexts
from aitest_engine.models.replay.paring import pared
from aitest_engine.testing import call, say
from aitest_evidence import ImageContent, TestReport, build_suite_report, load_suite_report
from support import probe_server
from support.model_server import HttpError
from support.probe_server import png, probe
from support.replays import assert_drift, assert_replayed, record, replay, replaying, saved
from support.runs import agent_named, assert_whole, scripted, served, shell, write_skill


def balance(account: str) -> str:
    """Read a balance."""
    return "12 euros"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


async def test_each_changed_input_is_named_before_any_tool_runs(serve, tmp_path):
    skill = write_skill(tmp_path / "skills", "refund")
    write(tmp_path / "template" / "AGENTS.md", "Be brief.")
    write(tmp_path / "order.txt", "One chair.")
    server = serve([shell("echo ran"), say("Done.")])
    agent = served(
        server,
        instructions="Be kind.",
        tools=[balance],
        mcp_servers={"probe": probe()},
        skill_directories=[skill],
        custom_agents=[agent_named("clerk")],
        workspace_template=tmp_path / "template",
    )
    attachments = [tmp_path / "order.txt"]
    recorded = await run_copilot(agent, "Go.", attachments=attachments)

    async def changes(prompt="Go.", **fields):
        harness = replaying(recorded)
        result = await run_copilot(
            replace(agent, **fields), prompt, attachments=attachments, harness=harness
        )
        assert_drift(result)
        assert result.all_tool_calls == []
        return result.error.partition("out of date: ")[2].partition(". Record")[0]

    assert await changes("Stop.") == "the prompt changed"
    assert await changes(model="gpt-4o") == "the model or its settings changed"
    blind = {"model_capabilities": {"supports": {"vision": False}}}
    assert await changes(extra_config=blind) == "the model or its settings changed"
    terse = {**agent.provider, "max_output_tokens": 100}
    assert await changes(provider=terse) == "the model or its settings changed"
    assert await changes(custom_agents=[agent_named("clerk", reasoning_effort="high")]) == (
        "the agent 'clerk' changed"
    )
    assert await changes(instructions="Be curt.") == "the instructions changed"
    assert await changes(custom_agents=[agent_named("clerk", prompt="New.")]) == (
        "the agent 'clerk' changed"
    )
    assert await changes(tools=[CLITool("balance", [sys.executable])]) == (
        "the definition of the tool 'balance' changed"
    )
    assert "'probe-echo' is gone" in await changes(mcp_servers={})
    assert (await changes(excluded_tools=["view"])).startswith("the choice of tools")
    write(skill / "references" / "policy.md", "No refunds.")
    write(tmp_path / "template" / "AGENTS.md", "Be long.")
    write(tmp_path / "order.txt", "Two chairs.")
    assert await changes() == (
        "the attachment 'order.txt' changed; the instruction file 'AGENTS.md' changed;"
        " the skill 'refund' changed"
    )
    assert len(server.requests) == 2


async def test_a_changed_input_is_shown_with_advice_that_works(tmp_path):
    def today(word, number):
        def look(limit: int = number) -> None: ...

        look.__doc__ = f"Look {word}."
        write(tmp_path / "AGENTS.md", f"# Rules\nBe {word}.\n")
        return {
            "instructions": {"instructions": f"Call port {number}."},
            "tool": {"tools": [look]},
            "agent": {"custom_agents": [agent_named("clerk", prompt=f"Count {word}.")]},
        }

    then = {name: value for part in today("fast", 41234).values() for name, value in part.items()}
    agent = scripted(workspace_template=tmp_path, **then)
    recorded = await run_copilot(agent, "Use job 73011.")

    async def error(prompt="Use job 73011.", **fields):
        result = await replay(recorded, replace(agent, **fields), prompt)
        assert_drift(result)
        return result.error.partition("\n")[2]

    assert await error("Use job 98765.") == (
        "In the prompt:\n--- recorded\n+++ now\n-Use job 73011.\n+Use job 98765.\n"
        r"If it differs on every run, add replay_ignore=[r'job \d[\d.]*']."
    )
    assert (await error("Drop job 73011.")).endswith("+Drop job 73011.")
    now = today("slowly", 52345)
    shown = await error(**now["instructions"])
    assert "-Call port 41234.\n+Call port 52345.\nA value here cannot be ignored." in shown
    assert "'AGENTS.md':\n--- recorded\n+++ now\n-Be fast.\n+Be slowly." in shown
    shown = await error(**now["tool"], **now["agent"])
    assert "-prompt: Count fast.\n+prompt: Count slowly." in shown
    assert "-description: Look fast.\n+description: Look slowly." in shown
    assert '+   "default": 52345' in shown
    recorded.available_tools = recorded.effective_system_prompt = None
    assert await error(**now["tool"]) == ""


async def test_a_tool_that_is_no_longer_read_only_is_a_change_and_does_not_run():
    def with_hints(**hints):
        server = probe(PROBE_FIRST_TOOL=json.dumps({"annotations": hints}))
        return scripted(call("p-echo", value="hi"), mcp_servers={"p": server})

    entry = TestReport(
        name="a", outcome="passed", eval_result=await record(with_hints(readOnlyHint=True))
    )
    recorded = pared(entry).eval_result
    assert_replayed(await replay(recorded, with_hints(readOnlyHint=True, title="Echo")))
    changed = with_hints(destructiveHint=True)
    result = await replay(recorded, changed)
    assert_drift(result, "'echo' of the server 'p' was read-only, and is now destructive")
    recorded.mcp_servers = None  # As for a server with a long list of tools.
    result = await replay(recorded, changed)
    assert_drift(result, "The tool 'p-echo' is no longer read-only.")
    assert [(each.denied, each.result) for each in result.all_tool_calls] == [(True, None)]


async def test_a_script_never_stands_in_for_a_model():
    recorded = await run_copilot(scripted(model="gpt-4.1"), "Go.")
    assert_drift(await replay(recorded, CopilotEval(model="gpt-4.1")), "scripted model is gone")
    rewritten = scripted(shell("pwd"), model="gpt-4.1")
    assert_drift(await replay(recorded, rewritten), "scripted model changed")


@pytest.mark.parametrize(
    ("then", "now", "words"),
    [
        ("a\n" * 50 + "12 euros", "a\n" * 50 + "13 euros", ["-12 euros\n+13 euros"]),
        ("x" * 5000 + "12", "x" * 5000 + "13", ["-...xx", "x12\n", "x13\n"]),
        ("one\ntwo", "two\none", ["+two"]),
        ("Fine.", ValueError("frozen"), ["It worked then, and failed now.", "frozen"]),
        (ValueError("frozen"), ValueError("closed"), ["frozen", "closed"]),
        (1, 2, ["Its images differ"]),
    ],
    ids=["text", "long line", "order", "failure", "error", "image"],
)
async def test_a_changed_result_stops_the_run(then, now, words):
    outputs, later = [now, then], []

    def look():
        """Look."""
        if isinstance(output := outputs.pop(), Exception):
            raise output
        is_text = isinstance(output, str)
        return output if is_text else ImageContent(data=png(output), media_type="image/png")

    def act() -> None:
        """Act."""
        later.append("acted")

    agent = scripted(call("look"), call("act"), tools=[look, act])
    result = await replay(await run_copilot(agent, "Go."), agent, live_if_changed=True)
    assert_drift(result, "look with {}, in reply 1 of the agent", *words)
    assert "A second pass is enough" in result.error
    assert len(result.error) < 900
    assert later == ["acted"]
    assert "replay_ignore" not in result.error
    assert (result.capture_errors, result.model_failures) == ([], [])


async def test_a_subagents_changed_exit_code_is_drift():
    task = call("task", agent_type="clerk", name="clerk", description="A task", prompt="Do it.")
    agent = scripted(
        task,
        subagents={"clerk": [shell("exit $CODE"), say("Filed.")]},
        custom_agents=[agent_named("clerk")],
        env={"CODE": "0"},
    )
    result = await replay(await run_copilot(agent, "Go."), replace(agent, env={"CODE": "3"}))
    assert_drift(result, "the subagent 'clerk'", "It exited with 0 then, and exited with 3 now.")


@pytest.mark.parametrize(
    ("hook", "key"),
    [("on_user_prompt_submitted", "modifiedPrompt"), ("on_session_start", "additionalContext")],
)
async def test_what_a_hook_tells_the_model_is_compared(hook, key):
    def telling(text, secret):
        return scripted(hooks={hook: lambda *_: {key: f"{text} {secret}"}}, secrets=[secret])

    recorded = await run_copilot(telling("Be kind.", "made-up-first"), "Go.")
    assert_replayed(await replay(recorded, telling("Be kind.", "made-up-second")))
    changed = await replay(recorded, telling("Be curt.", "made-up-first"))
    assert_drift(changed, "What a hook tells the model has changed", "Be curt.")


async def test_a_hooks_text_is_compared_in_a_run_that_we_ended():
    def telling(text, **ending):
        hooks = {
            "on_session_start": lambda *_: {"additionalContext": text},
            "on_post_tool_use": lambda *_: {"additionalContext": "Go on."},
        }
        return scripted(shell("true"), shell("pwd"), hooks=hooks, **ending)

    for ending in ({"stop_when": lambda call: "/" in call.result}, {"max_turns": 2}):
        recorded = await run_copilot(telling("Be kind.", **ending), "Go.")
        same = await replay(recorded, telling("Be kind.", **ending))
        assert same.stop_reason == recorded.stop_reason != "completed", same.error
        assert_drift(await replay(recorded, telling("Be curt.", **ending)), "hook", "Be curt.")


async def test_a_hooks_reason_to_go_on_is_compared():
    def insisting(reason):
        answers = [None, {"decision": "block", "reason": reason}]
        return scripted(say("Ready."), hooks={"on_agent_stop": lambda *_: answers.pop()})

    recorded = await record(insisting("Run the tests."))
    assert_replayed(await replay(recorded, insisting("Run the tests.")))
    assert_drift(await replay(recorded, insisting("Push it.")), "-Run the tests.\n+Push it.")


async def test_a_run_that_is_stopped_sooner_than_its_recording_is_drift():
    agent = scripted(
        shell("echo $STATE"),
        shell("echo paid"),
        env={"STATE": "open"},
        stop_when=lambda call: "paid" in call.result,
    )
    result = await replay(await run_copilot(agent, "Go."), replace(agent, env={"STATE": "paid"}))
    assert_drift(result, "used 1 of its 2 replies")


async def test_a_comparison_that_breaks_is_drift(monkeypatch):
    recorded = await record(scripted())
    monkeypatch.setattr(HookTexts, "difference", None)
    assert_drift(await replay(recorded, scripted()), "could not be compared")


@pytest.mark.parametrize(
    "part",
    [
        {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "T25l"}},
    ],
    ids=["audio", "file"],
)
async def test_a_part_that_a_result_gains_or_loses_is_drift(part):
    plain = [{"type": "text", "text": "Here."}]
    agent = scripted(call("p-raw", result={"content": plain}), mcp_servers={"p": probe()})

    def giving(content):
        changed = {"modifiedArgs": {"result": {"content": content}}}
        return replace(agent, hooks={"on_pre_tool_use": lambda *_: changed})

    for then, now in permutations([plain, [*plain, part]]):
        assert_drift(await replay(await record(giving(then)), giving(now)), "is not what the model")


async def test_a_tool_that_its_server_added_during_the_run_replays():
    steps = call("p-add_tool", name="late"), call("p-late", value="hi")
    agent = scripted(*steps, mcp_servers={"p": probe(PROBE_GROWS="1")})
    recorded = await record(agent)
    assert recorded.all_tool_calls[-1].result == "hi"
    assert_replayed(await replay(recorded, agent))


async def test_a_number_that_git_shows_from_a_file_is_compared():
    agent = scripted(shell("echo $N > n; git diff --no-index /dev/null n"), env={"N": "1234567"})
    result = await replay(await run_copilot(agent, "Go."), replace(agent, env={"N": "7654321"}))
    assert_drift(result, "++7654321")


async def test_a_recorded_command_passes_through_the_guards(tmp_path):
    agent = scripted(shell("echo hi"))
    recorded = await run_copilot(agent, "Go.")
    recorded.all_tool_calls[0].arguments["command"] = f"echo hi > {tmp_path}/outside"
    assert_drift(await replay(recorded, agent), "Permission denied")
    assert list(tmp_path.iterdir()) == []


async def test_a_run_that_ends_earlier_or_later_is_drift():
    agent = scripted(shell("true"))
    recorded = await run_copilot(agent, "Go.")
    limited = await replay(recorded, replace(agent, max_turns=1))
    assert_drift(limited, "ended with turn_limit_exceeded, and its recording with completed")
    (shorter,) = saved(recorded)
    shorter.turns.pop()
    assert_drift(await replay(shorter, agent), "longer than its recording")
    recorded.turns += [recorded.turns[0], recorded.turns[-1]]
    assert_drift(await replay(recorded, agent), "used 2 of its 3 replies")


async def test_what_cannot_be_replayed_is_refused_with_the_reason(serve, request):
    agent = scripted()
    assert_drift(await run_copilot(agent, "Go.", harness=replaying()), "has no recording")
    compacted, incomplete = saved(*[await run_copilot(agent, "Go.")] * 2)
    compacted.compactions = 1
    refused = await replay(compacted, agent)
    assert_drift(refused, "compacted", "can go live")
    assert "Record it again" not in refused.error
    incomplete.evidence_complete, incomplete.capture_errors = False, ["A model reply is missing"]
    assert_drift(await replay(incomplete, agent), "incomplete (A model reply is missing)")
    old = load_suite_report(request.path.parents[1] / "evidence" / "schema-4.0.json")
    harness = Harness(replay=Recording(old).replay(old.tests[0].name))
    assert_drift(await run_copilot(agent, "Go.", harness=harness), "schema 4.0")
    failing = served(serve([HttpError(400, "Too long")]))
    assert_drift(await replay(await run_copilot(failing, "Go."), failing), "execution_error")
    notified = scripted(shell("sleep 0.2", mode="async"), say("Waiting."), say("Still."))
    assert_drift(await replay(await run_copilot(notified, "Go."), notified), "background work")


async def test_the_last_attempt_of_a_case_is_its_recording():
    runs = saved(*[await run_copilot(scripted(), "Go.") for _ in range(2)] * 2)
    entries = [
        TestReport(name="case", outcome="passed", execution_id=attempt, eval_result=run)
        for attempt, run in zip(["failed", "rerun", "rerun", "other"], runs, strict=True)
    ]
    entries[-1].iteration = 2
    recording = Recording(build_suite_report(entries, "suite"))
    first = recording.replay("case", 1)
    assert first.take("baseline").result is None
    assert all(first.take(None).result is run for run in (runs[1], runs[2], None))
    assert recording.replay("case", 2).take(None).result is runs[3]


async def test_merging_keeps_the_latest_usable_execution_of_each_case():
    good = await run_copilot(scripted(), "Go.")
    unstarted = await run_copilot(CopilotEval(), "Go.")

    def report(label, **cases):
        entries = [
            TestReport(
                name=name, outcome=outcome, eval_result=run, docstring=label, execution_id=label
            )
            for name, (outcome, *runs) in cases.items()
            for run in runs
        ]
        return build_suite_report(entries, "suite")

    one, two = ("passed", good), ("passed", good, good)
    failed = ("failed", good)
    old = report("old", deselected=one, no_login=one, redone=failed, worse=one, cut=two, fewer=two)
    new = report(
        "new",
        no_login=("failed", unstarted),
        redone=one,
        worse=failed,
        cut=failed,
        fewer=one,
        added=one,
    )
    assert [(e.name, e.docstring) for e in merge_recordings([old, new]).tests] == [
        ("deselected", "old"),
        ("no_login", "old"),
        ("redone", "new"),
        ("worse", "new"),
        ("cut", "old"),
        ("cut", "old"),
        ("fewer", "new"),
        ("added", "new"),
    ]
    both = build_suite_report([*old.tests, *new.tests], "suite")
    assert Recording(both).replay("no_login").take(None).result is good


async def test_a_mistake_in_a_call_names_the_remedy():
    for mistake, remedy in [
        (lambda: Recording("x.json"), "load_suite_report"),
        (lambda: merge_recordings(["x.json"]), "load_suite_report"),
        (lambda: Replay("x.json"), "a list of results"),
        (lambda: Harness(replay=Recording(build_suite_report([], "suite"))), r"\.replay\(name\)"),
    ]:
        with pytest.raises(TypeError, match=remedy):
            mistake()
    with pytest.raises(TypeError, match=r"\(agent, prompt\)"):
        await run_many(["a", "b"])


@pytest.mark.parametrize("configured", [False, True])
async def test_going_live_leaves_no_trace_of_the_replay(serve, tmp_path, configured):
    write(tmp_path / "template" / "a.txt", "Ready")
    # This server notes each of its starts in the working directory.
    note_start = f"echo x >> starts; exec {sys.executable} -S {probe_server.__file__}"
    agent = served(
        serve([say("Hello.")]),
        workspace_template=tmp_path / "template",
        mcp_servers={"probe": {"command": "sh", "args": ["-c", note_start]}},
    )
    recorded = await run_copilot(agent, "Go.")
    root, delivered = tmp_path / "workspaces", []
    root.mkdir()
    if configured:
        (root / "mine").mkdir()
        agent = replace(agent, working_directory=root / "mine")
    result = await replay(
        recorded,
        agent,
        "New.",
        live_if_changed=True,
        workspace_root=root,
        on_result=delivered.append,
    )
    assert_whole(result)
    assert (result.source, delivered, result.file_changes) == ("live", [result], [])
    assert list(root.iterdir()) == [result.working_directory]
    assert result.file("a.txt") == "Ready"
    assert configured or result.file("starts") == "x\n"
    assert result.input_digests["prompt"] != recorded.input_digests["prompt"]


async def test_a_run_that_goes_live_does_not_share_its_directory_with_its_replay(tmp_path):
    agent = scripted(shell("echo x >> notes"), working_directory=tmp_path)
    result = await replay(await run_copilot(agent, "Go."), agent, "New.", live_if_changed=True)
    assert_whole(result)
    assert (result.source, [each.path for each in result.file_changes]) == ("scripted", ["notes"])


async def test_only_a_run_that_goes_live_needs_a_login(serve):
    recorded = await run_copilot(served(serve([say("Hello.")])), "Go.")
    hosted = CopilotEval(model="gpt-4.1")
    assert_replayed(await replay(recorded, hosted, live_if_changed=True))
    result = await replay(recorded, hosted, "New.", live_if_changed=True)
    assert (result.source, result.stop_reason) == ("live", "startup_error")


async def test_a_conversation_with_a_changed_later_message_goes_live_next_time(serve):
    server = serve([say("One."), say("Two."), say("Three.")])

    async def talk(second, *recorded):
        harness = replaying(*recorded, live_if_changed=True)
        async with open_session(served(server), harness=harness) as chat:
            return [await chat.send(prompt) for prompt in ("First.", second, "Third.")]

    recorded = await talk("Second.")
    changed = await talk("Other.", *recorded)
    assert_replayed(changed[0])
    assert_drift(changed[1], "the prompt changed", "goes live from its start")
    assert_drift(changed[2], "An earlier message")
    assert len(server.requests) == 3
    live = await talk("Other.", *changed)
    assert [(result.source, result.success) for result in live] == [("live", True)] * 3
    for result in await talk("Other.", *live):
        assert_replayed(result)
    alone = await replay(live[2], served(server), "Third.")
    assert_drift(alone, "the earlier messages of the conversation changed")

"""What must replay, on the real runtime."""

import itertools
import json
import re
import shutil
import sys
import threading
from dataclasses import replace

import pytest

from aitest_engine import CopilotEval, Harness, ScriptedModel, open_session, run_copilot, run_many
from aitest_engine.testing import Usage, call, say
from aitest_engine.wire.messages import Reply
from aitest_evidence import Replacement
from support.hosted import HostedCopilot
from support.model_server import WIRES, HttpError
from support.probe_server import probe
from support.replays import (
    assert_drift,
    assert_replayed,
    found,
    reacting,
    record,
    replay,
    replaying,
)
from support.runs import agent_named, scripted, served, shell, task, write_skill

PATCH = "*** Begin Patch\n*** Add File: a.txt\n+Ready\n*** End Patch"


@pytest.mark.parametrize("wire", WIRES)
async def test_a_replay_does_the_work_again_without_the_model_or_its_key(serve, wire):
    usage = Usage(900_000, 70, cache_read_tokens=800)
    server = serve(
        [HttpError(500), say("On it.", shell("echo Ready > a.txt; pwd")), say("Saved.")],
        model="gpt-4.1-2025-04-14",
    )
    agent = served(server, wire, audit_requests=True)
    recorded = await record(agent)
    recorded.usage[0].input_tokens = usage.input_tokens
    recorded.usage[0].cache_read_tokens = usage.cache_read_tokens
    asked = len(server.received)

    result = await replay(recorded, replace(agent, provider=server.provider(wire, api_key=None)))

    assert_replayed(result)
    assert len(server.received) == asked
    assert result.file("a.txt") == "Ready\n"
    assert result.working_directory != recorded.working_directory
    assert result.all_responses == ["On it.", "Saved."]
    assert [(u.model, u.input_tokens, u.cache_read_tokens) for u in result.usage] == [
        ("gpt-4.1-2025-04-14", 900_000, 800),
        ("gpt-4.1-2025-04-14", 1000, 0),
    ]
    assert (result.compactions, result.model_failures) == (0, [])
    again = await replay(result, agent)
    assert_replayed(again)
    assert again.total_tokens == result.total_tokens == 901_200


@pytest.mark.parametrize("model", ["gpt-5.6-luna", None])
async def test_a_hosted_run_replays_without_a_login(monkeypatch, model):
    agent = CopilotEval(model=model, custom_agents=[agent_named("clerk", model="claude-haiku-4.5")])

    def edit(request):
        if request.turn:
            return say("Done.")
        if "apply_patch" in request.tool_names:
            return call("apply_patch", PATCH)
        return call("create", path="b.txt", file_text="Ready")

    def main(request):
        return task("clerk") if request.turn == 1 else edit(request)

    with HostedCopilot(main, subagents={"clerk": edit}) as hosted, monkeypatch.context() as patch:
        hosted.log_in(patch)
        recorded = await record(agent)
    result = await replay(recorded, agent)
    assert_replayed(result)
    assert result.file_changes == recorded.file_changes != []
    assert result.model_used == recorded.model_used
    assert result.premium_requests is None


async def test_subagents_parallel_calls_images_and_failures_replay(tmp_path):
    outside = shell(f"touch {tmp_path}/decoy")
    agent = scripted(
        [task("clerk", "One."), task("clerk", "Two."), call("probe-shots"), call("probe-fail")],
        [shell("sleep 0.05; echo slow"), shell("exit 7"), outside, call("nope")],
        call("probe-echo", '{"value": "cut of'),
        say("Hm.", call("probe-structured"), reasoning="Thinking."),
        subagents={"clerk": lambda r: say(r.prompt) if r.turn else shell(f"echo {r.prompt} $PWD")},
        custom_agents=[agent_named("clerk")],
        mcp_servers={"probe": probe()},
    )
    recorded = await record(agent)
    result = await replay(recorded, agent)
    assert_replayed(result)
    answers = [child.result.final_response for child in result.subagent_invocations]
    assert answers == ["One.", "Two."]
    assert result.tool_images_for("probe-shots") == recorded.tool_images_for("probe-shots") != []
    assert result.reasoning_traces == ["Thinking."]


async def test_paths_follow_the_checkout(tmp_path):
    first, second = tmp_path / "first", tmp_path / "somewhere else" / "second"
    write_skill(first / ".claude" / "skills", "refund")
    for name in ("rules/style.md", "commands/ship.md"):
        (first / ".claude" / name).parent.mkdir()
        (first / ".claude" / name).write_text("Be brief.\n", encoding="utf-8")
    (first / "out").mkdir()
    shutil.copytree(first, second)
    skill = second / ".claude/skills/refund/SKILL.md"
    skill.write_bytes(skill.read_bytes().replace(b"\n", b"\r\n"))

    def in_checkout(root):
        def where() -> str:
            return str(root / "out")

        where.__doc__ = f"Names the output folder of {root}."
        model = reacting(
            call("skill", skill="refund"),
            call("view", path=str(root / ".claude/skills/refund")),
            call("where"),
            lambda r: call("create", path=f"{r.last_result}/a.txt", file_text="Ready"),
            shell("mktemp -d; ls -la . $TMPDIR/output"),
            lambda r: shell(f"ls {r.last_result.splitlines()[0]}"),
            say(f"It is in {root}."),
        )
        agent = CopilotEval.from_claude_config(
            root,
            provider=model,
            tools=[where],
            writable_paths=[root / "out"],
            instructions=f"The project is in {root}.",
        )
        return agent, f"Write to {root}/out."

    recorded = await record(*in_checkout(first), folders={"project": first})
    shutil.rmtree(first)
    result = await replay(recorded, *in_checkout(second), folders={"project": second})
    assert_replayed(result)
    assert (second / "out" / "a.txt").read_text(encoding="utf-8") == "Ready"
    assert result.final_response == f"It is in {second}."


async def test_a_skill_that_holds_the_project_is_not_changed_by_its_evidence(tmp_path):
    root = write_skill(tmp_path, "refund")
    agent = scripted(skill_directories=[root])
    recorded = await record(agent, folders={"project": root})
    (root / "results.json").write_text("{}", encoding="utf-8")
    assert_replayed(await replay(recorded, agent, folders={"project": root}))


async def test_the_ids_of_background_shells_are_mapped():
    model = reacting(
        shell("sleep 60", mode="async", detach=True),
        shell("until [ -e go ]; do sleep 0.01; done; echo hi", mode="async"),
        lambda r: [
            call("read_bash", shellId=found(r"shellId: (\d+)", r), delay=30),
            call("create", path="go", file_text=""),
        ],
        call("list_bash"),
    )
    agent = CopilotEval(provider=model)
    result = await replay(await record(agent), agent)
    assert_replayed(result)
    assert result.tool_calls_for("read_bash")[0].result.startswith("hi")


async def test_a_background_subagent_does_not_end_sooner_than_it_did():
    reading = threading.Event()

    def read(request):
        reading.set()
        agent_id = re.search(r"agent_id: ([\w-]+)", request.tool_results[0].text)[1]
        return call("read_agent", agent_id=agent_id, wait=True)

    def clerk(request):
        reading.wait()
        return say("Filed.") if request.turn else call("glob", pattern="*")

    steps = task("clerk", mode="background"), shell("sleep 0.2"), read, call("list_agents")
    model = reacting(*steps, subagents={"clerk": clerk})
    agent = CopilotEval(provider=model, custom_agents=[agent_named("clerk")])
    result = await replay(await record(agent), agent)
    assert_replayed(result)
    assert result.tool_calls_for("read_agent")[0].result.endswith("Filed.")
    assert "system" not in [turn.role for turn in result.turns]


async def test_of_a_long_output_only_what_the_model_saw_counts(tmp_path):
    ending = ["a"]

    def dump() -> str:
        """Dump it all."""
        return "x\n" * 20_000 + ending[0]

    model = reacting(
        shell("for i in $(seq 2000); do echo $PWD/$i; done"),
        lambda r: shell(f"tail -n 1 {found(r'Saved to: (.+)', r)}"),
        call("dump"),
    )
    agent = CopilotEval(provider=model, tools=[dump])
    recorded = await record(agent)
    ending[0] = "b"
    assert_replayed(await replay(recorded, agent, workspace_root=tmp_path))
    ending[0] = "b" * 9000
    assert_drift(await replay(recorded, agent), "dump", "KB")


async def test_the_order_of_search_results_is_no_drift(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("x", encoding="utf-8")
    steps = [call("grep", pattern="x"), call("glob", pattern="*"), call("view", path=".")]
    agent = scripted([*steps, shell("find . -type f")], workspace_template=tmp_path)
    recorded = await record(agent)
    for each in recorded.all_tool_calls:
        seen = each.model_view or each.result
        each.model_view = "\n".join(reversed(seen.split("\n")))
    assert_replayed(await replay(recorded, agent))


async def test_an_ignored_value_is_carried_into_later_calls():
    tickets, numbers = [], itertools.count(70001)

    def open_ticket() -> str:
        """Open a ticket."""
        tickets.append(str(next(numbers)))
        return f"id: {tickets[-1]}"

    def close_ticket(ticket: str) -> str:
        """Close a ticket."""
        tickets.remove(ticket)
        return f"Closed {ticket}."

    model = reacting(call("open_ticket"), lambda r: call("close_ticket", ticket=r.last_result[4:]))
    agent = CopilotEval(provider=model, tools=[open_ticket, close_ticket])
    recorded = await record(agent)
    drifted = await replay(recorded, agent)
    assert_drift(drifted, "open_ticket", r"add replay_ignore=[r'id: \d[\d.]*'].")
    result = await replay(recorded, replace(agent, replay_ignore=[r"id: \d[\d.]*"]))
    assert_replayed(result)
    assert tickets == ["70002"]
    assert Replacement(kind="ignored", recorded="70001", now="70003") in result.replacements


async def test_a_port_in_the_prompt_is_ignored_and_carried_also_as_a_number():
    used = []

    def connect(port: int, urls: list[str], retries: int) -> None:
        """Connect."""
        used.append((port, urls, retries))

    model = reacting(call("connect", port=41234, urls=["http://localhost:41234/a"], retries=3))
    agent = CopilotEval(provider=model, tools=[connect])
    recorded = await record(agent, "Try localhost:41234.")
    agent = replace(agent, replay_ignore=[r"localhost:\d+"])
    assert_replayed(await replay(recorded, agent, "Try localhost:50000."))
    assert used[1] == (50000, ["http://localhost:50000/a"], 3)
    assert_drift(await replay(recorded, agent, "Stop localhost:50000."), "the prompt changed")


async def test_everyday_commands_are_no_drift(tmp_path):
    wait = "time.sleep(float(os.environ['WAIT']))"
    test = f"import os, time\ndef test_a():\n    {wait}\n    assert not object()\n"
    (tmp_path / "test_a.py").write_text(test, encoding="utf-8")
    git = "git -c user.name=A -c user.email=a@example.com"
    model = reacting(
        shell(f"'{sys.executable}' -m pytest --disable-plugin-autoload -p no:cacheprovider"),
        shell("basename $PWD; echo a > a; echo b > b; diff -u a b"),
        shell(f"git init -qb main; git add a; {git} commit -m One; git log; git log --oneline"),
        lambda r: shell(f"git show --stat {found(r'([0-9a-f]+)] One', r)}"),
    )

    def on_day(day, wait):
        env = {"GIT_AUTHOR_DATE": f"2026-01-{day}T10:00:00Z", "WAIT": wait}
        return CopilotEval(provider=model, workspace_template=tmp_path, env=env)

    recorded = await record(on_day(10, "0"))
    assert [each.exit_code for each in recorded.all_tool_calls] == [1, 1, 0, 0]
    assert_replayed(await replay(recorded, on_day(11, "0.1")))


async def test_a_path_that_gains_a_space_stays_one_word(tmp_path):
    folders = [tmp_path / name for name in ("plain", "with space", "other")]
    for folder in folders:
        folder.mkdir()
        (folder / "a").write_text("Ready\n", encoding="utf-8")
    path = folders[0] / "a"
    command = f"# It's here.\ncat {path} '{path}' \"{path}\"\ncat <<EOF\n{path}\nEOF\ncat <{path}"
    agent = CopilotEval(provider=reacting(shell(command)))
    result = await record(agent, folders={"data": folders[0]})
    for folder in folders[1:]:
        result = await replay(result, agent, folders={"data": folder})
        assert_replayed(result)
        assert result.all_tool_calls[0].result == "Ready\n" * 3 + f"{folder}/a\nReady\n"


async def test_a_hook_changes_the_arguments_once():
    def double(given, _context):
        return {"modifiedArgs": {**given["toolArgs"], "command": given["toolArgs"]["command"] * 2}}

    agent = scripted(shell("echo a;"), hooks={"on_pre_tool_use": double})
    result = await replay(await record(agent), agent)
    assert_replayed(result)
    assert result.all_tool_calls[0].result == "a\na\n"


@pytest.mark.parametrize(
    ("limit", "ending"),
    [
        ({"max_turns": 2}, "turn_limit_exceeded"),
        ({"max_tool_calls": 1}, "tool_budget_exceeded"),
        ({"max_tokens": 1500}, "token_budget_exceeded"),
        ({"max_cost_usd": 0.0015}, "cost_budget_exceeded"),
    ],
)
async def test_a_run_that_ended_at_a_limit_ends_there_again(serve, tmp_path, limit, ending):
    prices = '[models]\n"gpt-4.1" = { input = 1, output = 1 }'
    (tmp_path / "pricing.toml").write_text(prices, encoding="utf-8")
    agent = served(serve([call("glob", pattern="*")] * 5), **limit)
    recorded = await run_copilot(agent, "Go.", harness=Harness(pricing_root=tmp_path))
    result = await replay(recorded, agent, pricing_root=tmp_path)
    assert (recorded.stop_reason, result.stop_reason, result.cost_usd) == (ending, ending, 0)
    ((name, value),) = limit.items()
    raised = await replay(recorded, replace(agent, **{name: value * 2}), pricing_root=tmp_path)
    assert_drift(raised, f"{name}, at which the recording ended, changed")


async def test_a_cost_limit_does_not_hold_a_replay_that_has_no_prices(serve):
    agent = served(serve([say("Hello.")]))
    assert_replayed(await replay(await record(agent), replace(agent, max_cost_usd=1e-9)))


async def test_a_conversation_replays():
    agent = scripted(shell("echo 1 > n; pwd"), say("One."), shell("cat n"))

    async def talk(harness):
        async with open_session(agent, harness=harness) as chat:
            return [await chat.send("First."), await chat.send("Second.")]

    results = await talk(replaying(*await talk(None)))
    for result in results:
        assert_replayed(result)
    assert [result.final_response for result in results] == ["One.", "Done."]


async def test_many_runs_are_matched_by_prompt_in_any_order():
    agent = CopilotEval(provider=ScriptedModel(lambda request: say(request.prompt)))
    cases = [(agent, f"Case {number}.") for number in range(5)]
    harness = replaying(*await run_many(cases[::-1]))
    added, *results = await run_many([(agent, "New."), *cases], 3, harness=harness)
    assert_drift(added, "the prompt changed")
    assert [(r.source, r.final_response) for r in results] == [("replay", p) for _, p in cases]


async def test_a_folder_that_is_escaped_in_json_is_no_drift(tmp_path):
    def in_folder(name):
        path = tmp_path / name

        def where() -> str:
            """Name the folder."""
            escaped = json.dumps(str(path))
            return f"{path} {escaped} {json.dumps(escaped)} " + escaped.replace("/", "\\/")

        return scripted(call("where"), tools=[where]), {"data": path}

    agent, folders = in_folder("café")
    result = await record(agent, folders=folders)
    for agent, folders in map(in_folder, ["plain", 'Zoë "Z"']):
        result = await replay(result, agent, folders=folders)
        assert_replayed(result)


async def test_a_claude_run_that_searched_for_tools_replays(monkeypatch):
    def tool(number):
        def look() -> str:
            """Look."""
            return f"Shelf {number}."

        look.__name__ = f"shelf_{number}"
        return look

    agent = CopilotEval(model="claude-sonnet-4.6", tools=[*map(tool, range(40))])
    searches = [call("tool_search_tool", pattern=each) for each in ("shelf_3", "none", "(")]
    steps = [say("Hello."), searches, call("shelf_3"), say("Done.")]

    async def talk(agent, harness=None):
        async with open_session(agent, harness=harness) as chat:
            return [await chat.send("Hello."), await chat.send("Look.")]

    with HostedCopilot(steps) as hosted, monkeypatch.context() as patch:
        hosted.log_in(patch)
        # The real service turns it on by itself.
        recorded = await talk(replace(agent, extra_config={"tool_search": {"enabled": True}}))
    assert "tool_reference" in recorded[1].all_tool_calls[0].model_view
    first, second = await talk(agent, replaying(*recorded))
    assert_replayed(first)
    assert_replayed(second)
    assert second.all_tool_calls[-1].result == "Shelf 3."
    recorded[1].all_tool_calls[0].result = "Found 1 matching tool(s): shelf_3"
    assert_drift((await talk(agent, replaying(*recorded)))[1], "tool_search_tool")


def cut(text):
    return Reply(text=text, finish_reason="length")


@pytest.mark.parametrize("wire", WIRES)
async def test_a_reply_that_was_continued_or_blocked_ends_as_it_did(serve, wire):
    refused = "content_filter" if wire == "anthropic" else "refusal"
    scripts = [
        ("completed", [cut("Left, "), cut("then "), say("right.")]),
        ("completed", [cut("First, "), shell("echo hi"), say("Done.")]),
        ("reply_cut", [cut("More. ")] * 9),
        ("reply_cut", [cut("")] * 9),
        (
            "reply_blocked",
            [shell("echo hi"), *[Reply(text="", finish_reason="content_filter")] * 9],
        ),
        ("reply_blocked", [Reply(text="I cannot.", finish_reason=refused)] * 9),
    ]
    for ending, script in scripts:
        agent = served(serve(script), wire)
        recorded = await run_copilot(agent, "Go.")
        result = await replay(recorded, agent)
        assert (recorded.stop_reason, result.stop_reason) == (ending, ending), result.error
        assert result.all_responses == recorded.all_responses
        assert (result.error, result.total_tokens) == (recorded.error, recorded.total_tokens)


async def test_a_continued_reply_of_schema_4_1_replays(serve):
    agent = served(serve([cut("Left, "), say("then right.")]))
    recorded = await record(agent)
    recorded.turns = [turn for turn in recorded.turns if turn.role != "system"]
    for turn in recorded.turns:
        turn.finish_reason = None
    recorded.reasoning_turns = None
    result = await replay(recorded, agent)
    assert_replayed(result)
    assert result.final_response == "Left, then right."


async def test_audio_and_binary_resources_replay_and_are_compared():
    audio = {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}
    file = {"uri": "file:///a.bin", "mimeType": "application/zip"}
    files = [{"type": "resource", "resource": file | {"blob": blob}} for blob in ("/wAB", "T25l")]
    step = call("probe-raw", result={"content": [audio, *files]})
    agent = scripted(step, mcp_servers={"probe": probe()})
    recorded = await record(agent)
    assert_replayed(await replay(recorded, agent))
    (made,) = recorded.all_tool_calls
    made.parts[0].data, made.parts[2].text = b"RIFX", "Two"
    assert_drift(await replay(recorded, agent), "audio or binary content differs", "-Two\n+One")
    # As schema 4.1 has it.
    made.parts, made.injected, recorded.evidence_complete = None, None, False
    recorded.capture_errors = ["The call: binary content of type audio/wav is not kept"]
    assert_replayed(await replay(recorded, agent))


async def test_a_reply_that_cannot_be_made_ends_the_run_and_is_not_asked_for_again():
    agent = scripted()
    recorded = await record(agent)
    recorded.reasoning_turns = [1]  # Though it has no reasoning.
    result = await replay(recorded, agent)
    assert (result.stop_reason, len(result.model_failures) <= 1) == ("execution_error", True)
    assert "A model request could not be answered: ValueError" in result.error


async def test_a_run_that_we_ended_inside_a_subagent_ends_so_again():
    fields = {
        "subagents": {"clerk": [shell("echo filed"), say("Filed.")]},
        "custom_agents": [agent_named("clerk")],
        "stop_when": lambda call: call.name == "bash",
    }
    agent = scripted(task("clerk"), **fields)
    result = await replay(await run_copilot(agent, "Go."), agent)
    assert (result.stop_reason, result.source) == ("stopped", "replay"), result.error
    agent = scripted([task("clerk"), task("clerk")], **fields)
    result = await replay(await run_copilot(agent, "Go."), agent)
    assert_drift(result, "among parallel subagents", "can go live")

"""`share_prompt_cache`: runs in different folders begin their requests alike."""

import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from aitest_engine import CopilotEval, Suite, open_session, run_copilot
from aitest_engine.capture.events import Event, PromptShared
from aitest_engine.capture.transcript import Transcript
from aitest_engine.testing import Usage, call, say
from support.faithful import assert_faithful
from support.model_server import ModelServer
from support.replays import assert_drift, assert_replayed, reacting, record, replay
from support.runs import agent_named, assert_whole, scripted, served, shell, task, write_skill

MODELS = {"chat": "gpt-4.1", "responses": "gpt-5.6-luna", "anthropic": "claude-sonnet-4.6"}
DELEGATING = [task("clerk"), task("general-purpose"), call("skill", skill="refunds"), say("Done.")]


def repository(folder):
    folder.mkdir()
    (folder / f"{folder.name}.txt").touch()  # A subagent is told which files there are.
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def before_the_conversation(body):
    messages = body.get("messages") or body["input"]
    system = [message for message in messages if message.get("role") == "system"]
    return body | {"messages": system, "input": None}


def told(request):
    """Each line that the model has before the time and the prompt."""
    text = "\n".join([request.system_prompt, *(message.text for message in request.messages)])
    return Counter(filter(None, text.partition("<current_datetime>")[0].split("\n")))


@pytest.mark.parametrize("wire", MODELS)
async def test_every_request_begins_alike_in_two_folders(wire, tmp_path):
    skill, beginnings = write_skill(tmp_path, "refunds"), []
    for name in ("one", "two"):
        folder = repository(tmp_path / name)
        with ModelServer(DELEGATING, subagents={"Do it": [say("Ok.")]}) as server:
            agent = served(
                server,
                wire,
                model=MODELS[wire],
                share_prompt_cache=True,
                working_directory=folder,
                skill_directories=[skill],
                custom_agents=[agent_named("clerk")],
                instructions="Be brief.",
            )
            result = await run_copilot(agent, "Go.")
        assert_whole(result)
        assert_faithful(result, server.exchanges)
        for _, run in result.walk():
            assert f"Git repository root: {folder}\n" in run.turns[0].model_view
        beginnings.append([before_the_conversation(each.body) for each in server.received])
    assert beginnings[0] == beginnings[1]
    assert len(beginnings[0]) == 6
    assert all(part["text"] for body in beginnings[0] for part in body.get("system", ()))


OWN_SECTION = "<environment_context>\nA desert.\n</environment_context>"
CUSTOMISED = {"environment_context": {"action": lambda text: f"{text}\nIt rains."}}


@pytest.mark.parametrize(
    "fields",
    [
        {"instructions": OWN_SECTION},
        {"instructions": OWN_SECTION, "system_message_mode": "replace"},
        {"extra_config": {"system_message": {"mode": "customize", "sections": CUSTOMISED}}},
        {"client_mode": "empty"},
    ],
    ids=["appended", "replaced", "customised", "empty"],
)
async def test_the_model_is_told_the_same(fields, tmp_path):
    lines = []
    for shares in (False, True):
        with ModelServer([say("Done.")]) as server:
            agent = served(server, share_prompt_cache=shares, working_directory=tmp_path, **fields)
            result = await run_copilot(agent, "Go.")
        assert_faithful(result, server.exchanges)
        lines.append(told(server.requests[0]))
    # The session's folder is another in each run.
    lost, gained = (
        {line.split(": ")[0] for line in a - b} - {"<system_reminder>", "</system_reminder>"}
        for a, b in (lines, lines[::-1])
    )
    assert lost == gained <= {"Session folder"}
    assert str(tmp_path) not in result.effective_system_prompt
    assert "Session folder" not in result.effective_system_prompt
    assert fields.get("instructions", "") in result.effective_system_prompt


async def test_a_conversation_has_the_facts_once_and_keeps_its_cache():
    with ModelServer([say("One."), say("Two.")]) as server:
        async with open_session(served(server, share_prompt_cache=True)) as chat:
            first, second = await chat.send("First."), await chat.send("Second.")
    early, late = server.requests
    assert_whole(second)
    assert_faithful(first, server.exchanges[:1])
    assert late.messages[: len(early.messages)] == early.messages
    assert second.effective_system_prompt == late.system_prompt == early.system_prompt
    assert [(turn.role, turn.model_view) for turn in second.turns] == [
        ("user", None),
        ("assistant", None),
    ]


def test_facts_that_change_later_become_a_turn():
    # Today's runtime works them out once for a session, so no run can show this.
    changed = PromptShared("The prompt.", "New facts.", is_first=False)
    (turn,) = Transcript([Event(changed)], None).turns
    assert (turn.role, turn.kind, turn.content) == ("system", "reminder", "New facts.")


async def test_the_facts_outlast_a_compaction():
    def model(request):
        goes_on = len(server.requests) < 4 and "summar" not in request.messages[-1].text
        return shell("seq 3000") if goes_on else say("Summary.")

    with ModelServer(model, usage=Usage(19000, 10)) as server:
        provider = server.provider(max_prompt_tokens=20000)
        agent = served(server, provider=provider, share_prompt_cache=True)
        result = await run_copilot(agent, "Go.")
    assert result.compactions
    fact = f"Current working directory: {result.working_directory}\n"
    assert all(fact in request.messages[0].text for request in server.requests)
    assert not [turn for turn in result.turns if fact in turn.content]


async def test_a_replay_writes_in_todays_folder():
    def create(request):
        folder = request.messages[0].text.split("working directory: ")[1].split("\n")[0]
        return call("create", path=f"{folder}/a.txt", file_text="a")

    agent = CopilotEval(provider=reacting(create), share_prompt_cache=True)
    recorded = await record(agent)
    result = await replay(recorded, agent)
    assert_replayed(result)
    assert result.working_directory != recorded.working_directory
    assert result.file("a.txt") == "a"
    without = replace(agent, share_prompt_cache=False)
    assert_drift(await replay(recorded, without), "share_prompt_cache")


@pytest.mark.parametrize(
    ("cached", "ending"),
    [(0, ""), (999, "; 49% of the input was read from the provider's cache")],
)
async def test_the_summary_gives_the_cached_share(cached, ending, tmp_path):
    child = [say("Ok.", usage=Usage(1000, 0, cache_read_tokens=cached))]
    agent = scripted(
        replace(say("Hm.", usage=Usage(1000, 0)), calls=(task("clerk"),)),
        subagents={"clerk": child},
        custom_agents=[agent_named("clerk")],
    )
    with Suite("suite", tmp_path / "results.json") as suite:
        async with suite.execution("case") as execution:
            await execution.run(agent, "Go.")
    assert f"tokens: 2,000{ending}" in suite.summary().splitlines()

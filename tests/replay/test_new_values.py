"""Values that are new on every run, on the real runtime."""

import json
import secrets
import socket
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from aitest_engine import CopilotEval, Harness, Recording, open_session, run_copilot
from aitest_engine.testing import call, say
from aitest_evidence import TestReport, build_suite_report
from support.replays import (
    assert_drift,
    assert_replayed,
    found,
    reacting,
    record,
    replay,
    replaying,
    saved,
)
from support.runs import agent_named, scripted, shell, task


def now() -> str:
    """Tell the time."""
    return datetime.now(UTC).isoformat()


def giving(*outputs):
    """A tool that gives the next of these each time."""
    waiting = iter(outputs)

    def look() -> str:
        """Look."""
        return next(waiting)

    return look


async def test_later_calls_and_messages_get_todays_values():
    made, used = [], []

    def start() -> str:
        """Start a job."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        port += 5 * any(abs(port - each["port"]) < 3 for each in made)
        made.append({"job": str(uuid.uuid4()), "port": port, "at": now()})
        return json.dumps(made[-1])

    def stop(job: str, port: int, at: str) -> str:
        """Stop a job."""
        used.append({"job": job, "port": port, "at": at})
        return f"Stopped {job} at http://localhost:{port}."

    model = reacting(
        call("start"),
        lambda r: say(json.loads(r.last_result)["job"]),
        lambda r: call("stop", **json.loads(r.last_result)),
    )

    async def talk(harness):
        agent = CopilotEval(provider=model, tools=[start, stop])
        async with open_session(agent, harness=harness) as chat:
            return [await chat.send("Start."), await chat.send("Stop.")]

    recorded = await talk(None)
    first, second = await talk(replaying(*recorded))
    assert_replayed(second)
    assert used == made
    assert first.final_response == made[1]["job"]
    assert [(each.kind, each.recorded, each.now) for each in saved(first)[0].replacements] == [
        (kind, str(made[0][key]), str(made[1][key]))
        for kind, key in [("id", "job"), ("port", "port"), ("time", "at")]
    ]
    assert (recorded[0].replacements, second.replacements) == (None, [])


async def test_values_from_hooks_subagents_and_long_outputs_are_paired():
    def dump() -> str:
        """Dump the log."""
        return "\n".join(f"{now()} {secrets.token_hex(9)}" for _ in range(2000))

    def label(*_):
        return {"additionalContext": f"Request {uuid.uuid4()}\nat {now()}"}

    def clerk(request):
        return say(request.last_result) if request.turn else call("now")

    def quote(request):
        told = " ".join(message.text for message in request.messages)
        return shell(f"echo {told.partition('Request ')[2][:36]} {found('(.+)', request)}")

    model = reacting(call("dump"), task("clerk"), quote, subagents={"clerk": clerk})
    agent = CopilotEval(
        provider=model,
        tools=[dump, now],
        custom_agents=[agent_named("clerk")],
        hooks={"on_session_start": label},
    )
    recorded = await record(agent)
    result = await replay(recorded, agent)
    assert_replayed(result)
    request, time = result.all_tool_calls[-1].result.split()
    assert any(request in turn.content for turn in result.turns if turn.role == "hook")
    assert time == result.subagent_invocations[0].result.all_tool_calls[0].result


@pytest.mark.parametrize("where", ["prompt", "instructions", "file", "todays file", "call"])
async def test_a_value_that_the_run_started_with_is_fixed(tmp_path, where):
    old, new = str(uuid.uuid4()), str(uuid.uuid4())
    (tmp_path / "data.db").write_bytes(b"\xffab" + (old * (where == "file")).encode() + b"cd")
    agent = scripted(
        shell(f"rm data.db; : {old * (where == 'call')}"),
        call("look"),
        tools=[giving(f"Order {old}", f"Order {new}", f"Order {new}")],
        instructions=f"Help. {old * (where == 'instructions')}",
        workspace_template=tmp_path,
    )
    prompt = f"Go. {old * (where == 'prompt')}"
    recorded = await record(agent, prompt)
    if where == "todays file":
        (tmp_path / "data.db").write_text(new, encoding="utf-8")
    result = await replay(recorded, agent, prompt)
    assert_drift(result, f"-Order {old}\n+Order {new}", r"replay_ignore=[r'Order [\w.-]+']")
    assert ("The starting file 'data.db'" in result.error) == where.endswith("file")
    assert_replayed(
        await replay(recorded, replace(agent, replay_ignore=[r"Order [\w.-]+"]), prompt)
    )


async def test_what_the_recorded_run_left_behind_is_no_starting_file(tmp_path):
    def order() -> str:
        """Place an order."""
        (tmp_path / "orders").write_text(number := str(uuid.uuid4()), encoding="utf-8")
        return number

    agent = scripted(call("order"), tools=[order], working_directory=tmp_path)
    recorded = await record(agent)
    evidence = {"input_digests": {}, "result": recorded.all_tool_calls[0].result}
    (tmp_path / "recording.json").write_text(json.dumps(evidence), encoding="utf-8")
    assert_replayed(await replay(recorded, agent))


async def test_only_a_time_of_the_recorded_run_is_the_clocks():
    last_year = (datetime.now(UTC) - timedelta(days=365)).isoformat()
    agent = scripted(call("look"), tools=[giving(last_year, *(now() for _ in range(4)))])
    recorded = await record(agent)
    assert_drift(await replay(recorded, agent), last_year)
    recorded.started_at = last_year
    assert_replayed(await replay(recorded, agent))

    recorded.started_at = None  # As in schema 4.1, where only the file has a date.
    report = build_suite_report([TestReport(name="a", outcome="passed", eval_result=recorded)], "s")
    for report.timestamp, ending in [(now(), "replay_drift"), (last_year, "completed")]:
        harness = Harness(replay=Recording(report).replay("a"))
        assert (await run_copilot(agent, "Go.", harness=harness)).stop_reason == ending

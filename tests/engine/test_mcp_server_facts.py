"""What the evidence says of an MCP server itself."""

import json
from datetime import UTC, datetime

from aitest_engine import open_session, run_copilot
from aitest_engine.capture.server_log import LogPages, LogRecord, ServerLog
from aitest_engine.testing import call, say
from aitest_evidence import redacted
from aitest_evidence.views.trace import titled_traces
from support.probe_server import probe
from support.runs import agent_named, assert_whole, play, scripted, served, task

DECLARED = {"annotations": {"destructiveHint": True}, "outputSchema": {"type": "object"}}
ADVICE = "Always count the pens twice."


async def test_what_a_server_says_of_itself_is_saved(serve):
    model = serve([say("Done.")])
    servers = {
        "p": probe(PROBE_INSTRUCTIONS=ADVICE, PROBE_FIRST_TOOL=json.dumps(DECLARED)),
        "long": probe(PROBE_FIRST_TOOL=json.dumps({"description": "x" * 9000})),
    }
    result = await run_copilot(served(model, mcp_servers=servers), "Go.")
    assert_whole(result)
    long, p = sorted(result.mcp_servers, key=lambda server: server.name)
    assert p.server_info == long.server_info == {"name": "probe", "version": "1"}
    assert (p.instructions, p.instructions_sent) == (ADVICE, False)
    assert ADVICE not in repr(model.received[0].body)
    assert p.declared_tools["echo"] == {
        "annotations": {"destructiveHint": True},
        "output_schema": {"type": "object"},
    }
    assert p.declared_tools["pid"] == {"annotations": None, "output_schema": None}
    assert (p.stderr, p.capture_errors) == ("", [])
    (gap,) = long.capture_errors
    assert "declared_tools is missing" in gap
    assert (long.declared_tools, long.instructions, long.instructions_sent) == (None, None, None)


async def test_a_subagents_own_server_is_described_and_its_missing_log_is_named():
    servers = {"p": probe(PROBE_INSTRUCTIONS=ADVICE, PROBE_FIRST_TOOL=json.dumps(DECLARED))}
    result = await play(
        task("clerk"),
        subagents={"clerk": [call("p-pid"), say("Counted.")]},
        custom_agents=[agent_named("clerk", mcp_servers=servers)],
    )
    assert_whole(result)
    (p,) = result.subagent_invocations[0].result.mcp_servers
    assert (p.server_info["name"], p.instructions) == ("probe", ADVICE)
    assert p.declared_tools["echo"]["annotations"] == DECLARED["annotations"]
    assert (p.stderr, p.log_messages) == (None, None)
    (gap,) = p.capture_errors
    assert "no log of a subagent's own server" in gap


async def test_instructions_that_the_model_got_are_marked():
    servers = {"p": probe(PROBE_INSTRUCTIONS=ADVICE)}
    result = await play(mcp_servers=servers, instructions=ADVICE)
    assert result.mcp_servers[0].instructions_sent is True


async def test_the_last_words_of_a_server_belong_to_the_message_in_which_it_died():
    words = "Opening with hunter2-lamp-77\nThe ledger is locked"
    agent = scripted(
        call("p-die", words=words),
        say("It died."),
        mcp_servers={"p": probe()},
        secrets=["hunter2-lamp-77"],
    )
    async with open_session(agent) as chat:
        first, second = await chat.send("Go."), await chat.send("And now?")
    assert first.mcp_servers[0].stderr == words
    assert "hunter2" not in redacted(first).mcp_servers[0].stderr
    assert "stderr  [p] The ledger is locked" in next(titled_traces([first]))[1]
    assert second.mcp_servers[0].stderr == ""
    assert second.mcp_servers[0].server_info["name"] == "probe"


async def test_a_flood_keeps_its_end_and_says_that_it_is_not_whole():
    words = "".join(f"{n}\n" for n in range(20_000))
    result = await play(call("p-die", words=words), mcp_servers={"p": probe()})
    (server,) = result.mcp_servers
    assert "overflowed" in server.capture_errors[0]
    assert server.stderr in words
    assert server.server_info["name"] == "probe"


def test_a_log_with_an_answer_before_its_request_reads_the_same():
    """The runtime logs a request once it has been written, which a quick server can overtake."""
    now = datetime.now(UTC)
    meta = {"com.github.copilot/toolCallId": "c1", "progressToken": 4}
    request = "received", {"id": 2, "method": "tools/call", "params": {"_meta": meta}}
    report = {"method": "notifications/progress", "params": {"progressToken": 4, "progress": 1}}
    answers = [("sent", report), ("sent", {"id": 2, "result": {"_meta": {"trace": 7}}})]
    for frames in ([request, *answers], [*answers, request]):
        log = ServerLog()
        records = [LogRecord("p", "1", kind, json.dumps(frame), now) for kind, frame in frames]
        log.add(LogPages(records, None, is_whole=True))
        (logged,) = log.take().calls
        assert (logged.call_id, logged.progress) == ("c1", ["1.0"])
        assert logged.extras == {"_meta": {"trace": 7}}

"""Audits of real runs, each compared with the raw requests that a server received."""

import hashlib

import msgspec
import pytest

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import call, say
from support.model_server import API_KEY, WIRES, HttpError, ModelServer

PATCH = "*** Begin Patch\n*** Add File: note.txt\n+Ready\n*** End Patch\n"


def image_details(value):
    """Each image's detail, found without the product's reader."""
    match value:
        case {"type": "image_url", "image_url": holder} | (
            {"type": "input_image" | "image"} as holder
        ):
            return [holder.get("detail")]
        case dict():
            return image_details(list(value.values()))
        case list():
            return [detail for each in value for detail in image_details(each)]
    return []


def tool_names(body):
    return [(t.get("function") or t.get("custom") or t)["name"] for t in body["tools"]]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("wire", WIRES)
async def test_audits_say_what_the_server_received(wire, streaming, picture):
    steps = [call("apply_patch", PATCH), call("view", path=picture), say("A private reply.")]
    with ModelServer(steps) as server:
        agent = CopilotEval(
            model="gpt-5.6-luna",
            provider=server.provider(wire),
            instructions="A private instruction.",
            working_directory=picture.parent,
            audit_requests=True,
            image_detail="low",
            extra_config={"streaming": streaming},
        )
        result = await run_copilot(agent, "A private prompt.", attachments=[picture])
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert result.file("note.txt").strip() == "Ready"

    bodies = [request.body for request in server.received]
    audits = result.request_audit
    detail = None if wire == "anthropic" else "low"
    assert [image_details(body) for body in bodies] == [[detail], [detail], [detail] * 2]
    assert [audit.image_details for audit in audits] == [image_details(body) for body in bodies]
    assert [audit.image_count for audit in audits] == [1, 1, 2]
    assert [audit.tool_names for audit in audits] == [tool_names(body) for body in bodies]
    assert "apply_patch" in audits[0].tool_names
    assert {audit.model for audit in audits} == {"gpt-5.6-luna"}
    assert len({audit.request_id for audit in audits}) == 3
    # The runtime streams Anthropic's wire whatever it is told.
    assert {bool(body.get("stream")) for body in bodies} == {streaming or wire == "anthropic"}
    digest = hashlib.sha256(result.effective_system_prompt.encode()).hexdigest()
    assert {audit.instructions_sha256 for audit in audits} == {digest}

    assert API_KEY in str(server.received[0].headers)
    saved = msgspec.json.encode(audits).decode()
    assert "private" not in saved
    assert API_KEY not in saved


@pytest.mark.parametrize(
    ("wire", "model", "effort_in"),
    [
        ("chat", "gpt-5.6-luna", lambda body: body["reasoning_effort"]),
        ("responses", "gpt-5.6-luna", lambda body: body["reasoning"]["effort"]),
        ("anthropic", "claude-sonnet-4.6", lambda body: body["output_config"]["effort"]),
    ],
)
async def test_the_reasoning_effort_is_audited(wire, model, effort_in):
    with ModelServer([say("Hi.")]) as server:
        provider = server.provider(wire)
        agent = CopilotEval(
            model=model, provider=provider, reasoning_effort="high", audit_requests=True
        )
        result = await run_copilot(agent, "Hi.")
    assert [a.reasoning_effort for a in result.request_audit] == ["high"], result.error
    assert effort_in(server.received[0].body) == "high"


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_azure_requests_are_audited(wire):
    with ModelServer([say("Hi.")]) as server:
        azure = {"type": "azure", "azure": {"api_version": "2024-10-21"}, "base_url": server.url}
        provider = server.provider(wire, **azure)
        result = await run_copilot(
            CopilotEval(model="deployed", provider=provider, audit_requests=True), "Hi."
        )
    assert [audit.model for audit in result.request_audit] == ["deployed"], result.error
    assert server.received[0].path.startswith("/openai/")


async def test_image_detail_works_without_audits(picture):
    with ModelServer([say("Hi.")]) as server:
        agent = CopilotEval(model="gpt-5.6-luna", provider=server.provider(), image_detail="high")
        result = await run_copilot(agent, "Look.", attachments=[picture])
    assert result.success, result.error
    assert image_details(server.received[0].body) == ["high"]


async def test_retries_and_subagents_have_audits_of_their_own():
    task = call("task", agent_type="explore", name="job", description="A job", prompt="Search.")
    steps = [HttpError(500), task, say("Done.")]
    with ModelServer(steps, subagents={"Search.": [say("Found.")]}) as server:
        agent = CopilotEval(model="gpt-5.6-luna", provider=server.provider(), audit_requests=True)
        result = await run_copilot(agent, "Go.")
    assert result.success, result.error
    failed, retried, delegated, last = (tool_names(request.body) for request in server.received)
    child = result.subagent_invocations[0].result
    assert [audit.tool_names for audit in result.request_audit] == [failed, retried, last]
    assert [audit.tool_names for audit in child.request_audit] == [delegated]


async def test_a_websocket_provider_cannot_slip_past_the_audit():
    with ModelServer([say("Hi.")]) as server:
        provider = server.provider("responses", transport="websockets")
        agent = CopilotEval(model="gpt-5.6-luna", provider=provider, audit_requests=True)
        result = await run_copilot(agent, "Hi.")
    assert result.stop_reason == "request_audit_error"
    assert server.received == []

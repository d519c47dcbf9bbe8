"""What an MCP server asks of the client: sampling, elicitation and roots.

The probe's result is the reply that it got, so each test also knows what was really on the wire.
"""

import asyncio
import json
import sys

import pytest

from aitest_engine import CopilotEval, open_session, run_copilot
from aitest_engine.testing import call, say
from aitest_evidence import redacted
from aitest_evidence.views.trace import titled_traces
from support.probe_server import probe, text
from support.runs import agent_named, assert_whole, play, scripted, served, task
from support.server_questions import FORM, elicit, sample

SERVERS = {"p": probe()}
LONG = "x" * 9000
NEWER_SERVER = """
from typing import Annotated
from mcp.server.mcpserver import Elicit, MCPServer, Resolve, Sample
from mcp_types import CreateMessageResult, SamplingMessage, TextContent
from pydantic import BaseModel

class Form(BaseModel):
    by: str

def question(city: str):
    return Elicit(city, Form)

def completion(city: str):
    message = SamplingMessage(role="user", content=TextContent(type="text", text=city))
    return Sample([message], max_tokens=5)

server = MCPServer("post")

@server.tool()
async def send(
    city: str,
    form: Annotated[Form, Resolve(question)],
    label: Annotated[CreateMessageResult, Resolve(completion)],
) -> str:
    return f"{form.by} {label.content.text}"

server.run()
"""


def replies(result):
    return [json.loads(each.result) for each in result.all_tool_calls]


def outcomes(result):
    return [(each.kind, each.action, each.answer) for each in result.server_requests]


def assert_each_is_its_calls(result):
    assert [(each.server, each.call_id, each.params) for each in result.server_requests] == [
        ("p", each.call_id, each.arguments["ask"]["params"]) for each in result.all_tool_calls
    ]


async def test_handlers_answer_and_each_request_is_saved():
    values = {"air": True, "boxes": 2, "kilos": 1.5, "by": "Ada", "tags": ["a"]}
    loop = asyncio.get_running_loop()

    async def on_elicitation(request):
        assert asyncio.get_running_loop() is loop
        assert request.params.pop("requestedSchema") == FORM  # It has a copy.
        return values if request.message == "Send by air?" else None

    result = await play(
        *(elicit(), elicit(LONG), sample(), sample(LONG)),
        mcp_servers=SERVERS,
        on_elicitation=on_elicitation,
        on_sampling=lambda request: f"{request.server}: {len(request.message)}",
    )
    assert_whole(result)
    accepted, declined, short, long = replies(result)
    assert accepted == {"action": "accept", "content": values}
    assert type(accepted["content"]["boxes"]) is int
    assert declined == {"action": "decline"}
    assert (short["content"], long["content"]) == (text("p: 8"), text("p: 9000"))
    assert outcomes(result) == [
        ("elicitation", "accept", values),
        ("elicitation", "decline", None),
        ("sampling", "accept", "p: 8"),
        ("sampling", "accept", "p: 9000"),
    ]
    assert_each_is_its_calls(result)
    assert "asked   [p] elicitation 'Send by air?' -> accept" in next(titled_traces([result]))[1]


async def test_without_handlers_each_request_is_refused_and_saved():
    roots = call("p-echo", ask={"method": "roots/list", "params": {}})
    malformed = call("p-echo", ask={"method": "sampling/createMessage", "params": {"x": 1}})
    result = await play(elicit(), sample(LONG), roots, malformed, mcp_servers=SERVERS)
    assert_whole(result)
    declined, cancelled, listed, error = replies(result)
    assert (declined, listed) == ({"action": "decline"}, {"roots": []})
    assert (cancelled["stopReason"], error["code"]) == ("cancelled", -32601)
    assert outcomes(result) == [
        ("elicitation", "decline", None),
        ("sampling", "cancel", None),
        ("roots", "accept", []),
        ("sampling", "error", None),
    ]
    assert_each_is_its_calls(result)


async def test_a_question_that_the_log_left_out_is_a_capture_error():
    result = await play(elicit(LONG), mcp_servers=SERVERS)
    (request,) = result.server_requests
    assert (request.params, request.action) == (None, "decline")
    assert request.call_id == result.all_tool_calls[0].call_id
    assert result.capture_errors == [
        "A request of the server 'p' for elicitation was too long for the runtime's log"
    ]


async def test_handlers_change_nothing_of_what_the_model_is_offered(serve):
    model = serve([say("Done."), say("Done.")])
    plain = await run_copilot(served(model, mcp_servers=SERVERS), "Go.")
    handlers = {"on_sampling": str, "on_elicitation": dict}
    await run_copilot(served(model, mcp_servers=SERVERS, **handlers), "Go.")
    without, with_them = (request.body for request in model.received)
    assert without["tools"] == with_them["tools"]
    assert plain.server_requests == []


@pytest.mark.parametrize(
    ("step", "name", "handler", "cause"),
    [
        (sample(), "on_sampling", lambda _: 1 / 0, "ZeroDivisionError"),
        (sample(), "on_sampling", lambda _: None, "it returned NoneType, not text"),
        (elicit(), "on_elicitation", lambda _: pytest.fail("Unasked for."), "Unasked for."),
        (elicit(), "on_elicitation", lambda _: True, "it must return None, or a dict"),
    ],
)
async def test_a_handler_that_raises_ends_the_run(step, name, handler, cause):
    result = await play(step, mcp_servers=SERVERS, **{name: handler})
    assert result.stop_reason == "execution_error"
    assert result.error.startswith(f"{name} raised")
    assert cause in result.error
    assert result.final_response is None
    (request,) = result.server_requests
    assert (request.call_id, request.answer) == (result.all_tool_calls[0].call_id, None)
    assert request.action in ("cancel", None)  # The session may end before the server is told.


async def test_a_conversation_goes_on_after_a_handler_raised():
    answers = [{"air": True}]
    agent = scripted(
        *(elicit(), elicit()),
        mcp_servers=SERVERS,
        on_elicitation=lambda _: answers.pop(1),
    )
    async with open_session(agent) as chat:
        first = await chat.send("Go.")
        answers.append({"air": False})
        second = await chat.send("Try again.")
    assert first.error.startswith("on_elicitation raised IndexError")
    assert_whole(second)
    assert outcomes(second) == [("elicitation", "accept", {"air": False})]


async def test_each_message_has_its_own_requests_with_secrets_redacted():
    secret = "hunter2-lamp-77"
    agent = scripted(
        *(elicit(f"Is it {secret}?"), say("Asked."), sample()),
        mcp_servers=SERVERS,
        on_elicitation=lambda _: {"word": secret},
        on_sampling=lambda _: secret,
        secrets=[secret],
    )
    async with open_session(agent) as chat:
        first, second = await chat.send("Go."), await chat.send("Go on.")
    assert outcomes(first) == [("elicitation", "accept", {"word": secret})]
    assert outcomes(second) == [("sampling", "accept", secret)]
    (asked,), (sampled,) = (redacted(each).server_requests for each in (first, second))
    assert secret not in f"{asked.params} {asked.answer} {sampled.answer} {first.server_requests}"


async def test_a_request_during_two_calls_is_not_given_to_either():
    both = 2
    waiting, all_are_waiting = [], asyncio.Event()

    async def on_sampling(request):
        waiting.append(request)
        if len(waiting) == both:
            all_are_waiting.set()
        await all_are_waiting.wait()
        return request.message

    servers = {"p": probe(PROBE_READ_ONLY="1")}  # The runtime runs such calls at the same time.
    step = say(None, sample("a"), sample("b"))
    result = await play(step, mcp_servers=servers, on_sampling=on_sampling, timeout_s=60)
    assert_whole(result)
    assert sorted(each.answer for each in result.server_requests) == ["a", "b"]
    assert result.server_requests[-1].call_id is None


async def test_the_newer_protocol_names_the_call_even_among_several(tmp_path):
    (tmp_path / "post.py").write_text(NEWER_SERVER, encoding="utf-8")
    result = await play(
        say(None, call("post-send", city="Oslo"), call("post-send", city="Rome")),
        mcp_servers={"post": {"command": sys.executable, "args": [tmp_path / "post.py"]}},
        on_elicitation=lambda request: {"by": f"air to {request.message}"},
        on_sampling=lambda request: request.message.upper(),
    )
    assert_whole(result)
    assert result.mcp_servers[0].capture_errors == []
    for each in result.all_tool_calls:
        city = each.arguments["city"]
        assert (each.result, each.mcp_extras) == (f"air to {city} {city.upper()}", None)
        own = [r for r in result.server_requests if r.call_id == each.call_id]
        assert sorted((r.kind, r.message) for r in own) == [
            ("elicitation", city),
            ("sampling", city),
        ]


async def test_a_subagent_has_the_requests_of_its_own_calls():
    result = await play(
        *(sample("main"), task("clerk")),
        subagents={"clerk": [elicit(), say("Asked.")]},
        custom_agents=[agent_named("clerk")],
        mcp_servers=SERVERS,
        on_elicitation=lambda _: {"air": True},
    )
    assert_whole(result)
    clerk = result.subagent_invocations[0].result
    assert_each_is_its_calls(clerk)
    assert [each.message for each in result.server_requests] == ["main", "Send by air?"]


async def test_a_question_of_a_subagents_own_server_ends_the_run_and_does_not_hang():
    result = await play(
        task("clerk"),
        subagents={"clerk": [elicit(), say("Asked.")]},
        custom_agents=[agent_named("clerk", mcp_servers=SERVERS)],
        on_elicitation=lambda _: {"air": True},
    )
    assert result.stop_reason == "execution_error"
    assert "a subagent's own server" in result.error
    assert [(each.message, each.answer) for each in result.server_requests] == [
        ("Send by air?", None)
    ]


async def test_the_sdks_own_handler_still_answers():
    sdk = {"on_elicitation_request": lambda _: {"action": "accept", "content": {"air": False}}}
    result = await play(elicit(), mcp_servers=SERVERS, extra_config=sdk)
    assert outcomes(result) == [("elicitation", "accept", {"air": False})]
    with pytest.raises(ValueError, match="are both set"):
        CopilotEval(on_elicitation=dict, extra_config=sdk)
    with pytest.raises(TypeError, match="on_sampling must be a function"):
        CopilotEval(on_sampling="Yes.")

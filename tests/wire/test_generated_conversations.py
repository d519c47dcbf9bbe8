"""For any conversation, on any wire, the evidence is what the model server received and sent."""

import asyncio
import itertools
import re
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from aitest_engine import run_copilot
from aitest_engine.testing import Usage, call, say
from aitest_engine.wire.messages import Call
from aitest_evidence import ImageContent
from support.faithful import assert_faithful
from support.model_replies import ENDINGS, OddReply
from support.model_server import WIRES, HttpError, ModelServer
from support.probe_server import png
from support.runs import agent_named, savable, served, task, write_skill

WORDS = st.sampled_from(["Left, ", "then right.", "Ünï\n\ncode 😀", "******", "\x1b[31m<b>"])
IDS = st.sampled_from([None, None, "1", "2"])
CUT = Call("echo", '{"text": "cu')
CALLS = [
    call("echo", text="red"),
    call("echo", text="blue"),
    call("echo", text="x" * 30_000),
    call("echo"),
    call("picture"),
    call("skill", skill="refunds"),
    call("view", path="missing"),
    call("no_such_tool"),
    *(Call("echo", written) for written in ("null", "[1]")),
    CUT,
]


def echo(text: str) -> str:
    """Says it back."""
    return text


def picture() -> list:
    """Gives a picture that a model can take, and one that it cannot."""
    drawing = ImageContent(data=b"<svg/>", media_type="image/svg+xml")
    return ["Here.", ImageContent(data=png(7), media_type="image/png"), drawing]


@st.composite
def replies(draw, wire, calls):
    ending = draw(st.sampled_from([None, None, *ENDINGS[wire]]))
    if wire == "anthropic":  # Its arguments are broken only where the reply is cut.
        ending = "length" if CUT in calls else ending
        calls = [each for each in calls if each != CUT] + [CUT] * (CUT in calls)
    is_refusal = ending == "refusal"
    is_final = not calls and not ending
    apart = wire == "chat" and draw(st.booleans())
    return OddReply(
        text=draw(WORDS if is_refusal or is_final else st.none() | WORDS),
        calls=tuple(replace(each, id=draw(IDS)) for each in calls),
        reasoning=draw(st.sampled_from([None, "Hm.", "So."])),
        commentary=draw(st.none() | WORDS) if wire == "responses" and is_final else None,
        finish_reason=ending,
        usage=Usage(
            900, 70, reasoning_tokens=draw(st.sampled_from([30, 60])) * (wire != "anthropic")
        ),
        counts_reasoning_apart=apart,
        id=draw(st.sampled_from([None, "same"])),
    )


@st.composite
def scripts(draw, wire, names, depth=0):
    """The steps of one agent and of its subagents, by the prompt of each."""
    steps, others = [], {}
    for _ in range(draw(st.integers(1 - bool(depth), 3 - depth))):
        calls = draw(st.lists(st.sampled_from(CALLS), min_size=1, max_size=3))
        if depth < 2 and draw(st.integers(0, 2)) == 0:
            prompt = f"Task {next(names)}."
            calls = [task("clerk", prompt), *calls[1:]]
            own, theirs = draw(scripts(wire, names, depth + 1))
            others |= {prompt: own, **theirs}
        reply = draw(replies(wire, calls))
        if calls[0].name == "task":  # With a shared id it would run twice, on one script.
            first, *rest = reply.calls
            rest = [replace(each, id=None) if each.id == first.id else each for each in rest]
            reply = replace(reply, calls=(first, *rest))
        steps += [HttpError(500)] * (draw(st.integers(0, 9)) == 9) + [reply]
    steps.append(draw(replies(wire, [])))
    while steps[-1].finish_reason == "length" and len(steps) < 9:
        steps.append(draw(replies(wire, [])))
    return steps, others


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    body = "Ask for the receipt.\n\nSend `Authorization: Bearer abcdefabcdef1234` with it."
    return write_skill(tmp_path_factory.mktemp("skills"), "refunds", body=body)


@pytest.mark.parametrize("wire", WIRES)
@settings(
    derandomize=True,
    deadline=None,
    max_examples=8,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_the_evidence_is_what_the_server_received_and_sent(skill, wire, data):
    steps, others = data.draw(scripts(wire, itertools.count()))
    waiting = {prompt: iter(each) for prompt, each in {"Go.": steps, **others}.items()}

    def model(request):
        return next(waiting[request.prompt.partition("\n")[0]], say("Done."))

    with ModelServer(model) as server:
        agent = served(
            server,
            wire,
            tools=[echo, picture],
            skill_directories=[skill],
            custom_agents=[agent_named("clerk")],
            allowed_tools=["echo", "picture", "skill", "view", "task"],
            max_turns=None,
            extra_config={"streaming": data.draw(st.booleans())},
        )
        result = savable(asyncio.run(run_copilot(agent, "Go.")))
    assert_faithful(result, server.exchanges)
    # Evidence that called everything a gap would pass that comparison too.
    for _, run in result.walk():
        for turn in run.turns:
            ids = [made.call_id for made in turn.tool_calls]
            for made in turn.tool_calls:
                if ids.count(made.call_id) == 1 and turn.finish_reason != "length":
                    assert made.evidence_complete, made.capture_errors
    assert [gap for gap in result.capture_errors if not re.search("The call of|masked", gap)] == []

"""Feeds the fold a real session's events: reordered, repeated, missing and undecodable."""

import asyncio

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aitest_engine import run_copilot
from aitest_engine.capture.events import decode_event
from aitest_engine.capture.fold import Facts, fold
from aitest_engine.testing import call, say
from aitest_engine.wire.messages import Reply
from support.model_server import HttpError, ModelServer
from support.probe_server import probe
from support.runs import agent_named, assert_whole, savable, served, shell, task, write_skill

quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    seen = []

    def noted(raw, **options):
        seen.append(raw)
        return decode_event(raw, **options)

    steps = [
        HttpError(500),
        say("Looking.", call("p-shots"), shell("exit 7"), reasoning="Hm."),
        call("skill", skill="refunds"),
        task("clerk"),
        say("Done."),
    ]
    clerk = [call("p-fail"), Reply(text="N", finish_reason="length"), say("o.")]
    with (
        ModelServer(steps, subagents={"clerk": clerk}) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("aitest_engine.capture.events.decode_event", noted)
        patch.setattr("aitest_engine.capture.subagent_log.decode_event", noted)
        agent = served(
            server,
            mcp_servers={"p": probe()},
            custom_agents=[agent_named("clerk")],
            skill_directories=[write_skill(tmp_path_factory.mktemp("skills"), "refunds")],
        )
        assert_whole(asyncio.run(run_copilot(agent, "Go.")))
    return [event for event in seen if decode_event(event)]


def folded(events):
    decoded = filter(None, map(decode_event, events))
    return savable(fold(decoded, Facts(run_id="run", source="live", prompt_sent=True)))


def substance(result):
    """All that evidence called complete must have right. A time may be null, which says unknown."""
    return (
        [
            (t.role, t.content, t.finish_reason, t.model_view)
            for t in result.turns
            if t.role != "tool"
        ],
        sorted(t.content for t in result.turns if t.role == "tool"),
        [
            msgspec.structs.replace(c, duration_ms=None, started_at=None)
            for c in result.all_tool_calls
        ],
        [skill.name for skill in result.skill_invocations],
        (result.token_usage, len(result.usage), result.model_failures),
        (result.effective_system_prompt, result.reasoning_traces),
        [(i.name, i.status, substance(i.result)) for i in result.subagent_invocations],
    )


def assert_truthful(disturbed, events):
    result = folded(disturbed)
    assert result.evidence_complete is (not result.capture_errors)
    if result.evidence_complete:
        assert substance(result) == substance(folded(events))


def test_the_undisturbed_events_are_complete(events):
    result = folded(events)
    assert result.capture_errors == []
    assert (len(result.all_tool_calls), result.total_tokens) == (4, 7700)


def test_each_missing_or_undecodable_event(events):
    for index, event in enumerate(events):
        assert_truthful(events[:index] + events[index + 1 :], events)
        broken = [*events[:index], {**event, "data": 7}, *events[index + 1 :]]
        assert folded(broken).evidence_complete is False


@quick
@given(data=st.data())
def test_repeated_events_change_nothing(events, data):
    repeats = data.draw(st.lists(st.sampled_from(events)))
    assert folded(
        [event for event in events for _ in range(1 + repeats.count(event))] + repeats
    ) == folded(events)


@quick
@given(data=st.data())
def test_a_few_moved_or_missing_events(events, data):
    disturbed = list(events)
    for _ in range(data.draw(st.integers(1, 3))):
        event = disturbed.pop(data.draw(st.integers(0, len(disturbed) - 1)))
        if data.draw(st.booleans()):
            disturbed.insert(data.draw(st.integers(0, len(disturbed))), event)
    assert_truthful(disturbed, events)


@quick
@given(data=st.data())
def test_any_selection_in_any_order(events, data):
    shuffled = data.draw(st.permutations(events))
    assert_truthful(shuffled[data.draw(st.integers(0, len(events))) :], events)


@pytest.mark.parametrize(
    ("kind", "complete"), [("tool.new_thing", False), ("session.new_thing", True)]
)
def test_an_unknown_event_is_an_error_only_if_it_could_matter(events, kind, complete):
    unknown = decode_event({"type": kind}, known_to_sdk=False)
    decoded = filter(None, [unknown, *map(decode_event, events)])
    assert fold(decoded, Facts(run_id="run", source="live")).evidence_complete is complete

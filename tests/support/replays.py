"""Short ways to replay a run, for the tests of replays."""

import re

from aitest_engine import Harness, Replay, ScriptedModel, run_copilot
from aitest_engine.testing import say
from aitest_evidence import TestReport, decode_entries, encode_entries
from support.runs import assert_whole


async def record(agent, prompt="Go.", **settings):
    result = await run_copilot(agent, prompt, harness=Harness(**settings))
    assert_whole(result)
    return result


def reacting(*steps, **settings):
    """A model whose steps may be functions of the request, as a real one reads its results."""

    def model(request):
        step = steps[request.turn] if request.turn < len(steps) else say("Done.")
        return step(request) if callable(step) else step

    return ScriptedModel(model, **settings)


def found(pattern, request):
    return re.search(pattern, request.last_result)[1]


def saved(*results):
    """The results as they come back from a file."""
    entries = [TestReport(name="case", outcome="passed", eval_result=each) for each in results]
    return [entry.eval_result for entry in decode_entries(encode_entries(entries))]


def replaying(*results, **settings):
    return Harness(replay=Replay(saved(*results)), **settings)


async def replay(recorded, agent, prompt="Go.", **settings):
    return await run_copilot(agent, prompt, harness=replaying(recorded, **settings))


def assert_replayed(result):
    assert result.success, result.error
    assert (result.source, result.cost_usd) == ("replay", 0)
    assert result.evidence_complete, result.capture_errors


def assert_drift(result, *words):
    assert (result.stop_reason, result.source) == ("replay_drift", "replay"), result.error
    for each in words:
        assert each in result.error

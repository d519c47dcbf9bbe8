"""The options, through real pytest processes."""

import shutil

import pytest

from aitest_engine.testing import call, say
from support.model_server import ModelServer
from support.pytest_project import Project
from support.runs import shell

SUITE = """
import os
from pathlib import Path

import pytest
import pytest_asyncio

from pytest_skill_engineering import CopilotEval

PROVIDER = {"base_url": os.environ["MODEL_URL"], "api_key": os.environ.get("MODEL_KEY")}


def stock() -> str:
    "Count the stock."
    return f"{os.environ.get('STOCK', 3)} in {Path(__file__).parent}"


def agent(**fields):
    return CopilotEval(model="gpt-4.1", provider=PROVIDER, tools=[stock], **fields)


@pytest.mark.aitest(iterations=2)
async def test_repeated(copilot_eval, tmp_path):
    await copilot_eval(agent(writable_paths=[tmp_path.parent]), f"Write {tmp_path}/a.txt")
    assert (tmp_path / "a.txt").read_text() == "Ready\\n"


async def test_compared(ab_run):
    sides = await ab_run(agent(), agent(instructions=os.environ.get("TREATMENT", "A")), "Say hi")
    assert [side.final_response for side in sides] == ["hi", "hi"]


async def test_asserts_nothing_of_its_run(copilot_eval):
    await copilot_eval(agent(), "Count")


@pytest.mark.xdist_group("chat")
@pytest.mark.asyncio(loop_scope="class")
class TestConversation:
    @pytest_asyncio.fixture(scope="class", loop_scope="class")
    async def chat(self, copilot_session):
        async with copilot_session(agent()) as chat:
            yield chat

    async def test_first(self, chat):
        assert (await chat.send("Say one")).final_response == "one"
        assert (await chat.send("Say two")).final_response == "two"

    async def test_last(self, chat):
        assert (await chat.send("Say three")).final_response == "three"
"""


def model(request):
    verb, _, rest = request.prompt.partition(" ")
    if verb == "Say" or request.turn:
        return say(rest or "Done.")
    return call("stock") if verb == "Count" else shell(f"echo Ready > {rest}")


@pytest.fixture(scope="module")
def server():
    with ModelServer(model) as server:
        yield server


@pytest.fixture(scope="module")
def recording(server, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"), test_suite=SUITE)
    finished = project.run(env={"MODEL_URL": server.url, "MODEL_KEY": "made-up-key"})
    assert finished.status == 0, finished.output
    return project.folder / "out" / "results.json"


@pytest.fixture
def run(server, recording, tmp_path):
    """Replays in another checkout, which has no key."""
    project = Project(tmp_path, test_suite=SUITE)
    shutil.copy(recording, tmp_path / "recorded.json")
    server.requests.clear()
    return lambda *arguments, **env: project.run(
        "--aitest-replay=recorded.json", *arguments, env={"MODEL_URL": server.url, **env}
    )


def test_a_suite_replays_on_workers_in_another_checkout(run, server):
    finished = run("-n2", "--dist=loadgroup")
    assert finished.status == 0, finished.output
    assert server.requests == []
    assert finished.summary[0] == "8 runs (8 replay): 8 passed, 0 failed, 0 skipped"
    assert (finished.report.total_cost_usd, finished.report.pass_rates()) == (0, [])


def test_drift_fails_its_test_and_no_gate_forgives_it(run, server):
    options = "--aitest-min-pass-rate=10", "--aitest-iterations=2", "-k", "nothing or repeated"
    finished = run(*options, STOCK="4")
    changed, unrecorded = finished.entries("test_asserts_nothing_of_its_run")
    assert "-3 in " in changed.error
    assert "+4 in " in changed.error
    assert "no recording" in unrecorded.error
    assert "gate met" in finished.output
    assert (finished.status, server.requests) == (1, [])


EXCUSES = """
import pytest
import pytest_asyncio
from test_suite import agent

from aitest_engine import run_copilot


@pytest.mark.xfail
async def test_xfail(copilot_eval):
    assert (await copilot_eval(agent(), "Count")).success


async def test_skip(copilot_eval):
    await copilot_eval(agent(), "Count")
    pytest.skip()


@pytest_asyncio.fixture
async def tidy(copilot_eval):
    yield
    await copilot_eval(agent(), "Count")


def test_teardown(tidy):
    pass


@pytest.mark.aitest_skip_report
async def test_unsaved(copilot_eval):
    await copilot_eval(agent(), "Count")
"""


def test_no_marker_or_phase_excuses_drift(run, server, tmp_path):
    (tmp_path / "test_excuses.py").write_text(EXCUSES, encoding="utf-8")
    finished = run("test_excuses.py", "--aitest-min-pass-rate=0")
    assert (finished.status, server.requests) == (1, [])
    assert [e.failure.phase for e in finished.report.tests] == ["call", "call", "teardown"]
    assert all("replay_drift" in entry.error for entry in finished.report.tests)
    assert "aitest_skip_report is never recorded" in finished.output
    verdict = "verdict: FAILED (a replay drifted; failures that no gate forgives: 4)"
    assert finished.summary[-1] == verdict


def test_only_what_changed_goes_live_and_the_new_file_replays(run, server, tmp_path):
    finished = run("--aitest-live-if-changed", TREATMENT="B")
    assert finished.status == 0, finished.output
    live = [e.eval_result for e in finished.report.tests if e.eval_result.source == "live"]
    assert [result.comparison_role for result in live] == ["treatment"]
    assert not any(line.startswith("warning") for line in finished.summary)
    shutil.copy(tmp_path / "out" / "results.json", tmp_path / "recorded.json")
    again = run("--aitest-live-if-changed", "-k", "not iter-2 and not nothing", TREATMENT="B")
    assert again.summary[0] == "6 runs (6 replay): 6 passed, 0 failed, 0 skipped"
    assert "warning: 2 recorded cases did not run" in again.output
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--aitest-replay=old.json", "--aitest-json=out/../old.json"], "never overwrites"),
        (["--aitest-replay=none.json", "--aitest-live-if-changed"], "cannot read"),
        (["--aitest-replay=old.json"], "old.json"),
        (["--aitest-live-if-changed"], "needs a recording"),
    ],
)
def test_a_mistake_in_the_options_is_a_usage_error(tmp_path, arguments, message):
    project = Project(tmp_path)
    project.write("old.json", "{}")
    finished = project.run(*arguments)
    assert finished.status == pytest.ExitCode.USAGE_ERROR
    assert message in finished.output
    assert (tmp_path / "old.json").read_text(encoding="utf-8") == "{}"

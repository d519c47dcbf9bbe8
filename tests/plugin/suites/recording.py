import asyncio
import enum
import json
import os
import signal
from pathlib import Path

import pytest
import pytest_asyncio
from agents import HERE, scripted, stuck

from aitest_engine.testing import ScriptedModel, Usage, call, say
from pytest_skill_engineering import CopilotEval

SECRET = "hunter-7f3a9c1e5b2d8046-zebra-quartz-91c4e7"


def balance(account: str) -> str:
    """Look up a balance."""
    if account != "7":
        raise LookupError("no such account")
    return "12 euros"


class TestNotes:
    """About notes."""

    async def test_saves_the_note(self, copilot_eval, tmp_path, record_property):
        """It writes the file."""
        write = call("create", path=tmp_path / "note.txt", file_text="Ready")
        steps = say(None, write, usage=Usage(1000, 50)), say("Saved.", usage=Usage(2000, 50))
        agent = scripted(*steps, name="notes", working_directory=str(tmp_path))
        result = await copilot_eval(agent, "Put the word Ready in note.txt.")
        saved = result.file("note.txt") if result.file_exists("note.txt") else None
        record_property("verification", {"observed": saved, "passed": saved == "Ready"})
        assert result.success, result.error
        assert result.evidence_complete, result.capture_errors
        assert saved == "Ready"


async def test_fails(copilot_eval):
    steps = call("balance", account="7"), call("balance", account="8"), say("It is\n13 euros.")
    await copilot_eval(scripted(*steps, tools=[balance], name="bank"), "What is my balance?")
    raise AssertionError("first line\n" + "long " * 500 + "\nlast line")


async def test_fails_in_a_library(copilot_eval):
    result = await copilot_eval(scripted(), "Go.")
    json.loads(result.final_response)


async def test_unknown_usage(copilot_eval):
    await copilot_eval(scripted(say("Done.", usage=None)), "Go.")


async def test_unpriced(copilot_eval):
    await copilot_eval(scripted(model="mystery"), "Go.")


async def test_ignores_a_broken_run(copilot_eval):
    await copilot_eval(scripted(call("balance", account="7"), tools=[balance]), "Go.")


async def test_fresh_directory(copilot_eval, tmp_path_factory):
    result = await copilot_eval(scripted(), "Go.")
    assert result.working_directory.is_relative_to(tmp_path_factory.getbasetemp())


async def test_changes_its_result(copilot_eval, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    result = await copilot_eval(scripted(), "Go.")
    result.turns.clear()


async def test_bad_call(copilot_eval):
    with pytest.raises(TypeError, match="must be a CopilotEval, not a str"):
        await copilot_eval("Go.", scripted())
    with pytest.raises((TypeError, ValueError)):
        await copilot_eval(scripted(), None)
    await copilot_eval(scripted(), "Go.")


def test_ordinary(record_property):
    record_property("count", 1)


@pytest.mark.aitest_skip_report
async def test_kept_out(copilot_eval):
    assert (await copilot_eval(scripted(), "Go.")).success


@pytest.mark.copilot
def test_fetches_the_fixture_itself(request):
    asyncio.run(request.getfixturevalue("copilot_eval")(scripted(), "Go."))


@pytest.fixture
def bad_cleanup(record_property):
    yield
    record_property("cleaned", False)
    raise RuntimeError("cleanup broke")


@pytest.fixture
def worse_cleanup():
    yield
    raise RuntimeError("so did this")


async def test_cleanup_fails(copilot_eval, bad_cleanup, worse_cleanup):
    await copilot_eval(scripted(), "Go.")


@pytest_asyncio.fixture
async def bad_setup(copilot_eval):
    await copilot_eval(scripted(), "Prepare.")
    raise RuntimeError("setup broke")


async def test_setup_fails(bad_setup):
    pass


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(copilot_eval):
    return await copilot_eval(scripted(), "Once for the module.")


@pytest_asyncio.fixture
async def runs_in_cleanup(copilot_eval):
    yield
    await copilot_eval(scripted(), "Tidy up.")


def test_runs_in_fixtures(shared, runs_in_cleanup):
    assert shared.success


async def test_skips(copilot_eval):
    await copilot_eval(scripted(), "Go.")
    pytest.skip("not today")


@pytest.mark.xfail(reason="known")
async def test_xfails(copilot_eval):
    await copilot_eval(scripted(), "Go.")
    raise AssertionError("as expected")


async def test_gather(copilot_eval):
    last_is_done = asyncio.Event()

    async def wait() -> str:
        """Wait for the others."""
        await last_is_done.wait()
        return "go on"

    async def last():
        try:
            return await copilot_eval(scripted(say("third")), "3")
        finally:
            last_is_done.set()

    await asyncio.gather(
        copilot_eval(scripted(call("wait"), say("first"), tools=[wait]), "1"),
        copilot_eval(stuck("gathered", timeout_s=0.5), "2"),
        last(),
    )


async def started(copilot_eval, signal_file):
    task = asyncio.create_task(copilot_eval(stuck(signal_file), "Never ends."))
    while not (HERE / signal_file).exists():
        await asyncio.sleep(0.01)
    return task


async def test_cancels(copilot_eval):
    (await started(copilot_eval, "cancelled")).cancel()


@pytest.mark.asyncio(loop_scope="session")
async def test_leaves_a_run_going(copilot_eval):
    await started(copilot_eval, "abandoned")


@pytest.mark.timeout(60, method="signal")
async def test_times_out(copilot_eval):
    task = await started(copilot_eval, "timed")
    signal.setitimer(signal.ITIMER_REAL, 0.01)  # Bring pytest-timeout's alarm forward.
    await task


async def test_conversation(copilot_session, tmp_path):
    (tmp_path / "a.txt").write_text("attached", encoding="utf-8")
    async with copilot_session(scripted(say("Hello."), say("Goodbye."))) as chat:
        await chat.send("Hi.", attachments=[tmp_path / "a.txt"])
        with pytest.raises((TypeError, ValueError)):
            await chat.send(None)
        await chat.send("Bye.")


async def test_conversation_is_not_cleaned_up(copilot_session):
    # In place of the session's scratch folder there is then a link, which is never followed.
    command = "cd $TMPDIR; d=$(dirname $PWD); mv $d $d-moved; ln -s $d-moved $d"
    agent = scripted(
        call("bash", command=command, description="Move"), say("Done."), writable_paths=["/"]
    )
    async with copilot_session(agent) as chat:
        assert (await chat.send("Go.")).success


@pytest.mark.xdist_group("long")
@pytest.mark.asyncio(loop_scope="class")
class TestLongConversation:
    @pytest_asyncio.fixture(scope="class", loop_scope="class")
    @staticmethod
    async def chat(copilot_session):
        async with copilot_session(scripted(say("One."), say("Two."))) as chat:
            yield chat

    async def test_first_message(self, chat):
        await chat.send("1")

    async def test_leaves_another_run_going(self, chat, copilot_eval):
        await started(copilot_eval, "beside-a-conversation")

    async def test_second_message(self, chat):
        await chat.send("2")


async def test_subtests(copilot_eval, subtests):
    for word in ("good", "bad", "skipped"):
        with subtests.test(word=word):
            result = await copilot_eval(scripted(say(word)), f"Say {word}.")
            if word == "skipped":
                pytest.skip()
            assert result.final_response == "good"


async def test_skipped_subtest(copilot_eval, subtests):
    await copilot_eval(scripted(), "Go.")
    with subtests.test():
        pytest.skip()


@pytest.mark.flaky(reruns=2)
async def test_rerun(copilot_eval, request, record_property):
    record_property("attempt", request.node.execution_count)
    await copilot_eval(scripted(), "Go.")
    assert request.node.execution_count == 2


class Colour(enum.StrEnum):
    RED = "red"


async def test_properties(copilot_eval, record_property):
    record_property("before", Path("early"))
    await copilot_eval(scripted(), "Go.")
    record_property("fine", {"pair": (1, 2.5), "none": None, "colour": Colour.RED})
    record_property("deep", {"rows": [{"score": float("nan")}], "kept": 1})
    record_property("tags", [{"a"}])
    tower = []
    for _ in range(5000):
        tower = [tower]
    record_property("tower", tower)


async def test_secrets(copilot_eval, record_property):
    token = os.environ["SHOP_API_TOKEN"]
    result = await copilot_eval(scripted(say(f"It is {SECRET}"), secrets=[SECRET]), "Go.")
    record_property("seen", {"both": [SECRET, token]})
    print("printed", SECRET, token)
    assert result.final_response == SECRET, f"with {token}"


async def test_escapes(copilot_eval):
    reply = "\x1b]0;owned\x07\x1b[2J\x00\n::error::fake"
    result = await copilot_eval(scripted(say(reply)), "Go.")
    print(result.final_response)
    raise AssertionError(result.final_response + "\ud800")


def sees_files(name, **settings):
    """An agent that reports its files and then adds one."""
    steps = [call("bash", command=f"ls; touch by-{name}", description="List"), say("Done.")]
    return CopilotEval(name=name, provider=ScriptedModel(steps), **settings)


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


async def test_comparison(ab_run, tmp_path, record_property):
    (tmp_path / "seed.txt").write_text("seed", encoding="utf-8")
    old, new = (
        sees_files("old", working_directory=tmp_path),
        sees_files("new", workspace_template=tmp_path),
    )
    results = [*await ab_run(old, new, "List."), *await ab_run(old, new, "Again.")]
    record_property("folders", [result.working_directory.name for result in results])
    record_property("files", [listing(r.working_directory) for r in results])
    record_property("source", listing(tmp_path))


async def test_comparison_with_a_broken_side(ab_run, tmp_path):
    (tmp_path / "baseline").mkdir()
    broken = scripted(active_agent="nobody", working_directory=tmp_path / "baseline")
    baseline, treatment = await ab_run(broken, scripted(), "Go.")
    assert treatment.working_directory == tmp_path / "treatment-2"
    assert baseline.success


async def test_comparison_over_a_link(ab_run, tmp_path):
    for folder in ("work", "template"):
        (tmp_path / folder).mkdir()
    (tmp_path / "mine.txt").write_text("mine", encoding="utf-8")
    (tmp_path / "work/a.txt").symlink_to(tmp_path / "mine.txt")
    (tmp_path / "template/a.txt").write_text("template", encoding="utf-8")
    agent = scripted(working_directory=tmp_path / "work", workspace_template=tmp_path / "template")
    await ab_run(agent, agent, "Go.")
    assert (tmp_path / "mine.txt").read_text(encoding="utf-8") == "mine"

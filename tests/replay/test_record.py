"""`--aitest-record`."""

import json
import uuid

import pytest

from aitest_engine import CopilotEval, Harness, Recording, Suite, run_copilot
from aitest_engine.suite.destination import Destination
from aitest_engine.suite.recording_file import RecordingFile
from aitest_engine.testing import call
from aitest_evidence import (
    EvidenceError,
    TestReport,
    build_suite_report,
    compare_reports,
    load_suite_report,
    merge_reports,
)
from aitest_evidence.io.reader import entry_texts
from support.probe_server import probe
from support.pytest_project import Project
from support.replays import assert_drift, assert_replayed, reacting
from support.runs import scripted, shell

RECORD = "--aitest-record=evals/recording.json"
REPLAY = "--aitest-replay=evals/recording.json"
KEEP_UP = (RECORD, REPLAY, "--aitest-live-if-changed")
LAMPS = """
import os
import pytest
from agents import scripted
from aitest_engine.testing import call, say

def switch() -> str:
    return 'It is on, {"role": "lamp"},"attachments":'

switch.__doc__ = os.environ.get("ABOUT", "Switches the lamp.")

@pytest.mark.parametrize("lamp", ["a", "b", "c"])
async def test_lamp(copilot_eval, lamp):
    agent = scripted(call("switch"), say("It is on."), tools=[switch])
    if os.environ.get("BROKEN"):
        agent = scripted(skill_directories=["missing"])
    assert await copilot_eval(agent, "Switch " + os.environ.get(f"LAMP_{lamp}", lamp))
"""


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path, test_lamps=LAMPS)
    made.recording = tmp_path / "evals/recording.json"
    first = made.run(*KEEP_UP)
    assert (first.status, "has 3 new executions" in first.output) == (0, True), first.output
    return made


def test_only_what_went_live_changes(project):
    whole, before = project.recording.read_bytes(), entry_texts(project.recording)
    assert len(whole) < 3 * 5000
    again = project.run(*KEEP_UP)
    assert (again.status, "recording.json is unchanged" in again.output) == (0, True), again.output
    assert project.run(RECORD, env={"BROKEN": "1"}).status == 1
    assert project.recording.read_bytes() == whole

    assert project.run(*KEEP_UP, "-n2", "-k", "not [c]", env={"LAMP_b": "it"}).status == 0
    after = entry_texts(project.recording)
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True]
    replayed = project.run(REPLAY, env={"LAMP_b": "it"})
    assert replayed.status == 0, replayed.output
    assert {entry.eval_result.source for entry in replayed.report.tests} == {"replay"}


def test_a_recording_opens_but_is_no_sample(project):
    report = load_suite_report(project.recording)
    run = report.tests[0].eval_result
    assert (report.is_recording, run.available_tools, run.file_changes) == (True, None, None)
    assert run.all_tool_calls[0].result == 'It is on, {"role": "lamp"},"attachments":'
    assert [tool.description for tool in report.recorded_tools.values()] == ["Switches the lamp."]
    with pytest.raises(EvidenceError, match="A recording cannot be compared"):
        compare_reports(merge_reports([report]), report)
    with pytest.raises(EvidenceError, match="A recording cannot be asked which tools"):
        report.tool_rows()
    for option in ("resume", "baseline"):
        refused = project.run(f"--aitest-{option}=evals/recording.json")
        assert (refused.status, "A recording cannot be" in refused.output) == (4, True)


@pytest.mark.parametrize("target", ["notes.json", "out/results.json", "."])
def test_a_file_that_cannot_take_the_runs_is_refused_before_any(tmp_path, target):
    project = Project(tmp_path, test_lamps=LAMPS, conftest="")
    project.write("notes.json", '{"mine": 1}')
    refused = project.run(f"--aitest-record={target}")
    assert (refused.status, "passed" in refused.output) == (4, False), refused.output
    assert "name " in refused.output.lower()  # The remedy.
    assert (tmp_path / "notes.json").read_text() == '{"mine": 1}'


async def recorded(path, evidence, **agents):
    with Suite("some", evidence, record=path) as suite:
        for case, agent in agents.items():
            async with suite.execution(case) as execution:
                await execution.run(agent, "Go.")
    return suite


async def test_evidence_that_becomes_a_recording_is_kept_as_it_was(tmp_path):
    path = tmp_path / "baseline.json"
    await recorded(None, path, a=scripted())
    whole = path.read_bytes()
    first, _ = [await recorded(path, tmp_path / "out.json", a=scripted()) for _ in range(2)]
    (copy,) = tmp_path.glob("baseline.json.*.bak")
    assert copy.read_bytes() == whole
    assert f"the evidence is in {copy}" in first.summary()


async def test_a_run_that_cannot_be_recorded_is_named_with_the_cause(tmp_path):
    broken = scripted(skill_directories=[tmp_path / "missing"])
    suite = await recorded(tmp_path / "r.json", tmp_path / "out.json", a=scripted(), b=broken)
    (line,) = [line for line in suite.summary().splitlines() if line.startswith("not recorded")]
    assert line.startswith("not recorded: b: ")
    assert "it ended with startup_error" in line


async def test_a_recording_keeps_the_line_endings_of_windows(tmp_path):
    path = tmp_path / "recording.json"
    await recorded(path, tmp_path / "out.json", a=scripted())
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    before = entry_texts(path)
    await recorded(path, tmp_path / "out.json", b=scripted())
    assert entry_texts(path)[:-1] == before
    assert {line[-2:] for line in path.read_bytes().splitlines(keepends=True)} == {b"\r\n"}


async def test_a_conflict_from_git_is_named(tmp_path):
    path = tmp_path / "recording.json"
    await recorded(path, tmp_path / "out.json", a=scripted())
    (entry,) = entry_texts(path)
    conflict = b"\n<<<<<<< HEAD\n%b\n=======\n%b\n>>>>>>> other" % (entry, entry)
    path.write_bytes(path.read_bytes().replace(entry, conflict))
    with pytest.raises(EvidenceError, match=r"a conflict from a merge in git\. Take one side"):
        load_suite_report(path)


async def test_an_instruction_file_is_kept_once_for_its_diff(tmp_path):
    rules, path = tmp_path / "template/AGENTS.md", tmp_path / "recording.json"
    rules.parent.mkdir()
    agent = scripted(workspace_template=rules.parent)
    for word, cases in [("slow", "a"), ("fast", "ab")]:
        rules.write_text(f"# Rules\nBe {word}.\n", encoding="utf-8")
        with Suite("rules", tmp_path / f"{word}.json", record=path) as suite:
            for case in cases:
                async with suite.execution(case) as execution:
                    await execution.run(agent, "Go.")
    assert [path.read_bytes().count(text) for text in (b"Be slow.", b"Be fast.")] == [0, 1]

    async def replayed():
        recording = Recording(merge_reports([load_suite_report(path)]))
        return await run_copilot(agent, "Go.", harness=Harness(replay=recording.replay("b")))

    assert_replayed(await replayed())
    rules.write_text("# Rules\nBe kind.\n", encoding="utf-8")
    assert_drift(await replayed(), "'AGENTS.md':\n--- recorded\n+++ now\n-Be fast.\n+Be kind.")


async def test_a_short_run_on_a_server_with_many_tools_is_small(tmp_path):
    path = tmp_path / "recording.json"
    agent = scripted([call("p-echo", value=word) for word in "abc"], mcp_servers={"p": probe()})
    with Suite("small", tmp_path / "out.json", record=path) as suite:
        async with suite.execution("echo") as execution:
            result = await execution.run(agent, "Go.")
    assert sum(tool.server_name == "p" for tool in result.available_tools) >= 8
    assert len(entry_texts(path)[0]) < 5000
    harness = Harness(replay=Recording(load_suite_report(path)).replay("echo"))
    assert_replayed(await run_copilot(agent, "Go.", harness=harness))


async def test_a_result_is_kept_once_and_a_folder_only_if_it_is_named(tmp_path):
    def harness(place, **settings):
        return Harness(folders={n: tmp_path / place / n for n in ("data", "unnamed")}, **settings)

    def agent(place):
        def find() -> str:
            return json.dumps({"the needle": str(tmp_path / place / "data")})

        return scripted(call("find"), tools=[find])

    live = await run_copilot(agent("thén"), "Go.", harness=harness("thén"))
    report = build_suite_report([TestReport(name="a", outcome="passed", eval_result=live)], "some")
    path = tmp_path / "recording.json"
    RecordingFile(path, Destination(tmp_path / "out.json", tmp_path), tmp_path).merge(report)
    assert [path.read_bytes().count(text) for text in (b"the needle", b'"unnamed"')] == [1, 0]
    recording = Recording(load_suite_report(path))
    turns = recording.replay("a").take(None).result.turns
    assert [turn.content for turn in turns] == [turn.content for turn in live.turns]
    today = harness("now", replay=recording.replay("a"))
    assert_replayed(await run_copilot(agent("now"), "Go.", harness=today))


async def test_a_password_that_the_model_made_up_stays_as_the_evidence_has_it(tmp_path):
    path, line = tmp_path / "recording.json", f"DB_PASSWORD={uuid.uuid4().hex}"
    agent = CopilotEval(provider=reacting(shell(f"echo {line} > .env; cat .env")))
    await recorded(path, tmp_path / "out.json", a=agent)
    assert [line in file.read_text("utf-8") for file in (tmp_path / "out.json", path)] == [True] * 2
    harness = Harness(replay=Recording(load_suite_report(path)).replay("a"))
    assert_replayed(await run_copilot(agent, "Go.", harness=harness))

"""What a `Suite` keeps of earlier attempts, and when it is complete."""

import shutil

import pytest

from aitest_engine import CopilotEval, Suite
from aitest_engine.suite.destination import Destination
from aitest_engine.suite.names import CaseNames, secrets_behind
from aitest_engine.suite.recording_file import RecordingFile
from aitest_engine.testing import ScriptedModel, Usage, say
from aitest_evidence import (
    Journal,
    build_suite_report,
    describe_environment,
    generate_json,
    load_suite_report,
)
from aitest_evidence import TestReport as SavedEntry
from aitest_evidence.report import Remainder
from aitest_evidence.views.due import key_of, veiled, without_digest
from support.evidence import make_result
from support.pytest_project import git


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.json"


async def attempt(path, names, broken=(), secrets=(), **settings):
    with Suite("lamp", path, resume=path, root=path.parent, **settings) as suite:
        for name in names:
            if not suite.is_finished(name):
                async with suite.execution(name) as execution:
                    assert name not in broken
                    model = ScriptedModel([say("Yes.", usage=Usage(9, 1))])
                    await execution.run(CopilotEval(provider=model, secrets=secrets), "Go.")
    return suite.passed, load_suite_report(path)


def entry(name, finished=True, source="live"):
    result = make_result(run_id=name, source=source)
    outcome = "passed" if finished else "failed"
    return SavedEntry(name=name, outcome=outcome, finished=finished, eval_result=result)


def journal_of(path, *entries, number=0):
    journal = Journal(f"{path}.{number:08}.journal")
    for each in entries:
        journal.append(each)
    return journal


async def test_it_is_incomplete_until_all_that_was_due_has_run(path):
    await attempt(path, "abc", max_tokens=10)
    for selection, left in (("", "bc"), ("a", "bc"), ("b", "c")):
        passed, report = await attempt(path, selection, min_pass_rate=0)
        assert (passed, report.complete) == (False, False)
        assert report.remainder.executions == [(name, 1) for name in left]
    passed, report = await attempt(path, "c")
    assert (passed, report.complete, report.errors, report.remainder) == (True, True, [], None)


async def test_a_failure_without_a_run_is_mended_only_by_running_it(path):
    assert not (await attempt(path, "ab", broken="b"))[0]
    assert not (await attempt(path, "a"))[0]
    assert (await attempt(path, "b"))[0]


async def test_a_journal_says_what_was_due_and_what_went_wrong(path, tmp_path):
    killed = tmp_path / "killed"
    with Suite("lamp", killed / path.name) as suite:
        suite.plan([], [("a", 1), ("b", 1)], {})
        async with suite.execution("a") as execution:
            await execution.run(CopilotEval(provider=ScriptedModel([say("Yes.")])), "Go.")
            execution.record_property("ids", {1})
        shutil.copy(suite.destination.journal, tmp_path)
    assert (await attempt(path, "a"))[1].remainder.executions == [("[#3e23e8160039]", 1)]
    passed, report = await attempt(path, "ab")
    assert (passed, report.complete) == (False, True)
    assert [error.partition(": $")[0][:17] for error in report.errors] == ["a: property 'ids'"]


SECRET = "hunter2x9"


@pytest.mark.parametrize("name", [f"log in with {SECRET}", f"test_it.py::test_login[{SECRET}]"])
async def test_a_case_that_is_only_due_keeps_an_agents_secret_and_is_resumed(path, name):
    with Suite("lamp", path) as suite:
        suite.plan([], [("a", 1), (name, 1)], {})
        async with suite.execution("a") as execution:
            await execution.run(CopilotEval(provider=ScriptedModel([say("Yes.")])), "Go.")
        journal = suite.destination.journal.read_text(encoding="utf-8")
        suite.cut_short("Interrupted")
    assert SECRET not in journal + path.read_text(encoding="utf-8")
    ((left, _),) = load_suite_report(path).remainder.executions
    assert left.startswith("test_it.py::test_login[#" if "::" in name else "[#")
    assert not (await attempt(path, ["a", name.replace(SECRET, "other")]))[0]
    assert (await attempt(path, ["a", name], secrets=[SECRET]))[0]
    assert SECRET not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("t.py::test_it", "t.py::test_it"),
        ("t.py::test_it[gpt-5]", "t.py::test_it[gpt-5]"),
        (f"t.py::test_it[gpt-5-mini-{SECRET}]", "t.py::test_it[gpt-5-mini]"),
        (f"t.py::test_it[{SECRET}-gpt-5]", "t.py::test_it[gpt-5]"),
        ("t.py::test_it[gpt-50]", "t.py::test_it"),
    ],
)
def test_a_case_that_has_not_started_shows_its_function_and_model(name, shown):
    slot = veiled((name, 2), ["gpt-5", "gpt-5-mini"])
    assert (without_digest(slot[0]), slot[0] == name) == (shown, shown == name)
    assert key_of(slot) == key_of((name, 2))


@pytest.mark.parametrize("named_by", ["first", f"case[{SECRET}]"])
@pytest.mark.parametrize("first_budget", [None, 10, 20])
async def test_a_case_with_an_agents_secret_is_run_once_and_keeps_its_name(
    path, named_by, first_budget
):
    plan, ran = [("first", 1), (f"case[{SECRET}]", 1), (f"case[{SECRET}]", 2)], []
    for budget in (first_budget, None, None):
        with Suite("lamp", path, resume=path, max_tokens=budget) as suite:
            for slot in (each for each in plan if not suite.is_finished(*each)):
                async with suite.execution(*slot) as execution:
                    model = ScriptedModel([say("Yes.", usage=Usage(9, 1))])
                    agent = CopilotEval(provider=model, secrets=[SECRET] * (slot[0] == named_by))
                    ran += [slot] * (await execution.run(agent, "Go.")).success
        assert SECRET not in path.read_text(encoding="utf-8") + suite.summary()
    assert (suite.passed, ran) == (True, plan)
    rates = [(rate.name, rate.executions) for rate in load_suite_report(path).pass_rates()]
    assert rates == [("first", 1), ("case[[REDACTED:secrets.0]]", 2)]


async def test_a_case_with_another_secret_is_not_taken_for_the_finished_one(path):
    assert (await attempt(path, [f"case[{SECRET}]"], secrets=[SECRET]))[0]
    passed, report = await attempt(path, ["case[other77zz]"], secrets=["other77zz"])
    assert (passed, report.total) == (False, 2)
    assert report.errors[0].startswith("Several cases are saved as case[[REDACTED:secrets.0]]")


async def test_a_recording_has_no_digest_from_which_to_guess_a_secret(path):
    name, recording = f"case[{SECRET}]", path.with_name("recording.json")
    _, report = await attempt(path, [name], secrets=[SECRET])
    assert report.tests[0].properties == [("aitest.name_digest", key_of((name, 1))[0])]
    report.tests[0].eval_result.source = "live"
    RecordingFile(recording, Destination(path, path.parent), path.parent).merge(report)
    assert load_suite_report(recording).tests[0].properties == []


def test_a_secret_is_found_again_beside_one_of_the_environment():
    found = secrets_behind("t[[REDACTED:KEY]+[REDACTED:secrets.1]]", f"t[[REDACTED:KEY]+{SECRET}]")
    assert [(secret.label, secret.value) for secret in found] == [("secrets.1", SECRET)]


@pytest.mark.parametrize("news", ["cut short", "failure", "budget"])
async def test_news_without_a_run_reaches_a_file_that_was_saved(path, news):
    agent = CopilotEval(provider=ScriptedModel([say("Yes.", usage=Usage(9, 1))]))
    with Suite("lamp", path, max_tokens=10) as suite:
        async with suite.execution("a") as execution:
            await execution.run(agent, "Go.")
        suite.save()
        if news == "cut short":
            suite.cut_short("Interrupted")
        else:
            async with suite.execution("b") as execution:
                assert news == "budget"
                await execution.run(agent, "Go.")
    report = load_suite_report(path)
    assert (report.complete, len(report.errors)) == (news == "failure", 1)
    assert report.remainder.executions == [("b", 1)] * (news != "cut short")


async def test_a_remainder_with_names_in_the_clear_is_still_resumed(path):
    report = build_suite_report([entry("a")], "old", complete=False)
    report.remainder = Remainder(executions=[("b", 1)], errors=[])
    generate_json(report, path)
    assert not (await attempt(path, "a"))[0]
    assert (await attempt(path, "ab"))[0]


def test_cases_that_differ_in_a_secret_are_numbered_from_one_reading_of_them():
    cases = [f"case[https://ann:{SECRET}{end}@localhost]" for end in "abc"]
    names = CaseNames()
    assert names.apart(cases[2], cases) == f"{cases[2]} #3"
    unread = iter(cases)
    assert [names.apart(each, unread) for each in cases[:2]] == [cases[0], f"{cases[1]} #2"]
    assert list(unread) == cases


async def test_a_live_suite_keeps_no_replay(path):
    generate_json(build_suite_report([entry("a", source="replay"), entry("b")], "old"), path)
    assert Suite("lamp", path, resume=path, replay=load_suite_report(path)).is_finished("a")
    _, report = await attempt(path, "ab")
    assert [(e.name, e.eval_result.source) for e in report.tests] == [
        ("b", "live"),
        ("a", "scripted"),
    ]


async def test_every_source_is_merged_whichever_is_newest(path):
    journal_of(path, entry("a"), entry("b"))
    journal_of(path, entry("b", finished=False), entry("c"), number=1)
    generate_json(build_suite_report([entry("a", finished=False)], "old", complete=False), path)
    passed, report = await attempt(path, "abc")
    assert (passed, [each.eval_result.run_id for each in report.tests]) == (True, list("abc"))
    assert list(path.parent.iterdir()) == [path]


async def test_a_torn_journal_stays_and_so_does_its_error(path):
    journal = journal_of(path, entry("a"))
    with journal.path.open("a", encoding="utf-8") as file:
        file.write('{"run_id":"b","entry":{"na')
    for _ in range(2):
        passed, report = await attempt(path, "a")
        assert (passed, ["is torn" in error for error in report.errors]) == (False, [True])
        assert journal.path.exists()


async def test_a_file_of_another_commit_does_not_keep_a_journal_from_being_resumed(path):
    git(path.parent, "init")
    git(path.parent, "commit", "--allow-empty", "-m", "First")
    then = describe_environment(path.parent)
    git(path.parent, "commit", "--allow-empty", "-m", "Second")
    generate_json(build_suite_report([entry("old")], "old", environment=then), path)
    journal_of(path, entry("a"))
    _, report = await attempt(path, "a")
    assert [each.name for each in report.tests] == ["a"]
    assert len(list(path.parent.glob("*.bak"))) == 1

"""Gates, models, baselines, budgets and resuming, through real pytest processes."""

import json
import shutil
from collections import Counter

import pytest

from aitest_engine.testing import say
from aitest_evidence import load_suite_report
from support.model_server import ModelServer
from support.pytest_project import Project, git

CASES = "-k", "test_case"
TWICE = *CASES, "--aitest-iterations=2"
RESUME = "--aitest-resume=out/results.json"
FAIL_ONE = {"FAIL": "b-iter-1"}
RATES = [("a", 2, 2), ("b", 2, 1), ("c", 2, 2)]


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path, "weekly")
    made.write("pricing.toml", "[models]\npriced = { input = 1000, output = 0 }")  # $0.10 a reply.
    return made


def asked(project):
    return (project.folder / "asked").read_text(encoding="utf-8").splitlines()


def rates(report):
    return [(rate.name[-2], rate.executions, rate.passes) for rate in report.pass_rates()]


def squeezed(run):
    return [" ".join(line.split()) for line in run.summary]


def test_the_gate_counts_executions_and_never_forgives_broken_set_up(tmp_path):
    source = """
from agents import scripted
from aitest_engine.testing import say
async def test_chat(copilot_session):
    async with copilot_session(scripted(*[say("Yes.")] * 4)) as chat:
        for _ in range(4):
            await chat.send("Go.")
async def test_broken(copilot_eval):
    assert await copilot_eval(scripted(mcp_servers={"p": {"command": "no-such-server"}}), "Go.")
"""
    run = Project(tmp_path, test_it=source).run("--aitest-min-pass-rate=50")
    assert (run.status, run.report.total, run.report.pass_rate) == (1, 5, 50)
    assert "never passed: test_it.py::test_broken (0/1)" in run.summary
    assert run.summary[-2:] == [
        "gate met: 1 of 2 executions passed (50%), and 50% is required",
        "verdict: FAILED (failures that no gate forgives: 1)",
    ]


def test_each_model_has_its_own_figures_and_gate(project, workers):
    models = "--aitest-model=zeta", "--aitest-model=priced"
    run = project.run(
        *CASES, *models, "--aitest-min-pass-rate=70", *workers, env={"FAIL": "zeta-b"}
    )
    lines = squeezed(run)
    start = lines.index("passes on each model:")
    assert lines[start + 1 : start + 3] == [
        "2/3 zeta (tokens 660, cost unknown)",
        "3/3 priced (tokens 660, cost $0.60)",
    ]
    assert [line.partition(":")[0] for line in lines[-3:-1]] == [
        "gate for zeta FAILED",
        "gate for priced met",
    ]
    assert run.status == 1
    assert run.report.tests[0].parameters == {"aitest_model": "zeta", "case": "a"}
    assert project.run("-k", "test_sides", *models).status == pytest.ExitCode.USAGE_ERROR


def test_each_side_is_counted_by_the_tests_own_checks(project):
    run = project.run("-k", "test_sides")
    name = "test_weekly.py::test_sides[1-cm]"
    assert f"0/1 0% to 80% {name}, baseline (tokens 110, cost $0.10)" in squeezed(run)
    assert f"1/1 20% to 100% {name}, treatment (tokens 110, cost $0.10)" in squeezed(run)
    columns = ("verified", "parameter.size", "parameter.unit", "skills_invoked")
    assert [tuple(map(row.get, columns)) for row in run.report.run_rows()] == [
        (False, "1", "cm", "[]"),
        (True, "1", "cm", "[]"),
        *[(False, "large", "large", "[]")] * 2,
    ]


def test_a_regression_fails_whatever_the_gate_says(project):
    thrice = *CASES, "--aitest-iterations=3"
    project.run(*thrice)
    shutil.move(project.folder / "out/results.json", project.folder / "old.json")
    against = "--aitest-baseline=old.json", "--aitest-min-pass-rate=50"
    run = project.run(*thrice, *against, "-n2", env={"FAIL": "[b", "PROMPT": "Go on."})
    assert (
        "REGRESSION: test_weekly.py::test_case[b]: 3/3 then and 0/3 now (p = 0.05);"
        " changed inputs: prompt"
    ) in run.summary
    assert run.summary[-1] == "verdict: FAILED (a regression against the baseline)"
    assert "too few" not in run.output
    once = project.run("-k", "test_case and a]", *against)
    assert (
        "too few for the baseline to show any drop" in once.output.partition("test_weekly.py .")[0]
    )
    assert once.status == 0


@pytest.mark.parametrize(
    ("budget", "workers"), [("--aitest-max-cost=0.7", ()), ("--aitest-max-tokens=770", ("-n2",))]
)
def test_a_budget_stops_the_suite_and_resuming_ends_it(project, budget, workers):
    options = *TWICE, "--aitest-min-pass-rate=80", *workers
    run = project.run(*options, budget, env=FAIL_ONE)
    assert (run.status, run.report.complete) == (1, False), run.output
    assert run.summary[-1].startswith("verdict: FAILED (the budget was reached")
    assert "not run or cut off, for the budget: 3 executions" in run.summary
    first = asked(project)
    assert 7 <= len(first) <= 7 + len(workers)
    assert all("iter-1" in line for line in first[:6])
    assert rates(run.report) == [("a", 1, 1), ("b", 1, 0), ("c", 1, 1)]

    if not workers:
        nothing = project.run("-k", "no_such_test", "--aitest-min-pass-rate=0", RESUME)
        assert (nothing.status, nothing.report.complete) == (5, False), nothing.output

    again = project.run(*options, RESUME, env=FAIL_ONE)
    assert (again.status, again.report.complete, again.report.errors) == (0, True, []), again.output
    assert rates(again.report) == RATES
    assert len(asked(project)) == len(first) + 6
    assert again.report.total_tokens == 110 * len(asked(project))


@pytest.mark.parametrize("signal", ["SIGTERM", "SIGKILL"])
def test_a_stopped_suite_resumes_to_the_same_rates(project, signal):
    stop = {"SIGNAL": signal, "SIGNAL_AT": "test_case[c-iter-1]"}
    project.run(*TWICE, RESUME, env=FAIL_ONE | stop)
    run = project.run(*TWICE, RESUME)
    assert run.summary[-1] == "verdict: FAILED (failures: 1)"
    assert (run.status, run.report.complete, run.journals) == (1, True, [])
    assert rates(run.report) == RATES
    assert [line for line, times in Counter(asked(project)).items() if times > 1] == [
        "test_case[c-iter-1] 0",
        "test_case[c-iter-1] 1",
    ]
    assert [e.iteration for e in run.report.tests if e.finished] == [1, 2] * 3
    assert sum(not entry.finished for entry in run.report.tests) == (signal == "SIGTERM")

    before = asked(project)
    assert project.run(*TWICE, RESUME, "--aitest-min-pass-rate=80").status == 0
    assert asked(project) == before


def test_what_cannot_be_resumed_is_refused(project):
    git(project.folder, "init")
    git(project.folder, "commit", "--allow-empty", "-m", "First")
    project.run("-k", "test_case and a]")
    git(project.folder, "commit", "--allow-empty", "-m", "Second")
    for option, words in ((RESUME, "it tested the commit"), ("--aitest-resume=typo", "nothing to")):
        run = project.run(*CASES, option)
        assert (run.status, words in run.output) == (pytest.ExitCode.USAGE_ERROR, True), run.output


def test_cases_that_differ_in_a_password_stay_apart_and_are_resumed(tmp_path):
    source = """
import pytest
from agents import scripted
@pytest.mark.parametrize("url", ["db://app:hunter2x9@db/x", "db://app:other77zz@db/x"])
async def test_url(copilot_eval, url):
    assert await copilot_eval(scripted(), "Go.")
"""
    project = Project(tmp_path, test_it=source)
    project.run("test_it.py::test_url[db://app:other77zz@db/x]")
    run = project.run(RESUME)
    name = "test_it.py::test_url[db://app:[REDACTED:found.url-password]@db/x]"
    assert [entry.name for entry in run.report.tests] == [name, f"{name} #2"]
    assert (run.status, "1 passed, 1 deselected" in run.output) == (0, True)


def test_what_remains_is_named_and_an_agents_secret_is_not(tmp_path):
    source = """
import os, pytest
from agents import scripted
@pytest.mark.parametrize("word", ["first", "hunter2x9", "last"])
async def test_it(copilot_eval, word, aitest_model):
    if word == os.environ.get("STOP"):
        raise KeyboardInterrupt
    agent = scripted(model=aitest_model, secrets=["hunter2x9"] * (word == "first"))
    assert await copilot_eval(agent, "Go.")
"""
    project, options = Project(tmp_path, test_it=source), (RESUME, "--aitest-model=big")
    ((left, _),) = project.run(*options, env={"STOP": "last"}).report.remainder.executions
    assert left.startswith("test_it.py::test_it[big][#")
    run = project.run(*options, "-k", "not last")
    assert "still due, and left out: test_it.py::test_it[big-last]" in run.summary
    run = project.run(*options)
    assert (run.status, "1 passed, 2 deselected" in run.output) == (0, True), run.output
    ids = [entry.name.partition("[big-")[2] for entry in run.report.tests]
    assert ids == ["first]", "[REDACTED:secrets.0]]", "last]"]


DIRECT = """
import json, os
def agent():
    from aitest_engine import CopilotEval
    return CopilotEval(model="unpriced", provider=json.loads(os.environ["PROVIDER"]))
def test_direct():
    import asyncio
    from aitest_engine import open_session, run_copilot, run_many
    async def work():
        assert await run_copilot(agent(), "One.")
        assert all(await run_many([(agent(), "Two."), (agent(), "Three.")]))
        async with open_session(agent()) as chat:
            assert await chat.send("Four.")
    asyncio.run(work())
def test_own_harness():
    import asyncio
    from aitest_engine import Harness, run_copilot
    assert asyncio.run(run_copilot(agent(), "Five.", harness=Harness()))
"""


def test_direct_calls_are_recorded_replayed_and_budgeted(tmp_path):
    project = Project(tmp_path, test_it=DIRECT)
    with ModelServer([say("Done.")]) as server:
        env = {"PROVIDER": json.dumps(server.provider())}
        assert project.run(env=env).report.total == 4
        assert len(server.requests) == 5
        shutil.copy(tmp_path / "out/results.json", tmp_path / "recording.json")

        replay = project.run("--aitest-replay=recording.json", "-n1", env=env)
        assert [(e.outcome, e.eval_result.source) for e in replay.report.tests] == [
            ("passed", "replay")
        ] * 4
        assert "asks no live model" in replay.output
        (kept,) = tmp_path.glob("out/*.bak")  # The live runs that were in the way.
        assert load_suite_report(kept).tests[0].eval_result.source == "live"
        assert any(str(kept) in line for line in replay.summary)

        assert "'unpriced' has no price" in project.run("--aitest-max-cost=5", env=env).output
        assert len(server.requests) == 5
        stopped = project.run("--aitest-max-tokens=1", env=env)
        assert (stopped.status, stopped.summary[-1]) == (
            1,
            "verdict: FAILED (the budget was reached)",
        )
        assert "1 test_it.py::test_own_harness" in squeezed(stopped)
        assert len(server.requests) == 6

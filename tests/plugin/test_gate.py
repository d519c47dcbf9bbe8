from decimal import Decimal

import pytest

from aitest_evidence import generate_json, load_suite_report
from aitest_evidence.views.gates import Gate
from support.manual import ROOT, Page, run_python
from support.pytest_project import Project

COUNT_FAILURES = """
def pytest_terminal_summary(config):
    print("still failing:", config.pluginmanager.get_plugin("session").testsfailed)
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "gated", conftest=COUNT_FAILURES)


def test_four_of_five_meet_a_gate_of_80(project, workers):
    run = project.run("-k", "FourOfFive", "--aitest-min-pass-rate=80", *workers)
    assert run.status == 0, run.output
    assert "FAILED test_gated.py::TestFourOfFive::test_flaky[iter-3]" in run.output
    assert "aitest: repetitions make 9 tests out of 3" in run.output.partition("FAILURES")[0]
    flaky = run.entries("test_flaky")
    assert [(entry.iteration, entry.outcome[0]) for entry in flaky] == list(enumerate("ppfpp", 1))
    assert flaky[2].name == "test_gated.py::TestFourOfFive::test_flaky"
    assert flaky[2].nodeid == "test_gated.py::TestFourOfFive::test_flaky[iter-3]"
    assert [" ".join(line.split()) for line in run.summary if "% to " in line] == [
        f"4/5 37% to 97% {flaky[0].name} (1 failed with an incomplete run)",
        "1/3 6% to 80% test_gated.py::TestFourOfFive::test_own_gate",
    ]
    assert run.entries("test_own_gate")[0].properties == [("aitest.min_pass_rate", 33.3)]
    assert run.summary[-3:] == [
        "gate for test_gated.py::TestFourOfFive::test_own_gate met:"
        " 1 of 3 executions passed (33.33%), and 33.3% is required",
        "gate met: 4 of 5 executions passed (80%), and 80% is required",
        "verdict: passed",
    ]


def test_four_of_five_miss_a_gate_of_81(project, workers):
    run = project.run("-k", "test_flaky", "--aitest-min-pass-rate=81", *workers)
    assert run.status == 1
    assert run.summary[-2:] == [
        "gate FAILED: 4 of 5 executions passed (80%), and 81% is required",
        "verdict: FAILED (a gate failed; failures that no gate forgives: 1)",
    ]


def test_a_failed_attempt_counts_although_pytest_passes_the_test(project):
    run = project.run("-k", "TestRerun")
    assert "still failing: 0" in run.output
    assert run.status == 1
    assert [line for line in run.summary if line.startswith("gate")] == [
        "gate for test_gated.py::TestRerun::test_second_time_lucky FAILED:"
        " 1 of 2 executions passed (50%), and 60% is required"
    ]


def test_only_the_failed_eval_is_forgiven(project, workers):
    arguments = ["-k", "NotForgiven", "--aitest-min-pass-rate=0", "--asyncio-mode=auto"]
    run = project.run(*arguments, *workers)
    assert "5 failed, 1 passed" in run.output
    assert "3 errors" in run.output
    assert "still failing: 6" in run.output
    assert run.summary[-1] == (
        "verdict: FAILED (see the errors above; failures that no gate forgives: 6)"
    )
    early, twice = sorted(run.report.errors)  # So that a merge of shards fails too.
    assert "::test_before_its_run failed without a run: AssertionError" in early
    assert twice.endswith("::test_body_and_cleanup also failed in its cleanup")
    assert run.status == 1


def test_a_collection_error_is_not_forgiven(project):
    project.write("test_broken.py", "import missing_module")
    arguments = ["-k", "test_forgiven", "--continue-on-collection-errors"]
    run = project.run(*arguments, "--aitest-min-pass-rate=0")
    assert run.status == 1
    assert run.report.errors == ["test_broken.py could not be collected"]
    assert run.report.complete is False


def test_a_bad_property_fails_the_command_within_a_gate(project):
    run = project.run("-k", "test_bad_property", "--aitest-min-pass-rate=0.8")
    assert "warning: a pass rate of 0.8 means 0.8%. For 80%, write 80." in run.summary
    assert run.summary[-1] == "verdict: FAILED (see the errors above)"
    assert (run.status, run.report.passed, len(run.report.errors)) == (1, 1, 1)


def test_stopping_early_is_not_forgiven(project):
    run = project.run("-k", "test_forgiven or bad_property", "-x", "--aitest-min-pass-rate=0")
    assert (run.status, run.report.complete) == (1, False)
    assert run.summary[-1].startswith("verdict: FAILED (the suite was cut short")


def test_a_gate_with_nothing_to_count_fails(tmp_path, workers):
    source = """
import pytest
def test_ordinary(): pass
@pytest.mark.skip
@pytest.mark.aitest(min_pass_rate=0)
async def test_eval(copilot_eval): pass
"""
    run = Project(tmp_path, test_it=source).run("--aitest-min-pass-rate=0", *workers)
    assert run.status == 1
    assert run.summary[-2] == "gate FAILED: it has no passed or failed execution to count"
    assert "gate for" not in run.output  # A case that is skipped does not miss its own gate.


def test_the_recipe_for_shards_leaves_marked_cases_to_their_own_gates(project):
    page = Page(ROOT / "docs/ci.md")
    project.write("merge.py", page.files["ci/merge_evidence.py"])
    arguments = "-k", "own_gate", "--aitest-min-pass-rate=0", "--aitest-json=shards/a.json"
    run = project.run(*arguments)
    assert (run.status, run.summary[-2:]) == (
        0,
        [
            "suite's gate not applied: every counted execution has a gate of its own",
            "verdict: passed",
        ],
    )
    assert run_python(project.folder, "merge.py").returncode == 0

    shard = load_suite_report(project.folder / "shards/a.json")
    for entry in shard.tests:
        entry.properties = []
    generate_json(shard, project.folder / "shards/a.json")
    assert "gate FAILED" in run_python(project.folder, "merge.py").stdout


def test_a_status_that_changes_after_the_summary_corrects_the_verdict(tmp_path):
    late = """
import pytest
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_sessionfinish(session):
    yield
    session.exitstatus = 7
"""
    project = Project(tmp_path, conftest=late, test_it="def test_it(): pass")
    run = project.run("--aitest-json=results.json")
    assert run.status == 7
    assert run.output.endswith(f"verdict: FAILED (pytest's exit status is {run.status})\n")


def test_collecting_alone_applies_no_gate(tmp_path):
    project = Project(tmp_path, test_it="def test_it(): pass")
    assert project.run("--collect-only", "--aitest-min-pass-rate=80").status == 0


@pytest.mark.parametrize(
    ("passed", "failed", "minimum", "met"),
    [
        (29, 71, "29", True),  # 29 / 100 * 100 is 28.999999999999996 as a float.
        (2, 1, "66.67", False),
        (2, 1, "66.66666666666666666666666666666666", True),
        (2, 1, "66.66666666666666666666666666666667", False),
        (0, 1, "0", True),
        (99_999, 1, "100", False),
    ],
)
def test_rates_are_compared_exactly(passed, failed, minimum, met):
    gate = Gate(None, Decimal(minimum), passed, passed + failed)
    assert gate.is_met is met
    assert "(100%)" not in gate.describe()

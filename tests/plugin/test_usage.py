"""Mistakes in the options and markers, and where the file goes."""

from argparse import ArgumentTypeError

import pytest

from aitest_evidence import generate_json, load_suite_report
from pytest_skill_engineering.settings import iterations_option, pass_rate_option
from support.evidence import full_report
from support.pytest_project import Project, git

ORDINARY = "def test_it(): pass"


@pytest.mark.parametrize("value", ["0", "-1", "1.5", "many", "", "100001", True, 2.0, None])
def test_bad_iterations(value):
    with pytest.raises(ArgumentTypeError, match="whole number from 1"):
        iterations_option(value)


@pytest.mark.parametrize("value", ["-0.1", "100.01", "nan", "inf", "80%", "", True, None])
def test_bad_pass_rates(value):
    with pytest.raises(ArgumentTypeError, match="percentage from 0 to 100"):
        pass_rate_option(value)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--aitest-iterations=0", "whole number"),
        ("--aitest-min-pass-rate=101", "percentage"),
        ("--aitest-json=.", "it is a folder"),
        ("--aitest-json=new/", "it is a folder"),
        ("--aitest-json=pytest.ini/deeper/out.json", "pytest.ini is not a folder"),
    ],
)
def test_a_bad_option_is_refused_before_any_test(tmp_path, option, message):
    run = Project(tmp_path, test_it=ORDINARY).run(option)
    assert run.status == 4
    assert message in run.output
    assert "passed" not in run.output


def test_a_path_that_does_not_exist_gets_no_verdict_and_changes_no_file(tmp_path):
    saved = tmp_path / "out" / "results.json"
    generate_json(full_report(), saved)
    before = saved.read_bytes()
    run = Project(tmp_path).run("test_missing.py", f"--aitest-resume={saved}")
    assert run.status == 4
    assert "file or directory not found: test_missing.py" in run.output
    assert "aitest" not in run.output.partition("collected")[2]
    assert [file.read_bytes() for file in saved.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("marker", "message", "options"),
    [
        ("iterations=0", "aitest(iterations=): expected a whole number", []),
        ("min_pass_rate=101", "aitest(min_pass_rate=): expected a percentage", ["-n1"]),
        ("3, iteration=2", "but was given 3, iteration=", []),
    ],
)
def test_a_bad_marker_is_a_usage_error(tmp_path, marker, message, options):
    source = f"import pytest\n@pytest.mark.aitest({marker})\n{ORDINARY}"
    run = Project(tmp_path, test_it=source).run(*options)
    assert run.status == 4
    assert "test_it.py::test_it: " in run.output
    assert message in run.output


def test_without_a_run_an_old_file_is_kept_and_called_old(tmp_path):
    project = Project(tmp_path, test_it=ORDINARY)
    project.write("old.json", "old")
    run = project.run("--aitest-json=old.json")
    assert run.status == 0
    assert run.summary == [
        f"no run was captured, so {tmp_path / 'old.json'} was not written."
        " The file there is from an earlier run.",
        "verdict: passed",
    ]
    assert (tmp_path / "old.json").read_text(encoding="utf-8") == "old"


COMMITS = """
from agents import HERE, scripted
from aitest_engine.testing import call, say

async def test_it(copilot_eval):
    commit = "git -c user.name=a -c user.email=a@example.com commit --allow-empty -m Agent"
    step = call("bash", command=f"{commit}; touch new.txt", description="Commit")
    await copilot_eval(scripted(step, say("Done."), working_directory=HERE), "Go.")
"""


def test_the_default_path_and_the_tree_as_it_was_before_the_run(tmp_path):
    project = Project(tmp_path, test_it=COMMITS)
    project.write(".gitignore", "__pycache__/\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(tmp_path, *command)
    run = project.run("-q", "--no-summary", save=False)
    (path,) = (tmp_path / "aitest-reports").iterdir()
    assert f"evidence: {path}" in run.output
    assert "cost: none, since no model was asked" in run.summary
    environment = load_suite_report(path).environment
    assert environment.git_commit == git(tmp_path, "rev-parse", "HEAD~1")
    assert (environment.git_dirty, (tmp_path / "new.txt").exists()) == (False, True)


def test_no_run_starts_if_the_default_path_cannot_be_written(tmp_path):
    project = Project(tmp_path, "endings")
    project.write("aitest-reports", "a file")
    run = project.run("-k", "test_waits", save=False)
    assert run.status == 1
    assert "no run was started: cannot save the evidence" in run.output

"""Mistakes in the options and markers, and where the file goes."""

import subprocess
from argparse import ArgumentTypeError

import pytest

from aitest_evidence import load_suite_report
from pytest_skill_engineering.settings import iterations_option, pass_rate_option
from support.pytest_project import Project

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
        " The file there is from an earlier run."
    ]
    assert (tmp_path / "old.json").read_text(encoding="utf-8") == "old"


def test_the_default_path_and_a_clean_tree(tmp_path):
    project = Project(tmp_path, "endings")
    project.write(".gitignore", "__pycache__/\n")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *identity, *command], cwd=tmp_path, check=True, capture_output=True)
    run = project.run("-k", "test_done", "-q", "--no-summary", save=False)
    (path,) = (tmp_path / "aitest-reports").iterdir()
    assert f"evidence: {path}" in run.output
    assert load_suite_report(path).environment.git_dirty is False


def test_no_run_starts_if_the_default_path_cannot_be_written(tmp_path):
    project = Project(tmp_path, "endings")
    project.write("aitest-reports", "a file")
    run = project.run("-k", "test_waits", save=False)
    assert run.status == 1
    assert "no run was started: cannot save the evidence" in run.output

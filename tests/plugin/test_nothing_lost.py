import os
import re
import signal

import pytest

from aitest_evidence import load_suite_report, recover_suite_report
from support.pytest_project import Project

SECRET = "hunter-7f3a9c1e5b2d8046"
ALONE_AND_ON_A_WORKER = pytest.mark.parametrize("workers", [[], ["-n1"]], ids=["alone", "worker"])


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "endings")


def choose(test):
    return ["-k", f"test_done or {test} or test_after"]


def endings(report):
    return [
        (entry.name.partition("::test_")[2], entry.outcome, entry.eval_result.stop_reason)
        for entry in report.tests
    ]


def waiting(project, *arguments):
    process = project.start(*choose("test_waits"), *arguments)
    project.wait_for(process, "in-flight")
    return process


# `uv run` and impatient people repeat a signal. This one arrives at the worst moment.
ECHOES = """
import signal, pytest

@pytest.hookimpl(wrapper=True)
def pytest_keyboard_interrupt():
    signal.raise_signal(signal.SIGINT)
    yield
"""
DONE = ("done", "passed", "completed")
CUT = [DONE, ("waits", "failed", "completed"), ("waits", "failed", "interrupted")]


@ALONE_AND_ON_A_WORKER
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM)],
    ids=["ctrl-c", "term to pytest", "term to its group"],
)
def test_a_signal_publishes_everything(project, workers, send, number):
    project.write("conftest.py", ECHOES)
    process = waiting(project, "--aitest-min-pass-rate=0", *workers)
    send(process.pid, number)
    run = project.finish(process)
    assert run.status == 2, run.output
    assert endings(run.report) == CUT
    assert run.report.complete is False
    last = run.report.tests[-1]
    assert last.error.startswith("The test did not finish")
    assert last.eval_result.turns[0].content == "Second."
    assert [name for name, _ in last.properties] == ["key"]
    assert run.journals == []
    assert f"evidence (incomplete): {project.folder / 'out' / 'results.json'}" in run.summary


def test_an_interruption_that_no_hook_hears_of_is_not_complete(project):
    project.write(
        "conftest.py",
        ECHOES.replace("signal.raise_signal(signal.SIGINT)", "raise KeyboardInterrupt"),
    )
    run = project.run(*choose("test_exits"))
    assert run.status != 0
    assert endings(run.report) == [DONE, ("exits", "failed", "completed")]
    assert run.report.complete is False
    assert run.summary[-1] == "verdict: FAILED (the suite was cut short)"


@ALONE_AND_ON_A_WORKER
def test_pytest_exit_publishes_everything(project, workers):
    run = project.run(*choose("test_exits"), *workers)
    assert run.status == 2
    assert endings(run.report)[:2] == [DONE, ("exits", "failed", "completed")]
    assert "out of budget" in run.entry("test_exits").error
    assert run.report.complete is False


def test_after_a_kill_the_journal_has_the_runs_and_is_left_alone(project):
    process = waiting(project)
    process.kill()
    (journal,) = project.finish(process).journals
    before = journal.read_text(encoding="utf-8")
    assert endings(recover_suite_report(journal)) == CUT[:2]
    assert SECRET not in before

    later = project.run("-k", "test_after")
    assert later.status == 0
    assert later.summary[0].startswith(f"unpublished runs: {journal} ")
    assert later.journals == [journal]
    assert journal.read_text(encoding="utf-8") == before


def test_a_worker_journals_its_run_when_the_controller_is_killed(project):
    process = waiting(project, "-n1")
    process.kill()
    (journal,) = project.finish(process).journals  # The output ends when the worker does.
    assert endings(recover_suite_report(journal)) == CUT


def test_a_dead_worker_loses_no_run_although_no_folder_is_shared(project, tmp_path_factory):
    remote = [project.remote_worker(tmp_path_factory.mktemp("host")), "--dist=load"]
    run = project.run(*choose("test_dies"), "--aitest-min-pass-rate=0", *remote)
    assert run.status == 1
    after = ("after", "passed", "completed")
    assert endings(run.report) == [DONE, ("dies", "failed", "completed"), after]
    assert run.report.complete is False
    assert run.report.errors[0].startswith("Worker gw0 was lost")


@ALONE_AND_ON_A_WORKER
def test_a_timeout_that_ends_the_process_publishes_everything(project, workers):
    run = project.run("-k", "test_done or test_overruns", *workers)
    assert run.status == 1
    assert endings(run.report) == [DONE, ("overruns", "failed", "interrupted")]
    assert "pytest-timeout" in run.entry("test_overruns").error
    assert run.report.complete is False


def test_a_failed_save_fails_the_command_and_keeps_the_journal(project):
    run = project.run(*choose("test_blocks_the_file"), "--aitest-min-pass-rate=0")
    assert run.status == 1
    (journal,) = run.journals
    assert recover_suite_report(journal).passed == 3
    assert f"Every run is in {journal}: read it with recover_suite_report." in run.summary
    assert run.summary[-1] == "verdict: FAILED (the evidence could not be saved)"


def test_without_its_folder_the_evidence_goes_to_a_temporary_one(project, tmp_path_factory):
    spare = tmp_path_factory.mktemp("spare")
    run = project.run(*choose("test_blocks_the_folder"), env={"TMPDIR": str(spare)})
    assert run.status == 1
    assert load_suite_report(re.search("saved to (.*) instead", run.output)[1]).passed == 3

import shutil

import pytest

from support.pytest_project import Project

REPLAY = "--aitest-replay=recording.json"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("challenged"), "challenged")
    assert made.run().status == 0
    shutil.move(made.folder / "out/results.json", made.folder / "recording.json")
    return made


def test_the_challenge_names_each_weak_test(project, workers):
    (project.folder / "switched").unlink()
    # On one worker, or chance would decide which test is last and has its fixture set up again.
    run = project.run(REPLAY, "--aitest-challenge", *workers, *["--dist=loadfile"] * bool(workers))
    lines = [line.partition("::")[2] or line.partition("). ")[0] for line in run.summary]
    start = lines.index("challenge: 4 cases tried against the sham models, 2 exempt")
    assert lines[start + 1].startswith("NOT CHALLENGED")
    assert lines[start + 2] == "test_cannot_run_twice: RuntimeError: The port is taken."
    assert [line[-8:] if " " in line else line for line in lines[start + 3 : -1]] == [
        *('." (idle', "test_checks_nothing"),
        *("(failing", "test_checks_the_call"),
        *("claiming", "test_checks_the_words"),
    ]
    assert run.summary[-1] == (
        "verdict: FAILED (a test passed without the work being done;"
        " a test could not be challenged)"
    )
    assert (run.status, "failed" in run.output.splitlines()[-1]) == (1, False), run.output
    assert (project.folder / "switched").read_text() == "x" * 6  # By the replays alone.
    assert {entry.outcome for entry in run.report.tests} == {"passed"}
    assert not any(call.injected for e in run.report.tests for call in e.eval_result.all_tool_calls)
    assert run.entries("test_checks_nothing")[0].properties == [("seen", "It is on.")]


def test_a_wider_fixtures_run_is_found_whichever_test_needs_it_first(project):
    run = project.run(REPLAY, "--aitest-challenge", "-k", "the_lamp or the_words")
    assert run.status == 0, run.output
    assert "test_checks_the_lamp is exempt, since a wider fixture drifted" in run.output
    assert [entry.fixture for entry in run.report.tests] == [
        None,
        "test_challenged.py::shared",
        None,
    ]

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
    run = project.run(REPLAY, "--aitest-challenge", *workers)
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
    assert "challenge: 2 cases tried against the sham models, 0 exempt" in run.summary
    assert [entry.fixture for entry in run.report.tests] == [
        None,
        "test_challenged.py::shared",
        None,
    ]


def lives_and_verdicts(run):
    log = run.folder / "lives"
    lives = log.read_text().splitlines()
    log.unlink()
    return lives, [
        (e.name, e.fixture, e.outcome, e.error, e.failure and e.failure.phase, e.properties)
        for e in run.report.tests
    ]


def test_wider_fixtures_live_and_end_as_without_the_challenge(tmp_path):
    project = Project(tmp_path, "scopes")
    lives, verdicts = lives_and_verdicts(project.run("--aitest-record=recording.json"))
    assert [outcome for _, _, outcome, *_ in verdicts] == ["passed"] * 3 + ["failed"] * 2 + [
        "passed"
    ] * 2
    run = project.run(REPLAY, "--aitest-challenge")
    with_shams = "\n".join(lives).replace("+own\n-own", "\n".join(["+own\n-own"] * 4))
    assert lives_and_verdicts(run) == (with_shams.splitlines(), verdicts)
    assert "challenge: 4 cases tried against the sham models, 0 exempt" in run.summary
    assert run.entries("test_repeated")[1].failure.file == "test_scopes.py"
    assert ("6 passed, 2 errors" in run.output, "test_in_a_subtest" in run.output) == (True, False)
    for shown in ("test_repeated[iter-2] (teardown)", "It will not close.", "It said Fine."):
        assert shown in run.output
    assert "It said Done." not in run.output

    # A sham's failure must neither stop the command nor look like the cause for a rerun.
    run = project.run(REPLAY, "--aitest-challenge", "-x", "--reruns=1", "-k", "the_loop")
    wider = [line for line in lives_and_verdicts(run)[0] if "own" not in line]
    assert wider == ["+session", "+module a", "-module a", "+module b", "-module b", "-session"]
    assert "2 passed" in run.output
    assert run.summary[-1] == "verdict: FAILED (a test passed without the work being done)"


COMPLAINTS = """
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    item.config.complaints = []
    yield
    assert not item.config.complaints
"""


def test_the_shams_hide_no_error_and_no_weakness(tmp_path):
    project = Project(tmp_path, "disturbed", conftest=COMPLAINTS)
    recorded = project.run("--aitest-record=recording.json")
    run = project.run(REPLAY, "--aitest-challenge")
    for each in (recorded, run):
        assert [entry.outcome for entry in each.report.tests[:4]] == ["failed"] * 2 + ["passed"] * 2
    assert run.output.count("The sham models ran with this test's wider fixtures") == 2
    named = [line.partition("::TestWeak::")[2] for line in run.summary if "::TestWeak" in line]
    assert named == [
        "test_with_a_cleanup_that_works_once: IndexError: pop from empty list",
        "test_with_a_cleanup_that_skips",
    ]

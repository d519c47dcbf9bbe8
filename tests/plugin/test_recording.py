"""One suite, run alone and on workers that each have a folder of their own."""

import re

import pytest

from support.pytest_project import SUITES, Project

SECRET = "hunter-7f3a9c1e5b2d8046-zebra-quartz-91c4e7"
TOKEN = "tok_5d41402abc4b2a76b9719d911017c592"
PRICES = '[models]\n"priced" = { input = 1.0, output = 2.0 }\n'


@pytest.fixture(scope="module", params=["alone", "remote workers"])
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), "recording")
    project.write("pricing.toml", PRICES)
    arguments = ["--junitxml=junit.xml", "--color=no", "-rA", "--strict-markers"]
    if request.param != "alone":
        arguments += [project.remote_worker(tmp_path_factory.mktemp("host")) for _ in range(2)]
        arguments += ["--dist=loadgroup"]
    return project.run(*arguments, env={"SHOP_API_TOKEN": TOKEN})


def prompts(entries):
    return [entry.eval_result.turns[0].content for entry in entries]


def test_a_passed_entry(run):
    entry = run.entry("test_saves_the_note")
    assert entry.name == entry.nodeid
    assert entry.name.endswith("test_recording.py::TestNotes::test_saves_the_note")
    assert (entry.outcome, entry.error, entry.failure, entry.iteration) == ("passed", *[None] * 3)
    assert entry.properties == [("verification", {"observed": "Ready", "passed": True})]
    assert (entry.docstring, entry.class_docstring) == ("It writes the file.", "About notes.")
    assert (entry.eval_name, entry.model, entry.redactions) == ("notes", "priced", [])
    assert entry.eval_result.tool_was_called("create")
    assert entry.eval_result.cost_usd == pytest.approx(0.0032)


def test_the_file_is_whole_and_in_collection_order(run):
    source = (SUITES / "recording.py").read_text(encoding="utf-8")
    defined = re.findall(r"def (test_\w+)", source)
    saved = dict.fromkeys(entry.name.rpartition("::")[2] for entry in run.report.tests)
    assert list(saved) == [n for n in defined if n not in ("test_ordinary", "test_kept_out")]
    assert run.report.complete
    assert run.report.environment.runtime
    assert run.journals == []
    assert run.status == 1


@pytest.mark.parametrize(
    "test", ["test_fresh_directory", "test_bad_call", "test_fetches_the_fixture_itself"]
)
def test_what_the_suite_checks_itself(run, test):
    assert run.entry(test).outcome == "passed", run.entry(test).error


def test_a_test_cannot_change_its_evidence(run):
    assert prompts(run.entries("test_changes_its_result")) == ["Go."]


def test_a_failure_keeps_its_whole_message_and_place(run):
    entry = run.entry("test_fails")
    assert entry.error == "AssertionError: first line\n" + "long " * 500 + "\nlast line"
    assert (entry.failure.phase, entry.failure.file) == ("call", "test_recording.py")
    lines = (SUITES / "recording.py").read_text(encoding="utf-8").splitlines()
    assert "first line" in lines[entry.failure.line - 1]
    assert "json.loads" in lines[run.entry("test_fails_in_a_library").failure.line - 1]


def test_a_failure_shows_its_trace(run):
    trace = run.output.partition(" aitest run: bank, scripted ")[2].splitlines()[1:6]
    assert trace[:2] == [
        "prompt  What is my balance?",
        'call    balance {"account": "7"} -> ok, "12 euros"',
    ]
    assert re.match(r'call    balance {"account": "8"} -> failed, ".*no such account', trace[2])
    assert trace[3:] == [r"reply   It is\n13 euros.", "stop    completed"]


def test_outcomes_are_final_after_cleanup(run):
    entry = run.entry("test_cleanup_fails")
    assert (entry.outcome, entry.failure.phase) == ("failed", "teardown")
    assert "cleanup broke" in entry.error
    assert "so did this" in entry.error
    assert entry.properties == [("cleaned", False)]


def test_runs_from_fixtures_are_saved(run):
    entry = run.entry("test_setup_fails")
    assert (entry.outcome, entry.failure.phase) == ("failed", "setup")
    entries = run.entries("test_runs_in_fixtures")
    assert prompts(entries) == ["Once for the module.", "Tidy up."]
    assert [entry.outcome for entry in entries] == ["passed", "passed"]


def test_skips_and_expected_failures(run):
    skipped, expected = run.entry("test_skips"), run.entry("test_xfails")
    assert (skipped.outcome, skipped.error, skipped.failure) == ("skipped", None, None)
    assert (expected.outcome, expected.error) == ("skipped", "AssertionError: as expected")


def test_gathered_runs_keep_their_order_and_their_own_ends(run):
    results = [entry.eval_result for entry in run.entries("test_gather")]
    assert [(result.stop_reason, result.final_response) for result in results] == [
        ("completed", "first"),
        ("timeout", None),
        ("completed", "third"),
    ]


@pytest.mark.parametrize("test", ["test_cancels", "test_leaves_a_run_going", "test_times_out"])
def test_a_run_that_its_test_gave_up_is_saved(run, test):
    entry = run.entry(test)
    assert entry.eval_result.stop_reason == "interrupted"
    assert prompts([entry]) == ["Never ends."]
    assert entry.outcome == ("failed" if test == "test_times_out" else "passed")


def test_each_message_of_a_conversation_is_an_entry(run):
    first, second = run.entries("test_conversation")
    assert (first.outcome, first.execution_id) == ("passed", second.execution_id)
    assert first.eval_result.attachments == ["a.txt"]
    assert [e.eval_result.final_response for e in (first, second)] == ["Hello.", "Goodbye."]
    assert run.entry("test_first_message").eval_result.final_response == "One."
    assert run.entry("test_leaves_another_run_going").eval_result.stop_reason == "interrupted"
    assert run.entry("test_second_message").eval_result.final_response == "Two."


def test_a_failure_to_close_a_conversation_reaches_its_last_entry(run):
    entry = run.entry("test_conversation_is_not_cleaned_up")
    assert (entry.outcome, entry.eval_result.stop_reason) == ("passed", "cleanup_error")


def test_subtests(run):
    entries = run.entries("test_subtests")
    assert [entry.outcome for entry in entries] == ["failed"] * 3
    assert "(word='bad'): AssertionError: assert 'bad' == 'good'" in entries[0].error
    assert "prompt  Say bad." in run.output
    assert "prompt  Say good." not in run.output
    assert run.entry("test_skipped_subtest").outcome == "passed"


def test_a_rerun_keeps_its_failed_attempt(run):
    first, second = run.entries("test_rerun")
    assert (first.outcome, first.properties) == ("failed", [("attempt", 1)])
    assert (second.outcome, second.properties) == ("passed", [("attempt", 2)])
    assert first.execution_id != second.execution_id


def test_properties_that_are_not_json_are_named(run):
    saved = dict(run.entry("test_properties").properties)
    assert saved["fine"] == {"pair": [1, 2.5], "none": None, "colour": "red"}
    assert saved["deep"]["kept"] == 1
    expected = [
        "'before': value is a pathlib.",
        "'deep': value['rows'][0]['score'] is the float nan",
        "'tags': value[0] is a set",
        "'tower': value[0][0]",
    ]
    for error, start in zip(run.report.errors, expected, strict=True):
        assert f"::test_properties: property {start}" in error
        assert f"error: {error}" in run.summary


def test_no_secret_is_printed_or_saved(run):
    written = [run.folder / "junit.xml", run.folder / "out" / "results.json"]
    for text in (run.output, *(path.read_text(encoding="utf-8") for path in written)):
        for part in (SECRET[:9], SECRET[-9:], TOKEN[:9], TOKEN[-9:]):
            assert part not in text
    assert "printed" in run.output
    entry = run.entry("test_secrets")
    assert entry.redactions[0] == "error"
    assert [path.startswith("properties") for path in entry.redactions[1:]] == [True, True]


def test_captured_text_is_inert_in_the_terminal_and_whole_in_the_file(run):
    assert not re.search(r"[\x00\x07\x1b]", run.output)
    assert "\n::error::" not in run.output
    assert r"reply   \x1b]0;owned\x07\x1b[2J\x00\n::error::fake" in run.output
    assert "\x1b]0;owned\x07\x1b[2J\x00" in run.entry("test_escapes").error


def test_junit_properties(run):
    assert run.junit_properties("test_saves_the_note") == {
        "verification": "{'observed': 'Ready', 'passed': True}",
        "aitest.agent.name": "notes",
        "aitest.model": "priced",
        "aitest.tokens.input": "3000",
        "aitest.tokens.output": "100",
        "aitest.tokens.total": "3100",
        "aitest.cost_usd": "0.0032",
        "aitest.turns": "4",
        "aitest.tools.called": "create",
        "aitest.success": "true",
    }
    assert run.junit_properties("test_runs_in_fixtures")["aitest.tokens.total"] == "220"
    assert run.junit_properties("test_ignores_a_broken_run")["aitest.success"] == "false"
    assert run.junit_properties("test_ordinary") == {"count": "1"}


def test_junit_leaves_unknown_values_out(run):
    assert "aitest.cost_usd" not in run.junit_properties("test_unpriced")
    assert not re.search("tokens|cost", " ".join(run.junit_properties("test_unknown_usage")))


def test_the_summary(run):
    report, summary = run.report, "\n".join(run.summary)
    outcomes = f"{report.passed} passed, {report.failed} failed, 2 skipped"
    assert run.summary[0] == f"{report.total} runs ({report.total} scripted): {outcomes}"
    assert re.search(r"tokens: at least [\d,]+ \(unknown for \d+ runs?\)", summary)
    assert re.search(r"cost: at least \$0\.0\d+ .*no price in pricing.toml for .*mystery", summary)
    assert re.search(r"passed, although .* \(execution_error\): .*::test_ignores_a_bro", summary)
    assert re.search(r"did not complete: 2 of \d+ \(1 interrupted, 1 startup_error\)", summary)
    assert run.summary[-2] == f"evidence: {run.folder / 'out' / 'results.json'}"
    assert run.summary[-1].startswith("verdict: FAILED (see the errors above; failures: ")


def test_both_sides_of_a_comparison_start_from_the_same_files(run):
    entries = run.entries("test_comparison")
    assert [entry.eval_name for entry in entries] == ["old (baseline)", "new (treatment)"] * 2
    assert [e.eval_result.configuration["name"] for e in entries] == ["old", "new"] * 2
    assert len({entry.execution_id for entry in entries}) == 1
    folders = ["baseline", "treatment", "baseline-2", "treatment-2"]
    for entry in entries:
        assert dict(entry.properties) == {
            "folders": folders,
            "files": [["by-old", "seed.txt"], ["by-new", "seed.txt"]] * 2,
            "source": sorted([*folders, "seed.txt"]),
        }


def test_a_comparison_lays_no_template_over_a_link(run):
    for entry in run.entries("test_comparison_over_a_link"):
        assert entry.outcome == "passed", entry.error
        assert "workspace_template would overwrite" in entry.eval_result.error


def test_the_second_side_runs_after_the_first_fails(run):
    entries = run.entries("test_comparison_with_a_broken_side")
    assert [entry.eval_result.stop_reason for entry in entries] == ["startup_error", "completed"]
    assert [entry.outcome for entry in entries] == ["failed", "failed"]
    assert entries[0].error.startswith(("AssertionError: assert False", "assert False"))

"""Errors whose words decide something. Each literal is in saved files, and must never change."""

import pytest

from aitest_engine.capture import known_gaps as gaps
from aitest_engine.capture.endings import bad_ending
from aitest_engine.models.replay.validity import first_flaw
from aitest_evidence import ModelFailure, TestReport, build_suite_report, compare_reports
from aitest_evidence.error_texts import with_status
from support.evidence import make_result

REMINDER = "The run ended before the runtime reported its reminder of the deferred tools"


def of_a_call(name, gap):
    return gaps.OF_A_CALL.format(name=name, call_id="c1", gap=gap)


@pytest.mark.parametrize(
    ("saved", "written", "replays_after"),
    [
        (REMINDER, gaps.UNREPORTED_REMINDER, ["completed", "stopped"]),
        (
            "The call of play (c1): binary content of type audio/wav is not kept",
            of_a_call("play", gaps.BINARY_NOT_KEPT.format(media_type="audio/wav")),
            ["completed", "stopped"],
        ),
        (
            "A request of the server 'p' for sampling was too long for the runtime's log",
            gaps.LONG_REQUEST.format(server="p", kind="sampling"),
            ["completed", "stopped"],
        ),
        (
            "The call of task (c1): it did not complete",
            of_a_call("task", gaps.INCOMPLETE_CALL),
            ["stopped"],
        ),
        ("The call of bash (c1): it did not complete", of_a_call("bash", gaps.INCOMPLETE_CALL), []),
    ],
)
def test_which_gaps_a_replay_bears(saved, written, replays_after):
    def flaw(gap, ending):
        fields = {"source": "live", "input_digests": {}, "evidence_complete": False}
        return first_flaw(make_result(capture_errors=[gap], stop_reason=ending, **fields))

    for gap in (saved, written, f"In the subagent clerk: {saved}"):
        assert [end for end in ("completed", "stopped") if not flaw(gap, end)] == replays_after
    assert [gaps.hides_no_call(gap) for gap in (saved, written)] == [saved == REMINDER] * 2


@pytest.mark.parametrize(
    ("ending", "error", "status", "error_of_the_test", "is_outage"),
    [
        ("execution_error", "The provider broke off the model's last reply (x).", None, "", True),
        (*bad_ending("error"), None, "", True),
        ("execution_error", "Slow down. (HTTP 429)", 429, "", True),
        ("execution_error", with_status("Slow down, request a4291.", 429), 429, "", True),
        ("execution_error", "A hook failed.", 429, "", False),
        ("interrupted", "", None, "Failed: Timeout (>1.0s) from pytest-timeout.", False),
        ("interrupted", "", None, "TimeoutError", False),
        ("interrupted", "", None, "AssertionError", True),
    ],
)
def test_which_errors_are_outages(ending, error, status, error_of_the_test, is_outage):
    failures = [ModelFailure(model="small", status_code=status, message="No.")] * bool(status)
    run = make_result(source="live", stop_reason=ending, error=error, model_failures=failures)
    entry = TestReport(name="a", outcome="failed", error=error_of_the_test, eval_result=run)
    changes = compare_reports(build_suite_report([], "old"), build_suite_report([entry], "new"))
    assert changes.outages_left_out == is_outage

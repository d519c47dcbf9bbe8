import sys

import pytest

import aitest_evidence as ev
from support.evidence import make_call, make_result, make_skills, make_subagent, make_usage


def with_child(child, status="completed", **fields):
    return make_result(subagent_invocations=[make_subagent(child, status=status)], **fields)


def test_tool_helpers_cover_the_agents_own_calls():
    first = make_call(arguments={"name": "Ann", "tags": [1]}, mcp_server="bank", mcp_tool="balance")
    second = make_call(arguments={"name": "Bo", "limit": None})
    child = make_subagent(make_result(make_call("view")))
    result = make_result(first, make_call("bank-pay"), second, subagent_invocations=[child])
    assert result.tool_names_called == {"bank-balance", "bank-pay"}
    assert not result.tool_was_called("view")
    assert result.tool_calls_for("bank-balance") == [first, second]
    assert result.tool_call_count("bank-balance") == 2
    assert result.tool_call_arg("bank-balance", "name") == "Ann"
    assert result.tool_call_arg("view", "path") is None
    assert result.tool_was_called_with("bank-balance", name="Ann", tags=[1])
    assert result.tool_was_called_with("bank-balance", limit=None)
    assert not result.tool_was_called_with("bank-balance", name="Ann", limit=None)
    assert result.tool_was_called_from_server("bank", "balance")
    assert not result.tool_was_called_from_server("bank", "pay")


def test_responses():
    assert make_result().all_responses == ["12 euros."]
    assert make_result().final_response == "12 euros."
    assert make_result(turns=[]).final_response is None


@pytest.mark.parametrize(
    ("fields", "complete"),
    [
        ({"result": ""}, True),
        ({"result": None, "image_content": b"x"}, True),
        ({"result": None, "success": False, "error": "no"}, True),
        ({"result": None}, False),
        ({"completion_received": False, "success": None}, False),
    ],
)
def test_a_calls_evidence(fields, complete):
    assert make_call(**fields).evidence_complete is complete


@pytest.mark.parametrize(
    ("fields", "totals"),
    [
        ({}, (10, 2, 12)),
        ({"token_usage": dict.fromkeys(["prompt", "completion", "total"])}, (None, None, None)),
        ({"token_usage": {"prompt": 0, "completion": 0, "total": 0}, "usage": []}, (0, 0, 0)),
        ({"usage": [make_usage(), make_usage(output_tokens=None)]}, (10, None, None)),
    ],
)
def test_a_total_with_an_unknown_part_is_none(fields, totals):
    result = make_result(**fields)
    assert (result.total_input_tokens, result.total_output_tokens, result.total_tokens) == totals


def test_absence_passes_for_what_was_offered_and_unused():
    result = with_child(make_result(offered=["view"]), skill_discovery=make_skills())
    result.assert_tool_not_called("bank-balance")
    result.assert_tool_not_called("view")
    result.assert_skill_not_invoked("refunds")
    with pytest.raises(AssertionError, match=r"never offered.*Did you mean 'bank-balance'"):
        result.assert_tool_not_called("balance")
    with pytest.raises(AssertionError, match=r"never offered.*Did you mean 'refunds'"):
        result.assert_skill_not_invoked("refudns")


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (make_result(success=False, stop_reason="timeout"), r"did not complete \(timeout\)"),
        (make_result(evidence_complete=False, capture_errors=["lost"]), "incomplete.*lost"),
        (make_result(evidence_complete=None), "incomplete"),
        (with_child(None), "subagent 'clerk' is incomplete"),
        (with_child(make_result(), "started"), "subagent 'clerk' is incomplete"),
        (with_child(make_result(evidence_complete=False)), "subagent 'clerk' is incomplete"),
        (
            with_child(make_result(success=False, stop_reason="reply_blocked"), "failed"),
            r"subagent 'clerk', the run did not complete \(reply_blocked\)",
        ),
        (make_result(offered=["view"]), "never offered"),
    ],
)
def test_absence_needs_whole_evidence(result, cause):
    result.skill_discovery = make_skills()
    with pytest.raises(AssertionError, match=cause):
        result.assert_tool_not_called("bank-balance")
    with pytest.raises(AssertionError, match=cause):
        result.assert_skill_not_invoked("refunds")


def test_a_denied_call_deep_in_a_subagent_is_a_call():
    result = with_child(with_child(make_result(make_call(denied=True, success=False))))
    with pytest.raises(AssertionError, match="subagent 'clerk/clerk' called it"):
        result.assert_tool_not_called("bank-balance")


USED = [ev.SkillInvocation(name="refunds", path=None, turn=1)]


@pytest.mark.parametrize(
    ("result", "skill", "cause"),
    [
        (with_child(make_result(skill_invocations=USED)), {}, "'clerk' invoked it"),
        (make_result(make_call("skill", arguments={"skill": "refunds"})), {}, "invoked it"),
        (make_result(make_call("view", arguments={"path": r"refunds\SKILL.md"})), {}, "its file"),
        (make_result(), {"enabled": False}, "never offered"),
        (make_result(), {"description_sent": False}, "never offered its description"),
    ],
)
def test_a_skills_absence_is_no_accident(result, skill, cause):
    result.skill_discovery = make_skills(**skill)
    with pytest.raises(AssertionError, match=cause):
        result.assert_skill_not_invoked("refunds")


@pytest.fixture
def live(tmp_path):
    (tmp_path / "work" / "sub").mkdir(parents=True)
    (tmp_path / "work" / "sub" / "note.txt").write_bytes("\ufeffPrêt\r\n".encode())
    (tmp_path / "outside.txt").write_bytes(b"private")
    result = make_result()
    result.bind_workspace(tmp_path / "work")
    return result


def test_file_helpers_read_the_working_directory(live, tmp_path):
    note = tmp_path / "work" / "sub" / "note.txt"
    assert live == make_result()
    assert live.working_directory == tmp_path / "work"
    assert live.file("sub/note.txt") == live.file(note) == "Prêt\n"
    assert (live.file_exists("sub"), live.file_exists("note.txt")) == (True, False)
    assert live.files_matching("**/*") == live.files_matching("**") == [note]


def test_file_helpers_stay_inside_it(live, tmp_path):
    for read in (live.file, live.file_exists, live.files_matching):
        for path in ("../outside.txt", str(tmp_path / "outside.txt")):
            with pytest.raises(ev.EvidenceError, match="working directory"):
                read(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_file_helpers_follow_no_link_out(live, tmp_path):
    (tmp_path / "work" / "link.txt").symlink_to(tmp_path / "outside.txt")
    assert live.files_matching("*.txt") == []
    with pytest.raises(ev.EvidenceError, match="outside the working directory"):
        live.file("link.txt")


def test_file_helpers_need_a_live_result_and_its_directory(live, tmp_path):
    loaded = make_result(configuration={"working_directory": str(tmp_path)})
    assert loaded.working_directory == tmp_path
    (tmp_path / "work").rename(tmp_path / "gone")
    for result in (loaded, live):
        for read in (result.file, result.file_exists, result.files_matching):
            with pytest.raises(ev.EvidenceError, match="file_changes"):
                read("outside.txt")


def test_grading_formats_what_it_is_given():
    grading = ev.export_grading(make_result(make_call()), ["a", "b"], [True, False], ["saw", "no"])
    assert grading == {
        "expectations": [
            {"text": "a", "passed": True, "evidence": "saw"},
            {"text": "b", "passed": False, "evidence": "no"},
        ],
        "summary": {"passed": 1, "failed": 1, "total": 2, "pass_rate": 0.5},
        "execution_metrics": {"tool_calls": 1, "turns": 3, "duration_ms": 5.0, "success": True},
    }
    assert ev.export_grading(make_result(), [], [])["summary"]["pass_rate"] is None


def test_grading_does_not_guess():
    with pytest.raises(ValueError, match="2 expectations but 1"):
        ev.export_grading(make_result(), ["a", "b"], [True])
    with pytest.raises(TypeError, match=r"expectation_results\[0\] is a str"):
        ev.export_grading(make_result(), ["a"], ["False"])


@pytest.mark.parametrize(
    ("given", "expected", "matches"),
    [
        (1, True, False),
        (False, 0, False),
        ({"a": [1]}, {"a": [True]}, False),
        ({"a": [True]}, {"a": [True]}, True),
        (1, 1.0, True),
        (0.3, pytest.approx(0.1 + 0.2), True),
    ],
)
def test_a_boolean_argument_is_no_number(given, expected, matches):
    result = make_result()
    result.turns = [ev.Turn(role="assistant", content="", tool_calls=[make_call("set")])]
    result.all_tool_calls[0].arguments = {"value": given}
    assert result.tool_was_called_with("set", value=expected) is matches


def test_asserting_a_result_fails_unless_it_completed():
    assert make_result()
    with pytest.raises(AssertionError, match=r"did not complete \(timeout\).*Too slow"):
        assert make_result(success=False, stop_reason="timeout", error="Too slow.")

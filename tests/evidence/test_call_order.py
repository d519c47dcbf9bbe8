import pytest

import aitest_evidence as ev
from support.evidence import make_call, make_result, make_subagent


def run(replies, **fields):
    """Each word is a reply, and each letter a call."""
    turns = [
        ev.Turn(role="assistant", content="", tool_calls=list(map(make_call, reply)))
        for reply in replies.split()
    ]
    return make_result(turns=turns, offered=["a", "b", "c", "balance"], **fields)


@pytest.mark.parametrize(
    ("replies", "names"),
    [
        ("a", "a"),
        ("a b", "ab"),
        ("c a c b c", "ab"),
        ("b a b", "ab"),
        ("ab ab", "ba"),
        ("a a", "aa"),
    ],
)
def test_other_calls_may_come_between(replies, names):
    run(replies).assert_tools_called_in_order(*names)


@pytest.mark.parametrize(
    ("replies", "names", "reason"),
    [
        ("b ac", "ab", "came after 'a'.\nIts calls, one reply to a line:\n  1. b\n  2. a, c"),
        ("a", "aa", "no call of 'a' came after 'a'"),
        ("a c b", "abc", "no call of 'c' came after 'b'"),
        ("ab", "ab", "'b' was in the same reply as 'a'"),
        ("aa", "aa", "'a' was in the same reply as 'a'"),
        ("", "a", "never called 'a'.\nIt made no calls."),
        ("a", ["a", "balanse"], "Did you mean 'balance'?"),
        ("c " * 60, "a", "  50. c\n  and 10 more"),
    ],
)
def test_a_failure_gives_the_cause_and_the_calls(replies, names, reason):
    with pytest.raises(AssertionError) as failure:
        run(replies).assert_tools_called_in_order(*names)
    assert reason in str(failure.value)


def test_a_subagents_calls_are_its_own():
    result = run("a", subagent_invocations=[make_subagent(run("b"))])
    with pytest.raises(AssertionError, match="never called 'b'"):
        result.assert_tools_called_in_order("a", "b")


def test_a_failure_says_that_the_run_was_cut_short():
    with pytest.raises(AssertionError, match=r"did not complete \(timeout\)"):
        run("a", success=False, stop_reason="timeout").assert_tools_called_in_order("a", "b")


@pytest.mark.parametrize("names", [(), (["a", "b"],)])
def test_it_needs_names(names):
    with pytest.raises(TypeError, match="each name as an argument"):
        run("a b").assert_tools_called_in_order(*names)

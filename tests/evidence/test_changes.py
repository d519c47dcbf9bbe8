import random

import pytest

import aitest_evidence as ev
from aitest_evidence.views.chance import SUITE_LEVEL, Count, level_for_each, p_of_drop, within
from support.evidence import make_result

STEADY = {f"steady {number}": "ppp" for number in range(15)}


def report(outcomes, model="small", **fields):
    """Each case's executions as letters: p for passed, f for failed."""
    entries = [
        ev.TestReport(
            name=name,
            outcome="passed" if letter == "p" else "failed",
            model=model,
            execution_id=f"{model} {name} {number}",
            eval_result=make_result(**fields),
        )
        for name, letters in outcomes.items()
        for number, letter in enumerate(letters)
    ]
    return ev.build_suite_report(entries, "suite")


@pytest.mark.parametrize(("now", "regressed"), [("fff", True), ("ppf", False), ("pff", False)])
def test_one_case_among_steady_ones(now, regressed):
    old = report(
        {**STEADY, "case": "ppp", "gone": "p"}, input_digests={"prompt": "a", "model": "m"}
    )
    new = report({**STEADY, "case": now, "new": "f"}, input_digests={"prompt": "b", "model": "m"})
    changes = ev.compare_reports(old, new)
    case = changes.cases[-1]
    assert (case.old, case.new, case.changed_inputs) == ((3, 3), (now.count("p"), 3), ["prompt"])
    assert (changes.regressed, changes.new_cases, changes.gone_cases) == (
        regressed,
        ["new"],
        ["gone"],
    )
    assert not ev.compare_reports(new, old).regressed


def test_small_drops_in_many_cases_are_a_regression_of_the_suite():
    changes = ev.compare_reports(report(STEADY), report(dict.fromkeys(STEADY, "ppf")))
    assert (changes.suite_regressed, changes.regressions) == (True, [])
    assert changes.p_value == pytest.approx(0.5**15)


FAILURE = [ev.ModelFailure(model="small", status_code=500, message="Down.")]
RESET = [ev.ModelFailure(model="small", status_code=None, message='"Connection reset"')]
SILENT = [ev.ModelFailure(model="small", status_code=None, message=None)]
REFUSAL = [ev.ModelFailure(model="small", status_code=400, message="Invalid schema for function.")]


@pytest.mark.parametrize(
    ("fields", "counted"),
    [
        ({"source": "replay"}, False),
        ({"stop_reason": "startup_error"}, False),
        ({"stop_reason": "interrupted"}, False),
        (
            {"stop_reason": "execution_error", "model_failures": FAILURE, "error": "500 Down."},
            False,
        ),
        ({"stop_reason": "execution_error", "model_failures": []}, True),
        ({"stop_reason": "execution_error", "model_failures": FAILURE + REFUSAL}, True),
        ({"stop_reason": "execution_error", "model_failures": FAILURE, "error": "Lost."}, True),
        ({"stop_reason": "execution_error", "model_failures": RESET, "error": "Lost."}, True),
        ({"stop_reason": "execution_error", "model_failures": SILENT, "error": "Lost."}, True),
        (
            {
                "stop_reason": "execution_error",
                "model_failures": RESET,
                "error": "Connection reset",
            },
            False,
        ),
        ({"stop_reason": "timeout"}, True),
        ({"stop_reason": "turn_limit_exceeded"}, True),
    ],
)
def test_replays_and_outages_are_left_out(fields, counted):
    new = report({"case": "fff"}, **{"source": "live", **fields})
    changes = ev.compare_reports(report({"case": "ppp"}), new)
    assert changes.regressed is counted
    assert changes.replays_left_out + changes.outages_left_out == (0 if counted else 3)


def test_no_rate_pools_two_models():
    jobs = [report({"case": "pppp"}, "one"), report({"case": "ppff"}, "two")]
    merged = ev.merge_reports(jobs)
    assert [(r.model, r.passes, r.executions) for r in merged.pass_rates()] == [
        ("one", 4, 4),
        ("two", 2, 4),
    ]
    assert [c.model for c in ev.compare_reports(merged, merged).cases] == ["one", "two"]


@pytest.mark.parametrize(
    ("change", "least", "most"),
    [
        (lambda rates: rates, 0, 0.05),
        (lambda rates: [(0.95, 0), *rates[1:]], 0.80, 1),
        (lambda rates: [(then, then - 0.15) for then, _ in rates], 0.90, 1),
    ],
    ids=["unchanged", "one case falls", "all fall"],
)
def test_how_often_the_baseline_fails(change, least, most):
    """The simulation behind the figures in docs/ci.md."""
    chance, trials, alarms = random.Random(1), 2000, 0

    def five_runs(rate):
        return Count(sum(chance.random() < rate for _ in range(5)), 5)

    for _ in range(trials):
        rates = change([(rate := chance.uniform(0.7, 1), rate) for _ in range(50)])
        cases = [(five_runs(then), five_runs(now)) for then, now in rates]
        level = level_for_each(cases)
        one_case = any(within(p_of_drop([case]), level) for case in set(cases))
        alarms += one_case or within(p_of_drop(cases), SUITE_LEVEL)
    assert least <= alarms / trials <= most

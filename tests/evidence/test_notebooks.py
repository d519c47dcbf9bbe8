import base64
import json

import pandas
import polars
import pytest

import aitest_evidence as ev
from support.evidence import (
    PNG,
    full_report,
    make_call,
    make_entry,
    make_report,
    make_result,
    make_usage,
)


def property_columns(*properties):
    rows = make_report(*(make_entry(properties=each) for each in properties)).run_rows()
    return polars.DataFrame(rows).select("^property.*$").to_dict(as_series=False)


def test_tables_include_subagents_and_join_on_the_entry():
    report = make_report(ev.TestReport(name="bare", outcome="passed", eval_result=None))
    report.tests += full_report().tests
    runs = pandas.DataFrame(report.run_rows())
    calls = pandas.DataFrame(report.tool_call_rows()).merge(runs, on="entry")
    assert calls[["entry", "tool", "images", "outcome"]].to_numpy().tolist() == [
        [1, "bank-balance", 2, "failed"],
        [1, "view", 0, "failed"],
    ]
    assert runs["total_tokens"].isna().tolist() == [True, False]
    usage = polars.DataFrame(report.usage_rows())
    assert usage.select("entry", "subagent", "input_tokens", "reasoning_tokens").rows() == [
        (1, None, 10, None),
        (1, "clerk", 10, None),
    ]


def test_a_runs_row_has_its_credits():
    report = make_report(make_entry(result=make_result(ai_credits=1.5)), make_entry())
    assert [row["ai_credits"] for row in report.run_rows()] == [1.5, None]


def test_each_property_column_has_one_type():
    assert property_columns(
        [("check", {"passed": True, "seen": [1]}), ("mixed", "7"), ("n", 1), ("n", 2)],
        [("check", {"passed": None}), ("mixed", 7), ("n", 1.5), ("big", 2**200)],
    ) == {
        "property.check.passed": [True, None],
        "property.check.seen": ["[1]", None],
        "property.mixed": ['"7"', "7"],
        "property.n": [1.0, 1.5],
        "property.n#2": [2, None],
        "property.big": [None, str(2**200)],
    }


def test_a_dict_of_data_gets_one_column():
    columns = property_columns(*([("sizes", {f"file{n}": n})] for n in range(60)))
    assert columns == {"property.sizes": [f'{{"file{n}":{n}}}' for n in range(60)]}


def test_polars_takes_values_that_first_appear_late():
    usual = make_entry(result=make_result(make_call()), properties=[("score", 1)])
    late = make_entry(
        error="wrong",
        properties=[("score", 0.5), ("late", True)],
        result=make_result(make_call(exit_code=7), usage=[make_usage(reasoning_tokens=3)]),
    )
    report = make_report(*[usual] * 150, late, usual)
    for rows, column, value in [
        (report.run_rows(), "error", "wrong"),
        (report.run_rows(), "property.late", True),
        (report.tool_call_rows(), "exit_code", 7),
        (report.usage_rows(), "reasoning_tokens", 3),
    ]:
        frame = polars.DataFrame(rows).sort("entry")
        assert frame["entry"].to_list() == list(range(152))
        assert frame[column].to_list() == [None] * 150 + [value, None]
    assert polars.DataFrame(report.run_rows())["property.score"].sum() == 151.5


def test_pass_rates_are_a_table_too():
    rates = full_report().pass_rates()
    assert pandas.DataFrame(rates)["passes"].tolist() == [0]
    assert polars.DataFrame(rates)["passes"].to_list() == [0]


def test_reprs_say_what_happened():
    report = full_report()
    assert repr(report) == "<SuiteReport 'suite': 0 passed, 1 failed, 0 skipped>"
    assert repr(report.tests[0]) == "<TestReport 'test_bank' failed, agent 'bank'>"
    assert repr(make_result()) == "<EvalResult completed, 0 tool call(s), 12 tokens, '12 euros.'>"
    denied = make_call("edit", arguments={"path": "/a"}, denied=True, error="Outside.")
    assert repr(denied) == "<ToolCall 'edit' {'path': '/a'} denied 'Outside.'>"


def test_reprs_are_short_and_inert():
    text = "\x1b[2J\u202e\n<script>" + "x" * 10_000
    call = make_call(text, arguments={text: text}, result=text)
    result = make_result(call, error=text)
    entry = make_entry(text, result=result, error=text, agent_id=text)
    turn = ev.Turn(role="user", content=text, tool_calls=[])
    for record in (call, turn, result, entry, ev.build_suite_report([entry], text)):
        assert repr(record).isprintable()
        assert len(repr(record)) < 400
        assert not [name for name in dir(record) if name.startswith("_repr_")]


@pytest.mark.parametrize("media_type", ["image/png", "image/svg+xml", "text/html"])
def test_only_bitmaps_are_displayed(media_type):
    bundle = ev.ImageContent(data=PNG, media_type=media_type)._repr_mimebundle_()
    shown = {"image/png": base64.b64encode(PNG).decode()} if media_type == "image/png" else {}
    assert bundle == shown


def test_a_brief_entry_has_the_calls_but_not_the_repeated_parts():
    entry = full_report().tests[0]
    text = json.dumps(entry.brief())
    for repeated in ("You are a banker", "A tool.", "Gives money back.", "iVBOR"):
        assert repeated not in text
    for kept in ("How much?", "Slow down.", '"view"', "<10 bytes>", '["bank-balance", "skill"]'):
        assert kept in text
    assert entry == full_report().tests[0]

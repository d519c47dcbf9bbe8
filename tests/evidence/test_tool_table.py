"""A file has each distinct tool definition once."""

import json

import pytest
from msgspec.structs import replace

import aitest_evidence as ev
from aitest_evidence.io.reader import entry_texts
from support.evidence import (
    full_report,
    make_entry,
    make_report,
    make_result,
    make_subagent,
    written,
)


def tool(name="pay", **schema):
    return ev.ToolInfo(name=name, description="Pays.", input_schema=schema, server_name="bank")


def offering(*lists):
    return make_report(*(make_entry(result=make_result(available_tools=each)) for each in lists))


def keys(document):
    return [entry["eval_result"]["available_tools"] for entry in document["tests"]]


def test_runs_and_subagents_name_one_definition(tmp_path):
    report = offering([tool(), tool("view")], [tool("view")], [], None)
    child = make_subagent(make_result(available_tools=[tool()]))
    report.tests[2].eval_result.subagent_invocations = [child]
    document = written(report, tmp_path)
    assert keys(document) == [["pay", "view"], ["view"], [], None]
    assert (tmp_path / "written.json").read_text(encoding="utf-8").count("Pays.") == 2
    assert ev.load_suite_report(tmp_path / "written.json") == report
    assert child.result.available_tools == [tool()]


def test_definitions_that_differ_at_all_stay_apart(tmp_path):
    variants = [tool(a=1, b=2), tool("pay#2"), tool(b=2, a=1), tool(a=True, b=2), tool("")]
    document = written(offering(variants, variants[::-1]), tmp_path)
    expected = ["pay", "pay#2", "pay#3", "pay#4", ""]
    assert keys(document) == [expected, expected[::-1]]
    loaded = ev.load_suite_report(tmp_path / "written.json").tests[0].eval_result
    assert repr(loaded.available_tools) == repr(variants)


def test_a_secret_is_in_neither_a_definition_nor_its_key(tmp_path):
    token = "ghp_" + "a1B2c3" * 6
    document = written(offering([replace(tool(token), description=f"Use {token}")]), tmp_path)
    assert token not in json.dumps(document)
    (definition,) = document["tool_definitions"].values()
    assert definition["description"].startswith("Use [REDACTED:")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.pop("tool_definitions"), "'bank-balance', but `$.tool_definitions` is"),
        (
            lambda file: file["tool_definitions"].pop("skill"),
            "`$.tests[0].eval_result.available_tools` names the tool 'skill', but",
        ),
        (
            lambda file: file["tests"][0]["eval_result"]["subagent_invocations"][0][
                "result"
            ].update(available_tools=["gone"]),
            "subagent_invocations[0].result.available_tools` names the tool 'gone'",
        ),
        (lambda file: file["tool_definitions"]["skill"].pop("deferred"), ".deferred` is missing"),
        (lambda file: file["tool_definitions"].update(skill="view"), "Expected `object`"),
    ],
)
def test_damage_is_named(damage, cause, tmp_path):
    document = written(full_report(), tmp_path)
    damage(document)
    (tmp_path / "damaged.json").write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(ev.EvidenceError) as refusal:
        ev.load_suite_report(tmp_path / "damaged.json")
    assert cause in str(refusal.value)


def test_a_name_in_place_of_a_tool_is_not_written(tmp_path):
    with pytest.raises(ev.EvidenceError, match="holds a str, not a ToolInfo"):
        written(offering(["pay"]), tmp_path)


def test_entries_that_go_into_a_recording_take_their_tools_along(tmp_path):
    report = full_report()
    ev.generate_json(report, tmp_path / "results.json")
    texts = b",".join(entry_texts(tmp_path / "results.json")).decode()
    assert ev.decode_entries(f"[{texts}]") == report.tests

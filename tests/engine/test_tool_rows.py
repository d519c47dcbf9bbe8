"""What a suite did with each tool, in `tool_rows()` and in the summary."""

import json

import polars
import pytest

import aitest_evidence as ev
from aitest_engine import Fault, Suite
from aitest_engine.testing import call, say
from support.evidence import make_call, make_entry, make_report, make_result
from support.probe_server import probe
from support.runs import agent_named, scripted, task


def ship(parcel: str, express: bool = False, note: str = "") -> str:
    """Ship a parcel."""
    return parcel


def recall() -> None:
    """Recall a parcel."""


def tool(name, *parameters, server=None, **fields):
    schema = {"properties": {parameter: {} for parameter in parameters}}
    return ev.ToolInfo(name=name, description="", input_schema=schema, server_name=server, **fields)


def rows_of(*results):
    return make_report(*(make_entry(result=result) for result in results)).tool_rows()


async def test_calls_are_counted_over_runs_and_subagents(tmp_path):
    shared = {
        "tools": [ship, recall],
        "mcp_servers": {"p": {**probe(), "tools": ["echo", "fail", "pid"]}},
    }
    first = scripted(
        *(call("p-echo"), call("p-echo"), call("p-fail"), call("p-absent")),
        call("ship", parcel="a"),
        faults=[Fault("p-echo")],
        **shared,
    )
    second = scripted(
        task("clerk"),
        subagents={"clerk": [call("ship", parcel="b", express=True), call("q-echo"), say("Sent.")]},
        custom_agents=[
            agent_named("clerk", mcp_servers={"q": {**probe(), "tools": ["echo", "env"]}})
        ],
        **shared,
    )
    with Suite("post", tmp_path / "results.json") as suite:
        async with suite.execution("case") as execution:
            results = [await execution.run(agent, "Go.") for agent in (first, second)]
    assert "tools under test that no run called: p-pid, q-env, recall\n" in suite.summary()

    listed = ev.load_suite_report(tmp_path / "results.json").tool_rows()
    rows = {row["tool"]: row for row in listed}
    columns = ("server", "runs", "calls", "failures", "injected", "unused_parameters")
    expected = {
        "p-echo": ["p", 2, 2, 0, 1, []],
        "p-fail": ["p", 2, 1, 1, 0, []],
        "p-pid": ["p", 2, 0, 0, 0, []],
        "q-echo": ["q", 1, 1, 0, 0, []],
        "ship": [None, 2, 2, 0, 0, ["note"]],
    }
    assert {name: [rows[name][column] for column in columns] for name in expected} == expected
    assert "p-absent" not in rows
    assert rows["bash"]["calls"] == 0
    (pid,) = (each for each in results[0].available_tools if each.name == "p-pid")
    written = {"name": "p-pid", "description": "Probe pid.", "parameters": pid.input_schema}
    assert rows["p-pid"]["definition_bytes"] == len(json.dumps(written, separators=(",", ":")))
    assert 0 < rows["p-pid"]["definition_share"] < rows["bash"]["definition_share"] < 1


def test_a_share_is_of_the_prompt_and_the_definitions_that_were_sent():
    tools = [tool("a"), tool("b"), tool("c", deferred=True)]
    size = len('{"name":"a","description":"","parameters":{"properties":{}}}')
    rows = rows_of(make_result(available_tools=tools, effective_system_prompt="é" * size))
    assert [row["definition_share"] for row in rows] == pytest.approx([0.25, 0.25, 0])
    assert rows_of(make_result(available_tools=tools))[0]["definition_share"] is None


def test_only_what_the_model_passed_to_a_tool_that_it_had_is_counted():
    changed = make_call("a", arguments={"x": 1}, requested_arguments={})
    denied = make_call("a", arguments={"y": 1}, success=False, denied=True)
    not_offered = make_call("a", arguments={"x": 1}, success=False)
    (row,) = rows_of(
        make_result(changed, denied, available_tools=[tool("a", "x", "y")]),
        make_result(available_tools=[tool("a", "z")]),
        make_result(not_offered, available_tools=[]),
    )
    assert (row["calls"], row["failures"], row["denied"]) == (2, 0, 1)
    assert row["unused_parameters"] == ["x", "z"]


def test_polars_takes_the_rows_when_a_type_shows_late():
    tools = [*(tool(f"t{n}") for n in range(150)), tool("late", "x", server="s")]
    frame = polars.DataFrame(rows_of(make_result(available_tools=tools)))
    assert frame.filter(server="s")["unused_parameters"].to_list() == [["x"]]

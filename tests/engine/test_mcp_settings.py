"""An MCP server's keys, and the names that its tools get."""

import pytest

from aitest_engine import CopilotEval, Fault
from aitest_engine.config.server_settings import call_timeout_ms
from aitest_engine.session.setup import Setup
from aitest_engine.testing import call, say
from aitest_evidence.records.tool_names import joined_name
from support.probe_server import probe
from support.runs import agent_named, assert_whole, play, task


def having(*tools, **settings):
    return {**probe(PROBE_TOOLS=",".join(tools)), **settings}


def office_open() -> str:
    """Open the office."""


office_open.__name__ = "office-open"
POST = {"post": having("office-open"), "post-office": having("open")}
BOTH = ["'office-open' of the MCP server 'post'", "'open' of the MCP server 'post-office'"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"mcp_servers": POST}, BOTH),
        ({"mcp_servers": {"p": having("é b", "é/b")}}, ["'é b' of", "'é/b' of"]),
        (
            {"mcp_servers": {"office": having("open")}, "tools": [office_open]},
            ["your own tool 'office-open'", "'open' of the MCP server 'office'"],
        ),
        ({"custom_agents": [agent_named("clerk", mcp_servers=POST)]}, BOTH),
        (
            {"custom_agents": [agent_named("clerk", mcp_servers=POST)], "active_agent": "clerk"},
            BOTH,
        ),
    ],
)
async def test_tools_that_would_get_one_name_are_both_named(fields, named):
    result = await play(**fields)
    assert result.stop_reason == "startup_error"
    assert [name for name in named if name not in result.error] == []


async def test_a_clash_among_tools_that_are_left_out_is_none():
    servers = {
        "a": having("x.y", "x-y", tools=["x.y"]),
        "b": having("x.y", "x-y", excludeTools=["x.y"]),
        "c": having("x.y", "x-y"),
    }
    result = await play(call("a-x-y"), call("b-x-y"), mcp_servers=servers, excluded_tools=["c-x-y"])
    assert_whole(result)
    assert [each.mcp_tool for each in result.all_tool_calls] == ["x.y", "x-y"]


async def test_we_work_out_the_names_that_the_runtime_gives():
    servers = {"Büro/x.y": ["Café_a b", "日本", "é.z"], "@s/p": ["x..y", "A_b"]}
    given = {server: having(*tools) for server, tools in servers.items()}
    result = await play(mcp_servers=given, allowed_tools=["mcp:*"])
    assert {tool.name for tool in result.available_tools} == {
        joined_name(server, tool) for server, tools in servers.items() for tool in tools
    }


async def test_a_subagents_server_may_have_a_registry_name():
    name = "com-example-stock-count"
    clerk = agent_named("clerk", mcp_servers={"com.example/stock": having("count")})
    result = await play(
        task("clerk"),
        subagents={"clerk": [call(name), call(name), say("Twelve.")]},
        custom_agents=[clerk],
        allowed_tools=["task", name],
        faults=[Fault(name)],
    )
    assert_whole(result)
    counted = result.subagent_invocations[0].result
    assert [each.success for each in counted.all_tool_calls] == [False, True]
    assert [t.server_name for t in counted.available_tools if t.name == name] == [
        "com.example/stock"
    ]
    assert counted.tool_was_called_from_server("com.example/stock", "count")


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        *((key, "tools") for key in ("tool", "Tools", "tols", "toosl", "allowed_tools")),
        *(("exclude_tools", "excludeTools"), ("arg", "args"), ("arguments", "args")),
        *(("evn", "env"), ("ENV", "env"), ("environment", "env"), ("header", "headers")),
        *(("timeout_s", "timeout"), ("comand", "command"), ("workingDir", "working_directory")),
    ],
)
def test_a_misspelt_key_is_refused(key, meant):
    with pytest.raises(ValueError, match=f"'stock' has the key '{key}'.*Did you mean '{meant}'"):
        CopilotEval(mcp_servers={"stock": {"command": "stock", key: []}})


@pytest.mark.parametrize("key", ["args", "tools", "excludeTools"])
def test_text_in_place_of_a_list_is_refused(key):
    with pytest.raises(ValueError, match=f"'stock' has text as its '{key}'. Give a list"):
        CopilotEval(mcp_servers={"stock": {"command": "stock", key: "count"}})


async def test_a_misspelt_exclusion_does_not_offer_the_tool():
    result = await play(mcp_servers={"p": having("count", "delete", excludeTools=["delte"])})
    assert result.stop_reason == "startup_error"
    assert "names 'delte', but there is no such tool. Did you mean 'delete'?" in result.error


async def test_a_misspelt_key_of_a_subagents_server_is_refused():
    clerk = agent_named("clerk", mcp_servers={"p": having("a", tool=["a"])})
    result = await play(custom_agents=[clerk])
    assert result.stop_reason == "startup_error"
    assert "Did you mean 'tools'?" in result.error


def test_the_keys_of_other_clients_are_accepted():
    keys = (
        "alwaysAllow autoApprove disabled enabled disabledTools includeTools enabled_tools trust"
        " description name dev gallery version transport transportType serverUrl httpUrl auth oauth"
        " oauthClientId headersHelper http_headers env_vars startup_timeout_sec tool_timeout_sec"
        " watchPaths displayName deferTools filterMapping source events sandboxEnabled plugin_root"
        " _comment $schema note icon title"
    )
    server = {"command": "stock", **dict.fromkeys(keys.split(), "x")}
    assert CopilotEval(mcp_servers={"stock": server}).mcp_servers == {"stock": server}


async def test_a_call_may_last_as_long_as_the_run_unless_its_server_says_otherwise(monkeypatch):
    given, options = {}, Setup.options

    def watched(setup):
        given.update(options(setup)["mcp_servers"])
        return options(setup)

    monkeypatch.setattr(Setup, "options", watched)
    servers = {"patient": probe(), "hasty": {**probe(), "timeout": 2000}}
    result = await play(call("hasty-slow", seconds=600), mcp_servers=servers, timeout_s=400)
    assert "timed out" in result.all_tool_calls[0].error
    assert given["patient"]["timeout"] == 400_000
    assert [call_timeout_ms(seconds) for seconds in (0.1, 1e9)] == [180_000, 2**31 - 1]

"""Hosted Copilot, against a stand-in on loopback."""

import os
from dataclasses import replace

import msgspec
import pytest

from aitest_engine import CopilotEval, Harness, Replay, run_copilot
from aitest_engine.testing import call, say
from support.faithful import assert_faithful
from support.hosted import CREDITS, HIDDEN_MODEL, MODELS, NO_QUOTA, TOKEN, HostedCopilot
from support.model_replies import OddReply
from support.model_server import HttpError, error_response
from support.probe_server import probe
from support.runs import agent_named, assert_whole, task

CLASSIC = "ghp_aMadeUpClassicToken"
LUNA = "gpt-5.6-luna"
CLAUDE = "claude-sonnet-4.6"
COMMIT = "github-mcp-server-get_commit"
SEARCH = {"tool_search": {"enabled": True, "defer_threshold": 5}}
SCRIPTS = {
    "Ask GitHub.": [[call(COMMIT), call("web_search")], say("Asked.")],
    "Delegate.": [task("clerk", "Hi."), say("Done.")],
    f"Search, {CLAUDE}.": [call("tool_search_tool", pattern="echo"), call("p-echo"), say("Found.")],
    f"Search, {LUNA}.": [OddReply(searches="p", calls=(call("p-echo"),)), say("Found.")],
    "Hi.": [call("glob", pattern="*"), call("glob", pattern="*.md"), say("Hello.")],
    "Spend.": [NO_QUOTA],
    "Show the environment.": [call("bash", command="env", description="List"), say("Shown.")],
}


@pytest.fixture(scope="module")
def server():
    """One for all tests, since each address costs a runtime."""
    with HostedCopilot(
        lambda request: SCRIPTS[request.prompt.split("\n")[0]][request.turn]
    ) as server:
        yield server


@pytest.fixture
def hosted(server, monkeypatch):
    server.log_in(monkeypatch)
    server.requests.clear()
    server.received.clear()
    server.exchanges.clear()
    return server


@pytest.mark.parametrize("audited", [False, True])
@pytest.mark.parametrize("model", MODELS)
async def test_a_run_has_its_charges_and_none_of_githubs_tools(hosted, model, audited):
    result = await run_copilot(CopilotEval(model=model, audit_requests=audited), "Hi.")
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert (result.source, result.model_used, result.final_response) == ("live", model, "Hello.")
    assert (len(hosted.requests), result.total_tokens) == (3, 3300)
    assert result.premium_requests == pytest.approx(MODELS[model][1])
    assert (result.ai_credits, result.cost_usd) == (3 * CREDITS, 0.045)
    assert [usage.priced for usage in result.usage] == [True] * 3
    assert_faithful(result, hosted.exchanges)
    assert not any(request.path.startswith("/mcp") for request in hosted.received)
    assert [audit.model for audit in result.request_audit] == ([model] * 3 if audited else [])
    if audited:  # A WebSocket would carry requests past the audit.
        assert not any("upgrade" in request.headers for request in hosted.received)


@pytest.mark.parametrize("model", MODELS)
async def test_runs_can_share_the_prompts_cache(hosted, model):
    prompts = set()
    for _ in range(2):
        hosted.exchanges.clear()
        result = await run_copilot(CopilotEval(model=model, share_prompt_cache=True), "Hi.")
        assert_whole(result)
        assert_faithful(result, hosted.exchanges)
        assert str(result.working_directory) in result.turns[0].model_view
        prompts.add(result.effective_system_prompt)
    bodies = [each.body for each in hosted.received if each.path in MODELS[model][0]]
    assert len(prompts) == len({body.get("prompt_cache_key") for body in bodies}) == 1


@pytest.mark.parametrize("variable", ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"])
async def test_the_token_logs_in_and_stays_hidden(hosted, monkeypatch, variable):
    monkeypatch.delenv("COPILOT_GITHUB_TOKEN")
    monkeypatch.setenv(variable, TOKEN)
    result = await run_copilot(CopilotEval(model=LUNA), "Show the environment.")
    assert result.success, result.error
    # Checked where the model gets it, since redaction would hide a leak in the evidence.
    shown = hosted.requests[-1].last_result
    assert "PATH=" in shown
    assert TOKEN not in shown
    assert result.redactions == []
    assert TOKEN.encode() not in msgspec.json.encode(result)


async def test_a_classic_token_is_passed_over(hosted, monkeypatch):
    monkeypatch.setenv("COPILOT_GITHUB_TOKEN", CLASSIC)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    assert_whole(await run_copilot(CopilotEval(model=LUNA), "Hi."))
    assert not any(CLASSIC in str(request.headers) for request in hosted.received)


async def test_a_refused_token_is_named_as_the_cause(hosted, monkeypatch):
    monkeypatch.setenv("COPILOT_GITHUB_TOKEN", "gho_aMadeUpTokenThatHasExpired")
    result = await run_copilot(CopilotEval(model=LUNA), "Hi.")
    assert result.stop_reason == "startup_error"
    assert "COPILOT_GITHUB_TOKEN" in result.error
    assert b"aMadeUpToken" not in msgspec.json.encode(result)
    assert hosted.requests == []


async def test_an_exhausted_quota_is_reported_and_not_retried(hosted):
    result = await run_copilot(CopilotEval(model=LUNA), "Spend.")
    assert result.stop_reason == "execution_error"
    assert NO_QUOTA.message in result.error
    assert [failure.status_code for failure in result.model_failures] == [402]
    assert len(hosted.requests) == 1
    assert not result.premium_requests


async def test_an_unknown_model_is_named_and_no_other_answers(hosted):
    result = await run_copilot(CopilotEval(model="gpt-5.6-lunar"), "Hi.")
    assert result.stop_reason == "startup_error"
    assert "'gpt-5.6-lunar' is not available" in result.error
    assert f"Did you mean {LUNA!r}" in result.error
    assert (result.model_used, hosted.requests) == (None, [])


async def test_a_hidden_model_is_left_to_the_runtime_which_takes_it_only_for_a_subagent(hosted):
    agent = CopilotEval(model=LUNA, custom_agents=[agent_named("clerk", model=HIDDEN_MODEL)])
    result = await run_copilot(agent, "Delegate.")
    assert_whole(result)
    assert_faithful(result, hosted.exchanges)
    clerk = result.subagent_invocations[0].result
    assert (clerk.model_used, clerk.ai_credits) == (HIDDEN_MODEL, 3 * CREDITS)
    assert result.ai_credits == 5 * CREDITS
    refused = await run_copilot(CopilotEval(model=HIDDEN_MODEL), "Hi.")
    assert refused.stop_reason == "startup_error"
    assert "hidden from Copilot's picker" in refused.error


@pytest.mark.parametrize("stored", [None, TOKEN])
async def test_with_only_a_classic_token_the_stored_login_decides(
    hosted, monkeypatch, tmp_path, stored
):
    monkeypatch.delenv("COPILOT_GITHUB_TOKEN")
    monkeypatch.setenv("GH_TOKEN", CLASSIC)
    # Hides the logins of whoever runs the tests. The runtime would ask `gh` for one.
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path))
    monkeypatch.setenv("GH_CONFIG_DIR", str(tmp_path))
    answer = f"echo ${{GH_TOKEN:-{stored}}}" if stored else "exit 1"
    (tmp_path / "gh").write_text(f"#!/bin/sh\n{answer}\n", encoding="utf-8")
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    result = await run_copilot(CopilotEval(model=LUNA), "Hi.")
    if stored:
        assert_whole(result)
    else:
        assert (result.stop_reason, hosted.requests) == ("startup_error", [])
        for words in ("classic token (ghp_), as in GH_TOKEN", "COPILOT_GITHUB_TOKEN", "login"):
            assert words in result.error


async def test_a_cost_limit_holds_without_a_price_file_and_in_a_replay(hosted):
    agent = CopilotEval(model=LUNA, max_cost_usd=0.02)
    result = await run_copilot(agent, "Hi.")
    assert (result.stop_reason, result.cost_usd) == ("cost_budget_exceeded", 0.03)
    again = await run_copilot(agent, "Hi.", harness=Harness(replay=Replay([result])))
    assert (again.stop_reason, again.cost_usd, again.ai_credits) == (result.stop_reason, 0, None)
    assert len(hosted.requests) == 2


async def test_githubs_tools_are_listed_and_guarded(hosted):
    agent = CopilotEval(
        model=CLAUDE,
        github_tools=True,
        excluded_tools=["github-mcp-server-search_users"],
        on_permission=lambda request: request.details["toolName"] == COMMIT,
    )
    result = await run_copilot(agent, "Ask GitHub.")
    assert_whole(result)
    assert_faithful(result, hosted.exchanges)
    assert sum(tool.server_name == "github-mcp-server" for tool in result.available_tools) == 23
    assert [(s.name, s.status) for s in result.mcp_servers] == [("github-mcp-server", "connected")]
    decisions = [(each.kind, each.decision) for each in result.permissions]
    assert sorted(decisions) == [("mcp", "approved"), ("mcp", "denied")]
    assert [made.denied for made in result.all_tool_calls] == [False, True]
    assert hosted.mcp_calls == ["get_commit"]


async def test_allowed_tools_names_githubs_tools_only_where_they_exist(hosted):
    agent = CopilotEval(model=LUNA, github_tools=True, allowed_tools=[COMMIT, "web_search"])
    assert_whole(await run_copilot(agent, "Ask GitHub."))
    assert hosted.requests[0].tool_names == (COMMIT, "web_search")
    hosted.requests.clear()
    misspelt = await run_copilot(replace(agent, allowed_tools=[COMMIT, COMMIT + "s"]), "Hi.")
    left_out = await run_copilot(replace(agent, github_tools=False), "Hi.")
    assert misspelt.capture_errors == []
    assert {misspelt.stop_reason, left_out.stop_reason} == {"startup_error"}
    assert f"Did you mean {COMMIT!r}" in misspelt.error
    assert "github_tools=True" in left_out.error
    assert hosted.requests == []


async def test_the_empty_mode_has_no_tool_of_githubs(hosted):
    await run_copilot(CopilotEval(model=LUNA, client_mode="empty"), "Ask GitHub.")
    assert (hosted.requests[0].tool_names, hosted.mcp_calls) == ((), [])


@pytest.mark.parametrize("github_tools", [False, True])
@pytest.mark.parametrize("model", [CLAUDE, LUNA])
async def test_tool_search_is_in_the_evidence(hosted, model, github_tools):
    agent = CopilotEval(
        model=model,
        mcp_servers={"p": probe()},
        github_tools=github_tools,
        extra_config=SEARCH,
        audit_requests=True,
    )
    result = await run_copilot(agent, f"Search, {model}.")
    assert_whole(result)
    assert_faithful(result, hosted.exchanges)
    deferred = {tool.name for tool in result.available_tools if tool.deferred}
    assert ("p-echo" in deferred, "bash" in deferred) == (True, False)
    assert "p-echo" in result.request_audit[0].tool_names
    if model == CLAUDE:
        assert '"tool_name":"p-echo"' in result.all_tool_calls[0].model_view
    else:
        (search,) = (turn.content for turn in result.turns if turn.kind == "server_tool")
        assert '"paths":["p"]' in search


@pytest.mark.parametrize("offline", ["true", "false"])
async def test_a_run_needs_no_list_of_models(monkeypatch, offline):
    class WithoutList(HostedCopilot):
        def serve(self, received):
            if received.path.startswith("/meta"):
                return error_response(HttpError(404))
            return super().serve(received)

    with WithoutList([say("Hello.")]) as hosted:
        hosted.log_in(monkeypatch)
        monkeypatch.setenv("COPILOT_OFFLINE", offline)
        result = await run_copilot(CopilotEval(model="claude-haiku-4.5"), "Hi.")
    assert result.final_response == "Hello.", result.error

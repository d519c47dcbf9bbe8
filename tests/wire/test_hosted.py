"""Hosted Copilot, against a stand-in on loopback."""

import os

import msgspec
import pytest

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import call, say
from support.hosted import MODELS, NO_QUOTA, TOKEN, HostedCopilot
from support.model_server import HttpError, error_response

LUNA = "gpt-5.6-luna"
SCRIPTS = {
    "Hi.": [call("glob", pattern="*"), call("glob", pattern="*.md"), say("Hello.")],
    "Spend.": [NO_QUOTA],
    "Show the environment.": [call("bash", command="env", description="List"), say("Shown.")],
}


@pytest.fixture(scope="module")
def server():
    """One for all tests, since each address costs a runtime."""
    with HostedCopilot(lambda request: SCRIPTS[request.prompt][request.turn]) as server:
        yield server


@pytest.fixture
def hosted(server, monkeypatch):
    server.log_in(monkeypatch)
    server.requests.clear()
    server.received.clear()
    return server


@pytest.mark.parametrize("audited", [False, True])
@pytest.mark.parametrize("model", MODELS)
async def test_premium_requests_count_the_prompt_once(hosted, model, audited):
    result = await run_copilot(CopilotEval(model=model, audit_requests=audited), "Hi.")
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert (result.source, result.model_used, result.final_response) == ("live", model, "Hello.")
    assert (len(hosted.requests), result.total_tokens) == (3, 3300)
    assert result.premium_requests == pytest.approx(MODELS[model][1])
    assert [audit.model for audit in result.request_audit] == ([model] * 3 if audited else [])
    if audited:  # A WebSocket would carry requests past the audit.
        assert not any("upgrade" in request.headers for request in hosted.received)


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
    assert "gpt-5.6-lunar" in result.error
    assert (result.model_used, hosted.requests) == (None, [])


async def test_without_a_login_the_result_says_how_to_get_one(hosted, monkeypatch, tmp_path):
    monkeypatch.delenv("COPILOT_GITHUB_TOKEN")
    # Hides the logins of whoever runs the tests. The runtime would ask `gh` for one.
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path))
    monkeypatch.setenv("GH_CONFIG_DIR", str(tmp_path))
    (tmp_path / "gh").write_text("#!/bin/sh\nexit 1\n", encoding="utf-8")
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    result = await run_copilot(CopilotEval(model=LUNA), "Hi.")
    assert result.stop_reason == "startup_error"
    assert "COPILOT_GITHUB_TOKEN" in result.error
    assert "login" in result.error
    assert hosted.requests == []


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

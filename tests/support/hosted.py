"""A stand-in for hosted Copilot on loopback: login, the models, and GitHub's MCP server.

with HostedCopilot([say("Hello.")]) as hosted:
    hosted.log_in(monkeypatch)
    result = await run_copilot(CopilotEval(model="gpt-5.6-luna"), "Hi")
"""

from dataclasses import replace
from urllib.parse import urlsplit

from aitest_engine.wire.writing import Body, json_body
from support.model_server import HttpError, ModelServer, error_response

TOKEN = "gho_madeUpTokenThatOnlyTheStandInAccepts0"
NO_QUOTA = HttpError(402, "You have no quota left this month.", code="quota_exceeded")

# Each model's endpoints, and the premium requests that one prompt costs.
MODELS = {
    "gpt-5.6-luna": (["/responses", "ws:/responses"], 0.33),
    "claude-sonnet-4.6": (["/v1/messages"], 3),
    "claude-haiku-4.5": (["/chat/completions"], 0.5),
}
HIDDEN_MODEL = "gpt-5-mini"
"""It is listed, but not for the picker."""
CREDITS = 1.5
"""What a reply is charged, unless it says otherwise."""


class HostedCopilot(ModelServer):
    """Refuses every token but `TOKEN`. For an exhausted quota, play the step `NO_QUOTA`."""

    def environment(self):
        """The variables, a token aside, that point a runtime here and nowhere else."""
        # Offline, the runtime would skip part of what it does. As its proxy, the stand-in sees and
        # refuses any request for another host, and the test then fails.
        proxies = {
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), self.url),
            "NO_PROXY": "127.0.0.1",
        }
        return {
            "COPILOT_OFFLINE": "false",
            "COPILOT_DISABLE_KEYTAR": "1",  # Leaves the owner's keychain alone.
            "COPILOT_API_URL": self.url,
            "COPILOT_DEBUG_GITHUB_API_URL": self.url,
            **proxies,
            **{name.lower(): value for name, value in proxies.items()},
        }

    def log_in(self, monkeypatch, token=TOKEN, variable="COPILOT_GITHUB_TOKEN"):
        """Sets the environment for one test. With `token=None`, nobody is logged in."""
        for name, value in self.environment().items():
            monkeypatch.setenv(name, value)
        if token is not None:
            monkeypatch.setenv(variable, token)

    def reply_for(self, step):
        reply = super().reply_for(step)
        return reply if reply.ai_credits is not None else replace(reply, ai_credits=CREDITS)

    @property
    def mcp_calls(self):
        """The names of GitHub's tools that were really called."""
        messages = (
            each.body for each in self.received if each.path.startswith("/mcp") and each.content
        )
        return [m["params"]["name"] for m in messages if m.get("method") == "tools/call"]

    def serve(self, received):
        assert received.path.startswith("/"), f"The runtime tried to reach {received.path}"
        path = urlsplit(received.path).path
        if path == "/telemetry":
            return 200, {}, json_body({})
        if received.headers.get("authorization") != f"Bearer {TOKEN}":
            return error_response(HttpError(401, "Bad credentials"))
        if path == "/copilot_internal/user":
            endpoints = {"api": self.url, "telemetry": self.url}
            user = {"login": "stand-in", "copilot_plan": "individual", "is_mcp_enabled": True}
            return 200, {}, json_body({**user, "endpoints": endpoints})
        if path == "/meta":
            listed = [_listing(name) for name in (*MODELS, HIDDEN_MODEL)]
            return 200, {}, json_body({"models": {"data": listed}})
        if path.startswith("/mcp"):
            return _github_server(received)
        return super().serve(received)


def _github_server(received):
    """It has the tools that the runtime asks for. Like the real ones, they are read-only."""
    if received.method != "POST" or "id" not in (message := received.body):
        return 202 if received.method == "POST" else 405, {}, Body("text/plain", b"")
    params = message.get("params", {})
    tool = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    names = received.headers.get("x-mcp-tools", "").split(",")
    results = {
        "initialize": {
            "protocolVersion": params.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "github-mcp-server", "version": "1"},
        },
        "tools/list": {"tools": [{"name": name, "description": name, **tool} for name in names]},
        "tools/call": {"content": [{"type": "text", "text": f"{params.get('name')} answers."}]},
    }
    unknown = {"error": {"code": -32601, "message": "no such method"}}
    answer = {"result": results[message["method"]]} if message["method"] in results else unknown
    return 200, {}, json_body({"jsonrpc": "2.0", "id": message["id"], **answer})


def _listing(name):
    endpoints, multiplier = MODELS.get(name, (["/chat/completions"], 0))
    return {
        "id": name,
        "name": name,
        "model_picker_enabled": name != HIDDEN_MODEL,
        "policy": {"state": "enabled", "terms": ""},
        "billing": {"is_premium": True, "multiplier": multiplier},
        "supported_endpoints": endpoints,
        "capabilities": {
            "family": name,
            "type": "chat",
            "tokenizer": "o200k_base",
            "limits": {
                "max_prompt_tokens": 200_000,
                "max_output_tokens": 64_000,
                "max_context_window_tokens": 264_000,
            },
            "supports": {"tool_calls": True, "streaming": True, "vision": True},
        },
    }

"""A real model: hosted Copilot's, or that of a provider of the user's own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.models.protocol import WAYS_TO_A_MODEL, Forward, Model, Origin, Route

if TYPE_CHECKING:
    import httpx

_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)", re.IGNORECASE)
_HOSTS_WITH_RESPONSES = (
    ".api.openai.com",
    *(".openai.azure.com", ".openai.azure.us", ".openai.azure.cn"),
    *(".cognitiveservices.azure.com", ".services.ai.azure.com"),
)
_FIRST_AZURE_VERSION_WITH_RESPONSES = "2025-03-01"


class LiveModel(Model):
    source = "live"

    def __init__(self, agent: AgentConfig) -> None:
        self._agent = agent

    def route(self, token: str | None) -> Route:
        agent = self._agent
        extras = {key: value for key, value in agent.extra_config.items() if key in WAYS_TO_A_MODEL}
        options = {"model": agent.model, **extras}
        if not isinstance(agent.provider, Mapping):
            if "providers" in extras:
                return Route(options=options)
            token = extras.get("github_token") or token
            options["github_token"] = token
            return Route(options=options, hosted=True, charges_reported=True)
        if agent.model is None:
            message = "A provider needs a model. Set model= to its name there."
            raise RunStopped("startup_error", message)
        if agent.changes_requests and agent.provider.get("transport") == "websockets":
            raise RunStopped(
                "request_audit_error",
                "Requests over WebSockets cannot be audited or changed, as audit_requests,"
                " image_detail, faults and share_prompt_cache need. Use the provider's HTTP"
                " transport.",
            )
        return Route(options={**options, "provider": provider_for(agent.model, agent.provider)})

    async def respond(
        self, request: httpx.Request, origin: Origin, forward: Forward
    ) -> httpx.Response:
        return await forward(request)


def provider_for(model: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """On the chat wire, OpenAI and Azure refuse tools with reasoning from GPT-5.4 on."""
    provider = {"type": "openai", **given}
    host = f".{urlsplit(str(provider['base_url'])).hostname}"
    has_responses = provider["type"] == "azure" or (
        provider["type"] == "openai" and host.endswith(_HOSTS_WITH_RESPONSES)
    )
    names = (provider.get("model_id"), model, provider.get("wire_model"))
    found = next(filter(None, (_GPT_VERSION.match(name or "") for name in names)), None)
    needs_them = found is not None and (int(found[1]), int(found[2] or 0)) >= (5, 4)
    if has_responses and needs_them and not provider.get("wire_api"):
        provider["wire_api"] = "responses"
        version = str((provider.get("azure") or {}).get("api_version", "v1"))
        if version < _FIRST_AZURE_VERSION_WITH_RESPONSES:  # Without one, the runtime uses v1.
            provider["azure"] = {k: v for k, v in provider["azure"].items() if k != "api_version"}
    return provider

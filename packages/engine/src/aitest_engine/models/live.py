"""A real model: hosted Copilot's, or that of a provider of the user's own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.models.protocol import Forward, Model, Origin, Route

if TYPE_CHECKING:
    import httpx

WAYS_TO_A_MODEL = ("providers", "models", "github_token", "github_token_provider")
"""The keys of `extra_config` that only a live model takes."""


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
            return Route(options={**options, "github_token": token}, hosted=True)
        if agent.model is None:
            message = "A provider needs a model. Set model= to its name there."
            raise RunStopped("startup_error", message)
        if agent.is_audited and agent.provider.get("transport") == "websockets":
            raise RunStopped(
                "request_audit_error",
                "Requests over WebSockets cannot be audited. Use the provider's HTTP transport.",
            )
        return Route(options={**options, "provider": {"type": "openai", **agent.provider}})

    async def respond(
        self, request: httpx.Request, origin: Origin, forward: Forward
    ) -> httpx.Response:
        return await forward(request)

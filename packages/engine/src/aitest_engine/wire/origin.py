"""Who made a model request, and what may answer it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import httpx


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The agent behind one request. The last three fields are None for the main agent."""

    request_id: str
    purpose: str | None
    """The runtime's `interaction_type`, which tells a conversation from a compaction."""
    agent_id: str | None
    agent_name: str | None
    call_id: str | None
    """The `task` call that started the subagent."""


class Responder(Protocol):
    """Answers one session's model requests, in place of a provider."""

    async def respond(self, request: httpx.Request, origin: Origin) -> httpx.Response:
        """Return the reply, or raise `RunStopped`."""

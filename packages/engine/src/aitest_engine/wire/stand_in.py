"""A provider whose requests are answered in process, by a script or a recording."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aitest_engine.errors import RunStopped
from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_engine.wire.reading import UnreadableRequest, decode_body, read_request
from aitest_engine.wire.writing import write_chat_reply

if TYPE_CHECKING:
    import httpx


def provider_for(model_name: str | None) -> dict[str, Any]:
    """The SDK's provider settings. The runtime picks its built-in tools by the model's name."""
    return {
        "type": "openai",
        "wire_api": "completions",
        "base_url": "http://127.0.0.1:9/v1",  # Never opened: the request handler answers.
        "model_id": model_name or "scripted",
        # Stated usage must not set off compaction. The runtime goes by the lower of the two.
        "max_prompt_tokens": 1_000_000_000,
        "max_context_window_tokens": 2_000_000_000,
    }


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The agent behind one request. The last three fields are None for the main agent."""

    purpose: str | None
    """The runtime's `interaction_type`, which tells a conversation from a compaction."""
    agent_id: str | None
    agent_name: str | None
    call_id: str | None
    """The `task` call that started the subagent."""


class StandIn:
    """Answers a session that has `provider_for`, with a function that may raise `RunStopped`."""

    def __init__(self, answer: Callable[[ModelRequest, Origin], Awaitable[Reply]]) -> None:
        self._answer = answer

    async def respond(self, request: httpx.Request, origin: Origin) -> httpx.Response:
        import httpx

        if origin.purpose == "conversation-compaction":
            raise RunStopped(
                "execution_error",
                "The runtime asked for a summary to compact the conversation, which only a live"
                " model can write. State less usage, or leave the compaction settings as they are.",
            )
        try:
            asked = read_request("chat", decode_body(request.content))
        except UnreadableRequest as error:
            message = f"A model request could not be answered: {error}."
            raise RunStopped("execution_error", message) from error
        body = write_chat_reply(asked, await self._answer(asked, origin))
        headers = {"content-type": body.content_type}
        return httpx.Response(200, headers=headers, content=body.content)

"""What a script and a recording share: each answers in this process, on the chat wire."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.models.protocol import Forward, Model, Origin, Route
from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_engine.wire.reading import UnreadableRequest, decode_body, read_request
from aitest_engine.wire.writing import write_chat_reply

if TYPE_CHECKING:
    import httpx


def stand_in_route(agent: AgentConfig, model: str | None) -> Route:
    """The runtime picks its built-in tools by the model's name, so that name is kept."""
    given = agent.provider if isinstance(agent.provider, Mapping) else {}
    provider = {
        "type": "openai",
        "wire_api": "completions",
        "base_url": "http://127.0.0.1:9/v1",  # Never opened: the request handler answers.
        "model_id": given.get("model_id") or model or "scripted",
        # Stated usage must not set off compaction. The runtime goes by the lower of the two.
        "max_prompt_tokens": 1_000_000_000,
        "max_context_window_tokens": 2_000_000_000,
    }
    return Route(options={"model": model or "scripted", "provider": provider}, in_process=True)


class StandIn(Model):
    @abstractmethod
    async def reply_to(self, request: ModelRequest, origin: Origin) -> Reply: ...

    async def respond(
        self, request: httpx.Request, origin: Origin, forward: Forward
    ) -> httpx.Response:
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
        try:
            body = write_chat_reply(asked, await self.reply_to(asked, origin))
        except RunStopped:
            raise
        except Exception as error:  # The runtime would take it for a bad connection, and retry.
            message = f"A model request could not be answered: {error!r}."
            raise RunStopped("execution_error", message) from error
        headers = {"content-type": body.content_type}
        return httpx.Response(200, headers=headers, content=body.content)

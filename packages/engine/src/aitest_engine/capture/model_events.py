"""The runtime's own log of its talk with a model. Its schema leaves these events out.

They have what the other events lack: each reply as it came, and each message that was added. They
keep their order among themselves, but not with the other events.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct, field


class WireMessage(Struct):
    """A message or a part of a reply. The runtime gives each the chat wire's form."""

    role: str = "assistant"
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    phase: str | None = None
    reasoning_text: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    reply_id: str | None = field(default=None, name="apiCallId")
    image_of_call: str | None = field(default=None, name="copilotToolImageCallId")

    @property
    def call_id(self) -> str | None:
        """The call whose result it carries. On the chat wire, each image has its own message."""
        return self.tool_call_id or self.image_of_call

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n\n".join(str(part["text"]) for part in self.content if "text" in part)
        return self.content or ""

    def parts(self, kind: str) -> list[dict[str, Any]]:
        parts = self.content if isinstance(self.content, list) else []
        return [part for part in parts if part.get("type") == kind]


class _Choice(Struct):
    delta: WireMessage


class _Response(Struct):
    id: str | None = None
    model: str | None = None
    choices: list[_Choice] = []


class _OutputDetails(Struct):
    reasoning_tokens: int | None = None


class _Counts(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    completion_tokens_details: _OutputDetails | None = None


class Answered(Struct, rename="camel"):
    """One reply, before the runtime has joined its parts or put words in its place."""

    response_chunk: _Response
    response_usage: _Counts | None = None

    @property
    def parts(self) -> list[WireMessage]:
        return [choice.delta for choice in self.response_chunk.choices]

    @property
    def tokens_beside_output(self) -> int:
        """Reasoning that the provider left out of its count of the output."""
        counts = self.response_usage
        if counts is None or counts.prompt_tokens is None or counts.completion_tokens is None:
            return 0
        unexplained = (counts.total_tokens or 0) - counts.prompt_tokens - counts.completion_tokens
        details = counts.completion_tokens_details
        if not (reasoning := details and details.reasoning_tokens):
            return max(unexplained, 0)
        return reasoning if reasoning <= unexplained or reasoning > counts.completion_tokens else 0


class _Origin(Struct):
    api_id: str | None = None


class Appended(Struct, rename="camel"):
    """A message joined the conversation."""

    message: WireMessage
    source: str | None = None
    model_call: _Origin | None = None
    """The reply that it is, or follows."""


class History(Struct):
    """The whole conversation, once the agent has finished. An agent that is stopped has none."""

    messages: list[WireMessage]


MODEL_EVENTS: dict[str, type[Struct]] = {
    "model.model_call_success": Answered,
    "model.message": Appended,
    "model.messages_snapshot": History,
}

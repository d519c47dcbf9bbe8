"""A model request and its reply, in the same terms whichever wire carries them."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from aitest_evidence import ToolInfo

Wire = Literal["chat", "responses", "anthropic"]

# The runtime stamps what the user typed, and nothing else that it sends in the user's role.
_STAMPED_PROMPT = re.compile(r"<current_datetime>[^<]*</current_datetime>\n\n(.*)", re.DOTALL)


@dataclass(frozen=True)
class Call:
    """A model's request to run a tool."""

    name: str
    arguments: dict[str, Any] | str
    """A free-form tool takes plain text."""
    id: str | None = None
    """In a reply, None gets a fresh id."""


@dataclass(frozen=True)
class Image:
    """An image in a request."""

    url: str = field(repr=False)
    """A `data:` URL, unless the image was sent by reference."""
    detail: str | None = None

    @property
    def media_type(self) -> str | None:
        """None if the image was sent by reference."""
        return self.url[5 : self.url.index(";")] if self.url.startswith("data:") else None

    @property
    def data(self) -> bytes | None:
        """None if the image was sent by reference."""
        return base64.b64decode(self.url.partition(",")[2]) if self.media_type else None


@dataclass(frozen=True)
class RequestMessage:
    """One entry of the conversation. Each tool result is a message of its own."""

    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    """The call that a tool result answers."""


@dataclass(frozen=True)
class ToolResult:
    """What the model is told about one of its calls."""

    call: Call
    text: str


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """What the runtime sends to a model."""

    wire: Wire
    model: str
    system_prompt: str = field(repr=False)
    messages: tuple[RequestMessage, ...]
    """The conversation so far, with the runtime's own reminders and without the system prompt."""
    tools: tuple[ToolInfo, ...] = field(repr=False)
    reasoning_effort: str | None
    stream: bool

    @property
    def tool_names(self) -> tuple[str, ...]:
        """The names of the tools on offer, in order."""
        return tuple(tool.name for tool in self.tools)

    @property
    def prompt(self) -> str:
        """The latest message from the user or, for a subagent, from its parent."""
        typed = (_STAMPED_PROMPT.search(m.text) for m in self.messages[::-1] if m.role == "user")
        return next((match[1] for match in typed if match), "")

    @property
    def turn(self) -> int:
        """How many replies the model has already given in this conversation."""
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def tool_results(self) -> list[ToolResult]:
        """Every result so far, in order."""
        calls = {call.id: call for message in self.messages for call in message.calls}
        return [ToolResult(calls[m.call_id], m.text) for m in self.messages if m.role == "tool"]

    @property
    def last_result(self) -> str | None:
        """The text of the latest tool result; None before the first."""
        return next((m.text for m in reversed(self.messages) if m.role == "tool"), None)

    @property
    def images(self) -> list[Image]:
        """Every image in the conversation, in order."""
        return [image for message in self.messages for image in message.images]


@dataclass(frozen=True)
class Usage:
    """The tokens that a reply reports."""

    input_tokens: int
    """Includes the cached ones."""
    output_tokens: int
    cache_read_tokens: int = field(default=0, kw_only=True)
    cache_write_tokens: int = field(default=0, kw_only=True)
    reasoning_tokens: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            if type(count) is not int or count < 0:
                raise ValueError(f"{name} must be a whole number, 0 or more, not {count!r}.")
        if self.cache_read_tokens + self.cache_write_tokens > self.input_tokens:
            raise ValueError("input_tokens includes cached tokens, so it cannot be less than them.")


NO_TOKENS = Usage(0, 0)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a model answers."""

    text: str | None = None
    calls: tuple[Call, ...] = ()
    reasoning: str | None = None
    usage: Usage | None = NO_TOKENS
    """None reports no usage at all."""
    model: str | None = None
    """The model that answers, if it is not the one that was asked."""
    finish_reason: str | None = None
    """As a `Turn` has it. By default the reply is whole. With `refusal`, `text` is the refusal."""
    commentary: str | None = None
    """What GPT says before its final answer."""
    ai_credits: float | None = None
    """The charge that the reply reports, as hosted Copilot's do."""

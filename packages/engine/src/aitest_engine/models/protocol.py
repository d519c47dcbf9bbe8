"""What a session needs of a model. It never learns whether that is live, scripted or replayed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from aitest_engine.capture.log import EventLog
from aitest_engine.config.fields import AgentConfig
from aitest_engine.config.prompt import Prompt
from aitest_engine.errors import RunStopped
from aitest_evidence import McpServerStatus, Source, ToolInfo

if TYPE_CHECKING:
    import httpx

WAYS_TO_A_MODEL = ("providers", "models", "github_token", "github_token_provider")
"""The keys of `extra_config` that only a live model takes."""


@dataclass(frozen=True, kw_only=True)
class Route:
    """How the runtime reaches a model."""

    options: Mapping[str, Any]
    """The arguments of `create_session` that name the model and its provider."""
    hosted: bool = False
    """Whether it is hosted Copilot, which needs a login."""
    in_process: bool = False
    """Whether each request must come to `Model.respond`."""
    charges_reported: bool = False
    """Whether a reply can say what it cost, so that its model needs no price."""


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What one message starts from, once its session has passed the preflight."""

    prompt: Prompt
    digests: dict[str, str]
    digests_with: Callable[[Callable[[str], str], Collection[str]], dict[str, str]]
    """Takes some of them again, with another function to redact their texts."""
    folders: Mapping[str, str]
    """The folders whose paths differ between runs, by name."""
    tools: Sequence[ToolInfo]
    servers: Sequence[McpServerStatus]
    instruction_files: Sequence[tuple[str, str]]
    """The name and the text of each."""
    workspace: Path
    large_outputs: Path
    """Where the runtime puts an output that is too long for the model."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The agent behind one request. The last three fields are None for the main agent."""

    purpose: str | None
    """The runtime's `interaction_type`, which tells a conversation from a compaction."""
    agent_id: str | None
    agent_name: str | None
    call_id: str | None
    """The `task` call that started the subagent."""


Forward = Callable[["httpx.Request"], Awaitable["httpx.Response"]]
"""Sends a request on to the address that it names."""


class MessageInFlight(Protocol):
    """What a model may see of the message that it answers."""

    @property
    def log(self) -> EventLog: ...

    @property
    def started_at(self) -> datetime: ...

    @property
    def is_halted(self) -> bool: ...


class Model(Protocol):
    """One session's model. Any method may end the run by raising `RunStopped`."""

    source: Source
    orders_calls: bool = False
    """Whether it decides in which order a reply's calls run, so that they need no `CallLine`."""

    def route(self, token: str | None) -> Route:
        """`token` is the login that the environment has."""

    def limits(self, agent: AgentConfig) -> AgentConfig:
        """The agent with the limits that hold for the next message."""
        return agent

    def begin(self, inputs: Inputs, message: MessageInFlight) -> None:
        """A message is about to be sent."""
        return

    def fault(self, tool: str) -> str | None:
        """The error with which a call of this tool is to fail without running, if it is to."""
        return None

    async def before_call(self, request: Mapping[str, Any], agent_id: str | None) -> None:
        """This request for permission has been granted. Its call runs once this returns."""
        return

    async def respond(
        self, request: httpx.Request, origin: Origin, forward: Forward
    ) -> httpx.Response:
        """Answer one request that passes through this process."""

    def ending(self, stopped: RunStopped | None) -> RunStopped | None:
        """Why a message that was sent has ended, given how it seems to have."""
        return stopped

    def why_no_more(self, stopped: RunStopped | None) -> RunStopped | None:
        """Why it can answer no further message after one that ended so. None if it can."""
        return None

"""What the runtime tells one session, and asks of it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from aitest_engine.tools.base import LocalTool, ToolOutput

if TYPE_CHECKING:
    import httpx


@dataclass(frozen=True, kw_only=True)
class RequestFacts:
    """What the runtime says of a model request, and the way to pass it on."""

    request_id: str
    agent_id: str | None
    purpose: str | None
    forward: Callable[[httpx.Request], Awaitable[httpx.Response]]


class Listener(Protocol):
    def on_event(self, raw: Mapping[str, Any], *, known_to_sdk: bool) -> None: ...
    def on_runtime_lost(self, cause: str) -> None: ...
    async def on_tool_call(self, tool: LocalTool, invocation: Any) -> ToolOutput: ...
    async def on_request(self, request: httpx.Request, facts: RequestFacts) -> httpx.Response: ...

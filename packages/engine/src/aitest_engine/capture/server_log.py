"""What MCP servers said of themselves, read from the runtime's log of their traffic.

No event has it. That log leaves out each message over 8 KiB, and a subagent's own servers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from aitest_engine.capture.answer_times import Answer
from aitest_evidence import McpServerStatus

_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_CALL_ID = "com.github.copilot/toolCallId"


@dataclass(frozen=True)
class LogRecord:
    server: str
    kind: Literal["stderr", "sent", "received"]
    """A line of its standard error, or a message that it sent or received."""
    text: str
    """Empty for a message that was too long."""
    time: datetime


@dataclass(frozen=True)
class LogPages:
    records: list[LogRecord]
    cursor: str | None
    """Where the next reading begins."""
    is_whole: bool


class _Frame(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    params: dict[str, Any] | None = None
    result: dict[str, Any] | None = None


@dataclass
class _Server:
    info: dict[str, Any] | None = None
    tools: dict[str, dict[str, Any]] | None = None
    listings: set[int | str | None] = field(default_factory=set)
    """The ids of the requests for its tools."""
    calls: dict[int | str | None, str | None] = field(default_factory=dict)
    """The id of the tool call that each open request is for."""
    stderr: list[str] = field(default_factory=list)
    messages: list[dict[str, Any]] = field(default_factory=list)


class ServerLog:
    def __init__(self) -> None:
        self.cursor: str | None = None
        self._is_whole = True
        self._answers: list[Answer] = []
        self._servers: defaultdict[str, _Server] = defaultdict(_Server)

    def add(self, pages: LogPages) -> None:
        self.cursor = pages.cursor
        self._is_whole &= pages.is_whole
        for record in pages.records:
            server = self._servers[record.server]
            if record.kind == "stderr":
                server.stderr.append(record.text)
                continue
            with suppress(msgspec.DecodeError):  # The runtime has no use for such a message either.
                frame = msgspec.json.decode(record.text or "{}", type=_Frame)
                if record.kind == "sent":
                    _read(frame, server)
                    if frame.method is None and frame.id not in server.listings:
                        call_id = server.calls.pop(frame.id, None)
                        self._answers.append(Answer(record.server, call_id, record.time))
                elif frame.method == "tools/call":
                    server.calls[frame.id] = (frame.params or {}).get("_meta", {}).get(_CALL_ID)
                elif frame.method == "tools/list":
                    server.listings.add(frame.id)

    def take_answers(self) -> list[Answer]:
        answers, self._answers = self._answers, []
        return answers

    def described(self, statuses: Iterable[McpServerStatus]) -> list[McpServerStatus]:
        return [self._described(status) for status in statuses]

    def take(self, statuses: Iterable[McpServerStatus]) -> list[McpServerStatus]:
        """The statuses with what is known. What a server writes from now on is the next run's."""
        described = self.described(statuses)
        self._is_whole = True
        for server in self._servers.values():
            server.stderr, server.messages = [], []
        return described

    def _described(self, status: McpServerStatus) -> McpServerStatus:
        if (server := self._servers.get(status.name)) is None:
            return status
        return replace(
            status,
            server_info=server.info,
            declared_tools=None if server.tools is None else dict(server.tools),
            stderr="\n".join(server.stderr),
            log_messages=server.messages,
            log_is_whole=self._is_whole,
        )


def _read(frame: _Frame, server: _Server) -> None:
    if frame.method == "notifications/message" and frame.params:
        server.messages.append(frame.params)
    match frame.result:
        case {"protocolVersion": _, "serverInfo": dict(info)}:
            server.info = info
        case {"supportedVersions": _, "_meta": dict(meta)} if type(meta.get(_SERVER_INFO)) is dict:
            server.info = meta[_SERVER_INFO]
        case {"tools": list(tools)} if frame.id in server.listings:
            server.tools = (server.tools or {}) | {
                str(tool.get("name")): {
                    "annotations": tool.get("annotations"),
                    "output_schema": tool.get("outputSchema"),
                }
                for tool in tools
                if isinstance(tool, dict)
            }

"""What MCP servers said that no event has, read from the runtime's log of their traffic.

That log leaves out each message over 8 KiB, and a subagent's own servers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import reduce
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from aitest_engine.capture.server_traffic import Frame, Line, Logged, ServerTraffic
from aitest_evidence import McpServerStatus

_OVERFLOW = "The runtime's log of the servers overflowed, and dropped its oldest lines"
_OF_A_SUBAGENT = (
    "The runtime keeps no log of a subagent's own server, so its stderr, log_messages and requests"
    " are missing, and its calls may lack their mcp_extras and their last progress"
)


@dataclass(frozen=True)
class LogRecord:
    server: str
    connection: str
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


@dataclass(frozen=True)
class _Introduction:
    """What a server says of itself at its start, which holds for later messages too."""

    info: dict[str, Any] | None = None
    tools: dict[str, dict[str, Any]] | None = None
    lacks_tools: bool = False

    def after(self, traffic: ServerTraffic) -> _Introduction:
        tools = self.tools if traffic.tools is None else (self.tools or {}) | traffic.tools
        return _Introduction(
            traffic.info or self.info, tools, self.lacks_tools or traffic.lacks_tools
        )

    def gaps(self) -> Iterator[str]:
        if self.info is None:
            yield "The runtime's log lacks its greeting, so server_info is missing"
        if self.lacks_tools:
            yield "Its list of tools was over 8 KiB, so declared_tools is missing or not whole"


class _Reading(NamedTuple):
    introduction: _Introduction
    traffic: list[ServerTraffic]
    logged: Logged


@dataclass
class _Server:
    introduction: _Introduction = _Introduction()
    stderr: list[str] = field(default_factory=list)
    lines: dict[str, list[Line]] = field(default_factory=lambda: defaultdict(list))
    """By connection, since each counts its ids anew."""
    _reading: _Reading | None = None

    def add(self, connection: str, line: Line) -> None:
        self._reading = None
        self.lines[connection].append(line)

    def read(self, name: str) -> _Reading:
        if self._reading is None:
            logged = Logged()
            traffic = [ServerTraffic(name, lines, logged) for lines in self.lines.values()]
            introduction = reduce(_Introduction.after, traffic, self.introduction)
            self._reading = _Reading(introduction, traffic, logged)
        return self._reading


class ServerLog:
    def __init__(self) -> None:
        self.cursor: str | None = None
        self._is_whole = True
        self._latest = datetime.fromtimestamp(0, UTC)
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
                frame = msgspec.json.decode(record.text, type=Frame) if record.text else None
                # Within one millisecond, only their order tells them apart.
                self._latest = max(record.time, self._latest + timedelta(microseconds=1))
                line = Line(record.kind == "sent", frame, self._latest)
                server.add(record.connection, line)

    def described(self, statuses: Iterable[McpServerStatus]) -> list[McpServerStatus]:
        return [self._described(status) for status in statuses]

    def take(self) -> Logged:
        """What a server writes from now on is the next message's."""
        logged, self._is_whole = Logged(), True
        for name, server in self._servers.items():
            introduction, _, own = server.read(name)
            self._servers[name] = _Server(introduction)
            logged.answers += own.answers
            logged.calls += own.calls
            logged.requests += own.requests
        return logged

    def _described(self, status: McpServerStatus) -> McpServerStatus:
        if (server := self._servers.get(status.name)) is None:
            return status
        introduction, traffic, _ = server.read(status.name)
        gaps = [] if self._is_whole else [_OVERFLOW]
        if status.status == "connected":
            gaps += [*introduction.gaps(), *(gap for each in traffic for gap in each.gaps())]
        return replace(
            status,
            server_info=introduction.info,
            declared_tools=None if introduction.tools is None else dict(introduction.tools),
            stderr="\n".join(server.stderr),
            log_messages=[message for each in traffic for message in each.messages],
            capture_errors=gaps,
        )


def of_a_subagent(now: McpServerStatus, at_trial: McpServerStatus | None) -> McpServerStatus:
    """A subagent's own server, with what it said of itself when the preflight tried it."""
    if at_trial is None:
        return replace(now, capture_errors=[_OF_A_SUBAGENT, "What it says of itself is missing"])
    return replace(
        now,
        server_info=at_trial.server_info,
        instructions=at_trial.instructions,
        declared_tools=at_trial.declared_tools,
        capture_errors=[_OF_A_SUBAGENT, *(at_trial.capture_errors or ())],
    )

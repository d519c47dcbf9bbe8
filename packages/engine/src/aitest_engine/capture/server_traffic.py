"""Reads one MCP server's messages from the runtime's log, and says which the log left out."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from aitest_engine.capture.answer_times import Answer
from aitest_evidence import ServerRequest

_Id = int | str | None

_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_CALL_ID = "com.github.copilot/toolCallId"
_EXPECT_AN_ANSWER = ("server/discover", "initialize", "tools/list", "tools/call")
_KINDS = {
    "sampling/createMessage": "sampling",
    "elicitation/create": "elicitation",
    "roots/list": "roots",
}
_KINDS_BY_ANSWER = {"role": "sampling", "action": "elicitation", "roots": "roots"}


class Frame(msgspec.Struct):
    id: _Id = None
    method: str | None = None
    params: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


class Line(NamedTuple):
    is_the_servers: bool
    frame: Frame | None
    """None if it was too long for the log."""
    time: datetime


@dataclass
class LoggedCall:
    """What the log has of a call that no event has."""

    server: str
    call_id: str | None
    """None if the request was too long for the log."""
    time: datetime
    progress: list[str] = field(default_factory=list)
    extras: dict[str, Any] | None = None
    images: list[str] = field(default_factory=list)
    """In base64, as the server sent them."""


@dataclass
class TimedRequest:
    record: ServerRequest
    time: datetime


@dataclass
class Logged:
    """What passed during one message."""

    answers: list[Answer] = field(default_factory=list)
    calls: list[LoggedCall] = field(default_factory=list)
    requests: list[TimedRequest] = field(default_factory=list)


class ServerTraffic:
    """All that one connection to a server carried during one message.

    The log may have a request of the client's after the answer to it, so those are read first.
    """

    def __init__(self, server: str, lines: Sequence[Line], logged: Logged) -> None:
        self._server, self._logged = server, logged
        self.info: dict[str, Any] | None = None
        self.tools: dict[str, dict[str, Any]] | None = None
        self.messages: list[dict[str, Any]] = []
        self._unanswered: dict[_Id, str] = {}  # The method of each of the client's requests.
        self._calls: dict[_Id, LoggedCall] = {}
        self._by_token: dict[str, LoggedCall] = {}
        self._asked: dict[_Id, list[ServerRequest]] = defaultdict(list)
        self._omitted_of_server = sum(x.frame is None and x.is_the_servers for x in lines)
        self._omitted_of_client = sum(x.frame is None and not x.is_the_servers for x in lines)
        self._long_requests = self._answers_to_long_calls = 0
        from_client = [(x.frame, x.time) for x in lines if x.frame and not x.is_the_servers]
        for frame, time in from_client:
            self._client_asked(frame, time)
        for line in (line for line in lines if line.is_the_servers):
            self._server_sent(line.frame, line.time)
        for frame, time in from_client:
            self._client_answered(frame, time)

    # What the log left out shows in the answers, and the requests, that are missing.

    def _lacks_answer_to(self, method: str) -> bool:
        return self._omitted_of_server > 0 and method in self._unanswered.values()

    @property
    def lacks_tools(self) -> bool:
        return self._lacks_answer_to("tools/list")

    def gaps(self) -> Iterator[str]:
        if self._omitted_of_client or self._lacks_answer_to("tools/call"):
            yield (
                "A call or its answer was over 8 KiB. Its result is not affected, but it may lack"
                " its mcp_extras and its last progress"
            )
        long_calls = max(self._omitted_of_client - self._answers_to_long_calls, 0)
        others = self._omitted_of_server - len(self._unanswered) - long_calls - self._long_requests
        if others > 0:
            yield f"{others} of its notifications, such as log messages, were over 8 KiB"

    def _client_asked(self, frame: Frame, time: datetime) -> None:
        if frame.method in _EXPECT_AN_ANSWER:
            self._unanswered[frame.id] = frame.method
        if frame.method == "tools/call":
            meta = (frame.params or {}).get("_meta", {})
            call = self._calls[frame.id] = self._new_call(meta.get(_CALL_ID), time)
            self._by_token[repr(meta.get("progressToken"))] = call

    def _server_sent(self, frame: Frame | None, time: datetime) -> None:
        if frame is None:
            self._logged.answers.append(Answer(self._server, None, time))
            return
        params = frame.params or {}
        if frame.method is None:
            self._server_answered(frame, time)
        elif frame.method == "notifications/message" and params:
            self.messages.append(params)
        elif frame.method == "notifications/progress":
            token = repr(params.get("progressToken"))
            call = self._by_token[token] = self._by_token.get(token) or self._new_call(None, time)
            call.progress += _progress_text(params)
        elif frame.method in _KINDS:
            self._asked[frame.id] += [self._new_request(_KINDS[frame.method], params, None, time)]

    def _server_answered(self, frame: Frame, time: datetime) -> None:
        method = self._unanswered.pop(frame.id, None)
        match frame.result:
            case _ if method == "tools/call":
                self._call_answered(self._calls[frame.id], frame, time)
            case {"protocolVersion": _, "serverInfo": dict(info)}:
                self.info = info
            case {"supportedVersions": _, "_meta": dict(meta)}:
                self.info = meta[_SERVER_INFO] if type(meta.get(_SERVER_INFO)) is dict else None
            case {"tools": list(tools)}:
                self.tools = (self.tools or {}) | _declared(tools)
            case _ if method is None and self._omitted_of_client:
                self._answers_to_long_calls += 1
                self._call_answered(self._new_call(None, time), frame, time)

    def _call_answered(self, call: LoggedCall, frame: Frame, time: datetime) -> None:
        call.time, result = min(call.time, time), frame.result or {}
        if result.get("resultType") != "input_required":
            call.extras, call.images = _extras(frame), _images(frame)
            self._logged.answers.append(Answer(self._server, call.call_id, time))
            return
        # Since protocol 2026-07-28 a server asks in this way, and the client then calls again.
        requests = result.get("inputRequests")
        for key, asked in requests.items() if isinstance(requests, dict) else ():
            match asked:
                case {"method": str(method)} if method in _KINDS:
                    params = asked["params"] if isinstance(asked.get("params"), dict) else {}
                    request = self._new_request(_KINDS[method], params, call.call_id, time)
                    self._asked[f"{call.call_id} {key}"].append(request)

    def _client_answered(self, frame: Frame, time: datetime) -> None:
        if frame.method is None:
            self._note_answer(frame.id, frame.result, None, time)
        elif frame.method == "tools/call":
            call_id = self._calls[frame.id].call_id
            for key, answer in (frame.params or {}).get("inputResponses", {}).items():
                self._note_answer(f"{call_id} {key}", answer, call_id, time)

    def _note_answer(
        self, key: _Id, result: dict[str, Any] | None, call_id: str | None, time: datetime
    ) -> None:
        kind = next((kind for k, kind in _KINDS_BY_ANSWER.items() if k in (result or ())), None)
        if self._asked[key]:
            request = self._asked[key].pop(0)
        elif kind and self._omitted_of_server:
            request = self._new_request(kind, None, call_id, time)
            self._long_requests += call_id is None  # Otherwise it was in the answer to a call.
        else:
            return
        match result:
            case None:
                request.action = "error"
            case {"action": str(action)}:
                request.action, request.answer = action, result.get("content")
            case {"stopReason": "cancelled"}:
                request.action = "cancel"
            case {"content": {"text": answer}} | {"roots": answer}:
                request.action, request.answer = "accept", answer

    def _new_call(self, call_id: str | None, time: datetime) -> LoggedCall:
        self._logged.calls.append(call := LoggedCall(self._server, call_id, time))
        return call

    def _new_request(
        self, kind: str, params: dict[str, Any] | None, call_id: str | None, time: datetime
    ) -> ServerRequest:
        record = ServerRequest(
            kind=kind, server=self._server, call_id=call_id, params=params, action=None, answer=None
        )
        self._logged.requests.append(TimedRequest(record, time))
        return record


def _declared(tools: list[Any]) -> dict[str, dict[str, Any]]:
    return {
        str(tool.get("name")): {
            "annotations": tool.get("annotations"),
            "output_schema": tool.get("outputSchema"),
        }
        for tool in tools
        if isinstance(tool, dict)
    }


def _extras(answer: Frame) -> dict[str, Any] | None:
    extras: dict[str, Any] = {}
    if isinstance(meta := (answer.result or {}).get("_meta"), dict):
        own = {key: value for key, value in meta.items() if key != _SERVER_INFO}
        extras |= {"_meta": own} if own else {}
    if (data := (answer.error or {}).get("data")) is not None:
        extras["data"] = data
    return extras or None


def _images(answer: Frame) -> list[str]:
    content = (answer.result or {}).get("content")
    parts = [part for part in content if isinstance(part, dict)] if type(content) is list else []
    return [str(part.get("data")) for part in parts if part.get("type") == "image"]


def _progress_text(params: dict[str, Any]) -> list[str]:
    """A report in the words that the runtime has for those that it passes on."""
    try:
        done, total = float(params["progress"]), float(params.get("total") or 0)
        share = f"/{total} ({math.floor(done / total * 100 + 0.5)}%)" if total > 0 else ""
    except (KeyError, TypeError, ValueError, OverflowError):
        return []
    return [f"{done}{share}: {params['message']}" if params.get("message") else f"{done}{share}"]

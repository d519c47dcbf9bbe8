"""Lists what MCP servers asked of the client, and joins their log to the calls that it is about.

A request that the runtime passes on comes as an event, whole. One that it answers by itself is
only in its log.
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from aitest_engine.capture import events as ev
from aitest_engine.capture.answer_times import ran_at
from aitest_engine.capture.known_gaps import LONG_REQUEST
from aitest_engine.capture.server_traffic import LoggedCall, TimedRequest
from aitest_evidence import EvalResult, ServerRequest, ToolCall


def request_in(asked: ev.SamplingRequested | ev.ElicitationRequested) -> ServerRequest | None:
    """None for a question of the runtime's own."""
    server: str | None
    if isinstance(asked, ev.SamplingRequested):
        kind, server, params = "sampling", asked.server_name, asked.request
    else:
        given: dict[str, Any] = msgspec.to_builtins(asked)
        kind, server = "elicitation", asked.elicitation_source
        params = {k: given[k] for k in ("mode", "message", "requestedSchema", "url") if given[k]}
    if server is None:
        return None
    return ServerRequest(
        kind=kind, server=server, call_id=None, params=params, action=None, answer=None
    )


def all_requests(events: Iterable[ev.Event], logged: Sequence[TimedRequest]) -> list[TimedRequest]:
    """Each one once, in order."""
    heard, rest = _heard(events), list(logged)
    unmatched = []
    for each in heard:
        if (twin := _take_twin(each.record, rest, same_text=True)) is None:
            unmatched.append(each)
        else:
            _complete(each.record, twin)
    for each in unmatched:  # The log has left out or masked its text.
        if twin := _take_twin(each.record, rest, same_text=False):
            _complete(each.record, twin)
    return sorted([*heard, *rest], key=lambda each: each.time)


def gaps_in(requests: Iterable[TimedRequest]) -> list[str]:
    records = (each.record for each in requests if each.record.params is None)
    return [LONG_REQUEST.format(server=r.server, kind=r.kind) for r in records]


def _heard(events: Iterable[ev.Event]) -> list[TimedRequest]:
    heard: dict[str, TimedRequest] = {}
    for event in events:
        match event.payload:
            case ev.SamplingRequested() | ev.ElicitationRequested() as asked:
                if (record := request_in(asked)) and event.time:
                    heard[asked.request_id] = TimedRequest(record, event.time)
            case ev.RequestAnswered() as answered if answered.request_id in heard:
                record = heard[answered.request_id].record
                record.action, record.answer = answered.action, answered.content
    return list(heard.values())


def _take_twin(
    heard: ServerRequest, logged: list[TimedRequest], *, same_text: bool
) -> ServerRequest | None:
    for index, twin in enumerate(each.record for each in logged):
        is_alike = (twin.server, twin.kind) == (heard.server, heard.kind) and twin.action != "error"
        if is_alike and (twin.message == heard.message or not same_text):
            return logged.pop(index).record
    return None


def _complete(heard: ServerRequest, twin: ServerRequest) -> None:
    heard.call_id, heard.action = twin.call_id, heard.action or twin.action
    # Such as `elicitationId`. An event's own fields are not masked, and the log's are.
    heard.params = (twin.params or {}) | (heard.params or {})


def join_to_calls(
    result: EvalResult, requests: Sequence[TimedRequest], logged: Iterable[LoggedCall]
) -> None:
    calls = [c for _, run in result.walk() for c in run.all_tool_calls if c.mcp_server]
    owners = []
    for each in requests:
        record = each.record
        owners.append(call := _call_at(calls, record.server, record.call_id, each.time))
        record.call_id = call.call_id if call else record.call_id
    for name, run in result.walk():
        own = {id(call) for _, inner in run.walk() for call in inner.all_tool_calls}
        pairs = zip(requests, owners, strict=True)
        run.server_requests = [r.record for r, call in pairs if name is None or id(call) in own]
    _add_details(calls, logged)


def _add_details(calls: Sequence[ToolCall], logged: Iterable[LoggedCall]) -> None:
    progress: dict[int, list[str]] = {}
    for entry in (entry for entry in logged if entry.progress or entry.extras or entry.images):
        if call := _call_at(calls, entry.server, entry.call_id, entry.time):
            # The runtime may take a part, such as a colour profile, out of an image.
            kept = {b64encode(image.data).decode() for image in call.images}
            changed = [image for image in entry.images if "".join(image.split()) not in kept]
            extras = (entry.extras or {}) | ({"images": changed} if changed else {})
            call.mcp_extras = extras or call.mcp_extras
            (reports := progress.setdefault(id(call), [])).extend(entry.progress)
            # Events may lack a late report, or be out of order. The log may have masked a text.
            heard = call.progress or []
            if len(reports) > len(heard) or (heard and sorted(reports) == sorted(heard)):
                call.progress = list(reports)


def _call_at(
    calls: Iterable[ToolCall], server: str, call_id: str | None, time: datetime
) -> ToolCall | None:
    """The one call that the server was running. An id alone will not do, since ids may repeat."""
    named = (c for c in calls if c.mcp_server == server and call_id in (None, c.call_id))
    running = [call for call in named if ran_at(call, time)]
    return running[0] if len(running) == 1 else None

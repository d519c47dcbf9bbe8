"""Joins what is known of one reply into its `Turn`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from aitest_engine.capture import events as ev
from aitest_engine.capture.calls import CallState
from aitest_engine.capture.model_events import WireMessage
from aitest_engine.capture.rounds import Round
from aitest_evidence import Turn


@dataclass
class ReplyState:
    """The parts of one reply, as they arrive."""

    turn: Turn
    id: str | None
    round: Round | None
    messages: list[ev.AssistantMessage] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[CallState] = field(default_factory=list)
    calls_by_id: dict[str, list[CallState]] = field(default_factory=lambda: defaultdict(list))
    is_recovered: bool = False
    """Whether it was read from its round, since the runtime sent no message for it."""
    is_closed: bool = False

    def add_message(self, message: ev.AssistantMessage) -> None:
        self.messages.append(message)
        self.reasoning += [message.reasoning_text] if message.reasoning_text else []
        self._add_calls(message.tool_requests)

    def _add_calls(self, requests: Iterable[ev.ToolRequest]) -> None:
        for request in requests:
            sharing = self.calls_by_id[request.tool_call_id]
            call = CallState(request)
            if sharing:
                first = sharing[0].request
                for each in (sharing[0], call):
                    each.gaps.append("it shares its id with another call, and only the first ran")
                call.is_displaced = (first.name, first.arguments) != (
                    request.name,
                    request.arguments,
                )
            sharing.append(call)
            self.calls.append(call)

    def recover(self, exact: Callable[[str], str]) -> bool:
        """Read a reply for which no message came. Returns whether it is one that gets none: it has
        no text or call, or it has a call without an id or whose arguments are no JSON object.
        """
        self.is_recovered = True
        kept = self.round.kept if self.round else []
        self.turn.content = exact("\n\n".join(each.text for each in kept if each.text))
        self.reasoning += [exact(each.reasoning_text) for each in kept if each.reasoning_text]
        written = [call for each in kept for call in each.tool_calls or ()]
        requests = [_request(call, exact) for call in written]
        self._add_calls(requests)
        is_odd = any(not (r.tool_call_id and isinstance(r.arguments, dict)) for r in requests)
        return bool(kept) and (is_odd or not (requests or self.turn.content))

    def settle_text(self, exact: Callable[[str], str]) -> str | None:
        """Give the turn the model's own words. Returns what the runtime put in their place."""
        turn, parts = self.turn, self.round.answer.parts if self.round else None
        if self.messages:
            turn.content = "\n\n".join(each.content for each in self.messages if each.content)
        if parts is None:
            return None
        self._note_cleared_arguments(parts, exact)
        if any(part.refusal for part in parts):
            said = (text for part in parts for text in (part.text, part.refusal) if text)
            turn.finish_reason, turn.content = "refusal", exact("\n\n".join(said))
        elif turn.finish_reason == "content_filter" and not any(part.text for part in parts):
            notice, turn.content = turn.content, ""
            return notice
        comments = [part.text for part in parts if part.text and part.phase == "commentary"]
        answers = [part.text for part in parts if part.text and part.phase != "commentary"]
        if comments and answers:
            turn.commentary, turn.content = (exact("\n\n".join(t)) for t in (comments, answers))
        return None

    def _note_cleared_arguments(
        self, parts: list[WireMessage], exact: Callable[[str], str]
    ) -> None:
        """The runtime reports arguments that it cannot read as empty ones."""
        written = (call for part in parts for call in part.tool_calls or ())
        for call, original in zip(self.calls, written, strict=False):
            if call.request.arguments == {}:
                call.arguments_written = _request(original, exact).arguments
        # On Anthropic's wire it keeps no trace of them.
        if self.turn.finish_reason == "length" and self.calls[-1:]:
            last = self.calls[-1]
            if not (last.request.arguments or last.arguments_written):
                last.gaps.append("its reply was cut off, so its arguments may be lost")

    @property
    def server_tools(self) -> str | None:
        """What the provider ran by itself within this reply, such as GPT's tool search."""
        items = [item for m in self.messages if m.server_tools for item in m.server_tools.items]
        return msgspec.json.encode(items).decode() if items else None


def _request(call: dict[str, Any], exact: Callable[[str], str]) -> ev.ToolRequest:
    given = call.get("function") or call.get("custom") or {}
    written = exact(str(given.get("arguments") or given.get("input") or "{}"))
    try:
        arguments: Any = msgspec.json.decode(written, type=dict[str, Any])
    except msgspec.DecodeError:
        arguments = written
    return ev.ToolRequest(str(call.get("id") or ""), str(given.get("name")), arguments)

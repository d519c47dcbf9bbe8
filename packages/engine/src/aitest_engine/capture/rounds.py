"""Groups one agent's model events by reply."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from aitest_engine.capture.events import Event
from aitest_engine.capture.model_events import Answered, Appended, History, WireMessage


class AddedMessage(NamedTuple):
    """What the runtime sent in the user's role."""

    text: str
    kind: str
    time: datetime | None = None


@dataclass
class Round:
    """One reply, and what the runtime then had for the model."""

    answer: Answered
    kept: list[WireMessage] = field(default_factory=list)
    """The reply as it joined the conversation."""
    results: list[WireMessage] = field(default_factory=list)
    added: list[AddedMessage] = field(default_factory=list)
    preceded_by: list[WireMessage] | None = None
    """All that the history has between the reply before and this one; None without a history."""


class Rounds:
    def __init__(self, events: Iterable[Event]) -> None:
        self.before_the_first: list[AddedMessage] = []
        self.are_in_order = True
        self._waiting: dict[str | None, deque[Round]] = defaultdict(deque)
        recent: list[Round] = []  # Those since the last history.
        latest = None
        for event in events:
            match event.payload:
                case Answered() as answer:
                    latest = Round(answer)
                    recent.append(latest)
                    self._waiting[answer.response_chunk.id or None].append(latest)
                case Appended() as appended:
                    self._append(appended, latest, event.time)
                case History(messages=messages):
                    _place_history(messages, recent)
                    recent = []

    def take(self, reply_id: str | None) -> Round | None:
        """The next round with this id. A provider may give all its replies the same one."""
        waiting = self._waiting[reply_id or None]
        return waiting.popleft() if waiting else None

    def _append(self, appended: Appended, latest: Round | None, time: datetime | None) -> None:
        message = appended.message
        if reply_id := appended.model_call and appended.model_call.api_id:
            self.are_in_order &= latest is not None and latest.answer.response_chunk.id == reply_id
        if latest and message.call_id:
            latest.results.append(message)
        elif latest and message.role == "assistant":
            latest.kept.append(message)
        elif message.role in _ADDED_ROLES and not message.call_id and message.text:
            added = latest.added if latest else self.before_the_first
            added.append(AddedMessage(message.text, _kind(appended.source or ""), time))


_ADDED_ROLES = ("user", "developer", "system")


def by_call(messages: Iterable[WireMessage]) -> dict[str | None, list[WireMessage]]:
    grouped: dict[str | None, list[WireMessage]] = {}
    for message in messages:
        grouped.setdefault(message.call_id, []).append(message)
    return grouped


def _kind(source: str) -> str:
    if source.startswith("skill-"):
        return "skill"
    return "continuation" if source.endswith("-continuation") else "reminder"


def _place_history(messages: list[WireMessage], rounds: list[Round]) -> None:
    """From the end, since the history begins with earlier prompts, or with a summary of them."""
    stretches: dict[str | None, list[list[WireMessage]]] = defaultdict(list)
    stretch: list[WireMessage] = []
    for message in messages:
        if message.role != "assistant":
            stretch.append(message)
        elif stretch:  # A reply in several parts has nothing between them.
            stretches[message.reply_id or None].append(stretch)
            stretch = []
    for each in reversed(rounds):
        found = stretches[each.answer.response_chunk.id or None]
        each.preceded_by = found.pop() if found else []

"""One message's events as they arrive: the runtime's, and what the engine saw for itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import anyio

from aitest_engine.capture.events import Event
from aitest_engine.news import News

T = TypeVar("T")

# A hook or a request can overtake the event that announces it, though only by milliseconds.
_EVENT_LAG_S = 2.0


def timestamp(time: datetime | None) -> str | None:
    """A time as the evidence has it."""
    return time.astimezone(UTC).isoformat(timespec="milliseconds") if time else None


def payloads_of(events: Iterable[Event], kind: type[T]) -> list[T]:
    return [event.payload for event in events if isinstance(event.payload, kind)]


class EventLog:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._news = News()
        self._followers: list[Callable[[Sequence[Event]], None]] = []

    @property
    def events(self) -> Sequence[Event]:
        return self._events

    def payloads(self, kind: type[T]) -> list[T]:
        return payloads_of(self._events, kind)

    def add(self, *events: Event) -> None:
        self._events += events
        for follower in self._followers:
            follower(events)
        self._news.announce()

    def follow(self, follower: Callable[[Sequence[Event]], None]) -> None:
        """It gets each new event, and none for a `wake`. For many tasks that wait, of which an
        event concerns few: `wait_until` would wake them all.
        """
        self._followers.append(follower)

    def note(self, payload: Any, agent_id: str | None = None) -> None:
        """Add something that the engine saw just now."""
        self.add(Event(payload, agent_id, time=datetime.now(UTC)))

    def take(self) -> list[Event]:
        """Empty the log. What arrives from now on belongs to the next message."""
        events, self._events = self._events, []
        return events

    def wake(self) -> None:
        """Have those who wait look at their conditions again."""
        self.add()

    async def wait_until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._news.wait()

    async def catch_up(self, has_arrived: Callable[[], object], news: News | None = None) -> None:
        """Wait a moment for an event that is on its way. With `news`, only that wakes the task."""
        if not has_arrived():
            with anyio.move_on_after(_EVENT_LAG_S):
                while not has_arrived():
                    await (news or self._news).wait()

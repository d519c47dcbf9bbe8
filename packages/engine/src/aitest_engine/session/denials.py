"""Keeps a denial from taking other calls with it.

When one request is denied, the runtime cancels all that the same agent has open at that moment.
Which of a reply's calls ran would then be left to chance, so a denial is answered after the rest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from aitest_engine.news import News

# For a call that has yet to ask. Some never do, and one may be waiting for the denied call to end.
_PATIENCE_S = 0.5
_MAY_ASK_TWICE = ("read", "write", "url", "hook")


@dataclass
class _Call:
    open_requests: int = 0
    has_asked_all: bool = False
    is_denied: bool = False


class Denials:
    def __init__(self) -> None:
        self._calls: dict[str | None, dict[object, _Call]] = defaultdict(dict)  # By agent.
        self._news = News()

    def expect(self, call_id: str, agent_id: str | None) -> None:
        """In the model's order. All of a reply's calls are expected before any of them asks."""
        self._calls[agent_id][call_id] = _Call()

    def forget(self, call_id: str, agent_id: str | None) -> None:
        self._calls[agent_id].pop(call_id, None)
        self._news.announce()

    def forget_all(self) -> None:
        for calls in self._calls.values():
            calls.clear()
        self._news.announce()

    @contextmanager
    def answering(self, request: Mapping[str, Any], agent_id: str | None) -> Iterator[None]:
        call = self._calls[agent_id].get(request.get("toolCallId"), _Call())
        call.open_requests += 1
        try:
            yield
        finally:
            call.open_requests -= 1
            call.has_asked_all |= request.get("kind") not in _MAY_ASK_TWICE
            self._news.announce()

    async def wait_for_the_rest(self, request: Mapping[str, Any], agent_id: str | None) -> None:
        """Of several denials the first is answered first, and the runtime cancels the others."""
        calls = self._calls[agent_id]
        if (own := calls.get(request.get("toolCallId"))) is None:
            return
        own.is_denied = True
        self._news.announce()
        while any(call is own for call in calls.values()):
            first = next(call for call in calls.values() if call.is_denied)
            rest = [call for call in calls.values() if not call.is_denied]
            must_wait = first is not own or any(call.open_requests for call in rest)
            if not must_wait and all(call.has_asked_all for call in rest):
                return
            with anyio.move_on_after(None if must_wait else _PATIENCE_S) as patience:
                await self._news.wait()
            if patience.cancelled_caught and not any(call.open_requests for call in rest):
                return

"""Pairs each recorded value that is new on every run with today's."""

from __future__ import annotations

import re
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from aitest_engine.models.replay.randomness import (
    both_random_ids,
    both_random_ports,
    candidates,
    is_port,
    values_in,
)
from aitest_engine.models.replay.times import Span, both_from_the_clock, is_time
from aitest_evidence import Replacement

_ABBREVIATION = 7
"""The fewest characters by which git, or a model, names a commit."""
_PLACE_LENGTH = 12
_CONTEXT_LENGTH = 40
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Pair(NamedTuple):
    old: str
    new: str
    before: str
    """The text that leads up to them."""


class _Values:
    """Those of some texts, which are searched only if a replay comes to need it."""

    def __init__(self) -> None:
        self._unread: list[Iterable[str]] = []
        self._found: set[str] = set()

    def add(self, texts: Iterable[str]) -> None:
        self._unread.append(texts)

    def __contains__(self, value: str) -> bool:
        while self._unread:
            for text in self._unread.pop():
                self._found |= values_in(text)
        return value in self._found


class FreshValues:
    """One session's. Ids and ports pair up one to one.

    Times cannot: a replay is quicker, so two that were apart may now be the same.
    """

    def __init__(self) -> None:
        self._fixed, self._of_the_recording, self._of_today = _Values(), _Values(), _Values()
        self._spans: tuple[Span, Span] | None = None
        self._ids: dict[str, str] = {}
        self._taken: set[str] = set()
        self._by_abbreviation: dict[str, str] = {}
        self._times: dict[str, str] = {}
        self._unchanged_times: set[str] = set()
        self._noted: set[tuple[str, str]] = set()
        self._unproven: list[Pair] = []
        self._unreported: list[Replacement] = []

    def begin(
        self, inputs: Iterable[str], recorded: Iterable[str], then: Span | None, now: Span
    ) -> None:
        """Take in a message: the texts whose values are fixed, and all that its tools gave."""
        self._fixed.add(inputs)
        self._of_the_recording.add(recorded)
        if then and self._spans:  # A later message may show what an earlier one made.
            then, now = replace(self._spans[0], end=then.end), self._spans[1]
        self._spans = (then, now) if then else None

    def note(self, kind: str, old: str, new: str) -> None:
        if (old, new) not in self._noted:
            self._noted.add((old, new))
            self._unreported.append(Replacement(kind=kind, recorded=old, now=new))

    def take_replacements(self) -> list[Replacement]:
        """Those that were made since it was last asked."""
        made, self._unreported = self._unreported, []
        return made

    def take_unproven(self) -> list[Pair]:
        """The latest pairs. They hold only if no starting file has one of their values."""
        pairs, self._unproven = self._unproven, []
        return pairs

    def carried(self, written: str) -> str:
        """What the model wrote, with today's values."""
        if not (self._ids or self._times):
            return written
        return _rewritten(written, lambda m: self._today(m[0]) or self._times.get(m[0], m[0]))

    def paired(self, then: str, now: str, call: str = "", *, unordered: bool = False) -> str:
        """The recorded text, with today's value in place of each that is merely new.

        `call` is the name and the arguments of today's call. If the lines are `unordered`, those
        that are returned may be in any order.
        """
        self._of_today.add((now, call))
        if then == now and not self._ids:
            return then
        if unordered:
            then, now = self._lined_up(then, now)
        # Values are matched by the text before them, so that a change elsewhere shifts none.
        waiting: dict[str, deque[str]] = defaultdict(deque)
        for place, match in _with_places(now):
            waiting[place].append(match[0])
        expected = {}
        for place, match in _with_places(then):
            new = waiting[place].popleft() if waiting[place] else ""
            before = _line_before(match, _CONTEXT_LENGTH)
            expected[match.start()] = self._expected(match[0], new, before, call)
        return _rewritten(then, lambda match: expected[match.start()])

    def _expected(self, old: str, new: str, before: str, call: str) -> str:
        """What today's text should have where the recording has `old`, and today's has `new`."""
        if old == new and is_port(old):  # Any other number may have a port's digits.
            return old
        if known := self._today(old):
            return known
        if old == new:
            if is_time(old):
                self._unchanged_times.add(old)
                self._times.pop(old, None)
            return old
        if not new or old in self._fixed or new in self._fixed:
            return old
        if self._pair_times(old, new) or self._pair_ids(old, new, before, call):
            self._unproven.append(Pair(old, new, before))
            return new
        return old

    def _today(self, old: str) -> str | None:
        whole = old if old in self._ids else self._by_abbreviation.get(old[:_ABBREVIATION], "")
        if whole == old:
            return self._ids[old]
        return self._ids[whole][: len(old)] if whole.startswith(old) else None

    def _pair_times(self, old: str, new: str) -> bool:
        if not self._spans:
            return False
        then, now = self._spans
        if not both_from_the_clock(old, then, new, replace(now, end=time.time())):
            return False
        self.note("time", old, new)
        pairs = [(old, new), *zip(_DATE.findall(old), _DATE.findall(new), strict=False)]
        for whole_or_date, today in pairs:
            if whole_or_date not in self._unchanged_times and whole_or_date not in self._fixed:
                self._times[whole_or_date] = today
        return True

    def _pair_ids(self, old: str, new: str, before: str, call: str) -> bool:
        are_ports = both_random_ports(old, new, before)
        if not (are_ports or both_random_ids(old, new, before, call)) or new in self._taken:
            return False
        # A value that both runs have is the tool's own data, or the model's.
        if not are_ports and (old in self._of_today or new in self._of_the_recording):
            return False
        short = self._by_abbreviation.get(old[:_ABBREVIATION])
        if short and old.startswith(short) and not new.startswith(self._ids[short]):
            return False
        self._ids[old] = new
        self._taken.add(new)
        if old.isalnum() and not are_ports:
            self._by_abbreviation[old[:_ABBREVIATION]] = old
        self.note("port" if are_ports else "id", old, new)
        return True

    def _lined_up(self, then: str, now: str) -> tuple[str, str]:
        """Both with their lines in one order, whatever their new values are."""
        shared = {self._today(old) or old for old in values_in(then)} & values_in(now)

        def if_shared(match: re.Match[str]) -> str:
            value = self._today(match[0]) or match[0]
            return value if value in shared else ""

        def in_order(text: str) -> str:
            return "\n".join(sorted(text.split("\n"), key=lambda line: _rewritten(line, if_shared)))

        return in_order(then), in_order(now)


def _with_places(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each candidate, after the last few characters that its line has since the one before."""
    end = 0
    for match in candidates(text):
        yield _line_before(match, min(_PLACE_LENGTH, match.start() - end)), match
        end = match.end()


def _line_before(match: re.Match[str], length: int) -> str:
    return match.string[max(match.start() - length, 0) : match.start()].rpartition("\n")[2]


def _rewritten(text: str, value_for: Callable[[re.Match[str]], str]) -> str:
    parts: list[str] = []
    end = 0
    for match in candidates(text):
        parts += text[end : match.start()], value_for(match)
        end = match.end()
    return "".join((*parts, text[end:]))

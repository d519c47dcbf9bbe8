"""Finds dates and times in text, and tells those that came from the clock during a run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

_DAY_S = 24 * 3600
# A fixture may have read the clock just before the run, to make a file or a commit.
_SETUP_S = 300

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:[ \u202f]?[AP]M)?"
_ZONE = (
    r"(?:Z| ?(?:UTC|GMT)?[+-]\d\d:?\d\d(?: \([A-Za-z ]{1,40} Time\))?"
    r"| (?:UTC|GMT|[CEW]ES?T|[ACEMP][SD]T|[BIJK]ST|AE[SD]T))"
)
WRITTEN_TIME = "|".join(
    (
        rf"\d{{4}}[-/]\d\d[-/]\d\d(?:[T_ ](?:{_CLOCK}|\d\d-\d\d-\d\d){_ZONE}?)?",
        rf"\d\d?[/.]\d\d?[/.]\d{{4}}(?:,? {_CLOCK}{_ZONE}?)?",
        rf"{_WEEKDAY}(?:{_MONTH}  ?\d\d?,?|\d\d? {_MONTH}) (?:\d{{4}}"
        rf"(?:(?:,| at)? {_CLOCK}{_ZONE}?)?|{_CLOCK}{_ZONE}? \d{{4}}{_ZONE}?)",
        rf"{_CLOCK}{_ZONE}?",
    )
)
"""ISO 8601, and the forms of `date`, git, HTTP and JavaScript."""
TIME_AS_DIGITS = r"20\d{6}(?:[T_-]?\d{6}Z?)?|[12]\d{9}(?:\.\d{1,9}|(?:\d{3}){1,3})?"
"""The form in file names, and Unix time."""
TIME = f"{WRITTEN_TIME}|{TIME_AS_DIGITS}"

_IS_TIME = re.compile(TIME)
_UNIX = re.compile(r"(\d{10})(?:\.\d+|(?:\d{3})*)")
_PACKED = re.compile(r"(\d{4})(\d\d)(\d\d)(?:[T_-]?(\d\d)(\d\d)(\d\d))?(?=Z?$)")
_DASHED_CLOCK = re.compile(r"(?<=[T_ ])(\d\d)-(\d\d)-(\d\d)")
_CLOCK_AND_ZONE = re.compile(rf"({_CLOCK})({_ZONE})?")
_ZONE_AFTER_YEAR = re.compile(rf"(?<= \d{{4}}){_ZONE}$")


@dataclass(frozen=True)
class Span:
    """When a run took place, in Unix time."""

    start: float
    end: float
    utc_offset_s: float | None
    """That of its machine; None if it was not recorded."""

    @property
    def zones(self) -> Sequence[float]:
        """The offsets that a time without one may have."""
        if self.utc_offset_s is None:
            return range(-12 * 3600, 14 * 3600 + 1, 1800)
        return (0, self.utc_offset_s)


@dataclass(frozen=True)
class _Reading:
    """One way to read a time."""

    seconds: float
    """Since 1970, or since midnight if it has no date."""
    precision_s: int
    has_zone: bool
    has_date: bool

    def is_during(self, run: Span) -> bool:
        start = run.start - self.precision_s - _SETUP_S * self.has_date
        moments = [self.seconds - zone for zone in ((0,) if self.has_zone else run.zones)]
        if self.has_date:
            return any(start <= moment <= run.end for moment in moments)
        return any((moment - start) % _DAY_S <= run.end - start for moment in moments)

    def distances(self, run: Span) -> Iterator[tuple[float, float]]:
        """The least and the most by which it may lie ahead of the moment when it was written."""
        if self.has_date and self.precision_s < _DAY_S:
            for zone in (0,) if self.has_zone else {0, run.utc_offset_s or 0}:
                moment = self.seconds - zone
                yield moment - run.end, moment + self.precision_s - run.start


def is_time(text: str) -> bool:
    return _IS_TIME.fullmatch(text) is not None


def both_from_the_clock(old: str, then: Span, new: str, now: Span) -> bool:
    """Whether each is the time of its run, or as far from it as the other, within a day."""
    if not (is_time(old) and is_time(new) and _layout(old) == _layout(new)):
        return False
    return any(
        (first.is_during(then) and second.is_during(now))
        or any(
            max(least, low, -_DAY_S) <= min(most, high, _DAY_S)
            for least, most in first.distances(then)
            for low, high in second.distances(now)
        )
        for first in _readings(old)
        for second in _readings(new)
    )


def may_be_of_one_clock(old: str, new: str) -> bool:
    """Whether they could be some fixed distance from two runs, the later within a year."""
    if not (is_time(new) and _layout(old) == _layout(new)):
        return False
    return any(
        0 < second.seconds - first.seconds < 366 * _DAY_S or not first.has_date
        for first in _readings(old)
        for second in _readings(new)
    )


def _layout(text: str) -> str:
    """What two times that one program wrote have in common, in any zone."""
    if text.isdecimal():
        return "0" * len(text)
    text = re.sub(rf"(?<=[\dM]){_ZONE}(?= \d{{4}}$|$)", "Z", text)
    return re.sub(r"\s+", " ", re.sub(r"\d+", "0", re.sub(r"[A-Z][a-z]+|[AP]M", "a", text)))


def _readings(text: str) -> Iterator[_Reading]:
    if unix := _UNIX.fullmatch(text):
        yield _Reading(int(unix[1]), 1, has_zone=True, has_date=True)
        return
    if packed := _PACKED.match(text):
        form = r"\1-\2-\3 \4:\5:\6" if packed[4] else r"\1-\2-\3"
        text = packed.expand(form) + text[packed.end() :]
    text = _DASHED_CLOCK.sub(r"\1:\2:\3", text)
    seconds, precision_s, offset = 0, _DAY_S, None
    if clock := _CLOCK_AND_ZONE.search(text):
        late_zone = _ZONE_AFTER_YEAR.search(text)
        offset = _offset_s(late_zone[0] if late_zone else clock[2] or "")
        seconds, precision_s = _seconds_of_day(clock[1])
        text = text[: clock.start()] + text[clock.end() : late_zone.start() if late_zone else None]
    seconds -= offset or 0
    for midnight in _midnights(text) if text else [0]:
        yield _Reading(midnight + seconds, precision_s, offset is not None, has_date=bool(text))


def _seconds_of_day(clock: str) -> tuple[int, int]:
    """With the precision to which they are given."""
    hours, minutes, *seconds = map(int, re.findall(r"\d+", clock)[:3])
    if clock.endswith("M"):
        hours = hours % 12 + 12 * clock.endswith("PM")
    return hours * 3600 + minutes * 60 + sum(seconds), 1 if seconds else 60


def _offset_s(zone: str) -> int | None:
    """None for a name such as CET, which is that of the machine's own zone."""
    if stated := re.search(r"([+-])(\d\d):?(\d\d)", zone):
        return int(f"{stated[1]}1") * (int(stated[2]) * 3600 + int(stated[3]) * 60)
    return 0 if zone.strip() in ("Z", "UTC", "GMT") else None


def _midnights(date: str) -> Iterator[float]:
    numbers = [*map(int, re.findall(r"\d+", date))]
    if month := re.search(_MONTH, date):
        dates = [(numbers[1], _MONTHS.index(month[0][:3]) + 1, numbers[0])]
    elif date[:4].isdecimal():
        dates = [(numbers[0], numbers[1], numbers[2])]
    else:  # Either the day or the month may come first.
        dates = [(numbers[2], numbers[0], numbers[1]), (numbers[2], numbers[1], numbers[0])]
    for year, month_number, day in dates:
        with suppress(ValueError):
            yield datetime(year, month_number, day, tzinfo=UTC).timestamp()

"""Shows how two texts differ, and finds the `replay_ignore` that would make them the same."""

from __future__ import annotations

import difflib
import re
from itertools import islice

from aitest_engine.models.replay.randomness import common_start
from aitest_engine.models.replay.times import TIME, is_time, may_be_of_one_clock

RECORD_AGAIN = "If the change is meant, record again."

_DIFF_LINES = 12
_DIFF_WIDTH = 160
_MOST_PATTERNS = 3

_VALUE = re.compile(rf"(?:{TIME})(?!\w)|\w+(?:[.-]\w+)*")
_LABEL = re.compile(r"(?<![\w<-])[A-Za-z_]+[^\w\n]{1,4}\Z")
_VOLATILE_LABEL = re.compile(
    r"id\W|port|seed|random|nonce|took|elapsed|duration|latency|time|_ms|localhost", re.IGNORECASE
)
_TIME_UNIT = re.compile(r" ?(?:[mµun]?s|secs?|(?:milli)?seconds)\b")
_VOLATILE_VALUE = re.compile(
    r"[\d.]+[mµun]?s|\d+\.\d{4,}|(?:.*[.-])?(?:\d{5,}|(?=\w{6})\w*\d[A-Za-z]\w*)(?:[.-].*)?"
)


def explained(expected: str, found: str) -> str:
    """A diff and the remedy, for texts to which `replay_ignore` applies."""
    remedy = f"{RECORD_AGAIN} {suggestion(expected, found) or ''}".rstrip()
    return "\n".join([*short_diff(expected, found), remedy])


def short_diff(expected: str, found: str) -> list[str]:
    """From the first difference on, and of a long line only the part around it."""
    alike = len(common_start(expected, found))
    line_start = expected.rfind("\n", 0, alike) + 1
    start = max(line_start, alike - _DIFF_WIDTH // 2)
    lead = "..." if start > line_start else ""
    old, new = ((lead + text[start:]).split("\n", 200)[:200] for text in (expected, found))
    diff = difflib.unified_diff(old, new, "recorded", "now", lineterm="", n=1)
    lines = list(islice((line for line in diff if not line.startswith("@@")), _DIFF_LINES + 1))
    shown = [line[:_DIFF_WIDTH] + "..." * (len(line) > _DIFF_WIDTH) for line in lines]
    return shown[:_DIFF_LINES] + ["..."] * (len(lines) > _DIFF_LINES)


def suggested_patterns(expected: str, found: str) -> list[str]:
    """Empty unless each difference looks new on every run, and the patterns cover them all."""
    patterns: dict[str, None] = {}
    for old, new in zip(_VALUE.finditer(expected), _VALUE.finditer(found), strict=False):
        if old[0] != new[0]:
            if (pattern := _pattern_for(old, new[0])) is None:
                return []
            patterns[pattern] = None
            if len(patterns) > _MOST_PATTERNS:
                return []
    for pattern in patterns:
        expected, found = (re.sub(pattern, "<ignored>", text) for text in (expected, found))
    return list(patterns) if expected == found else []


def suggestion(expected: str, found: str) -> str | None:
    if not (patterns := suggested_patterns(expected, found)):
        return None
    written = (f"r'{each}'" if "'" not in each else repr(each) for each in patterns)
    return f"If it differs on every run, add replay_ignore=[{', '.join(written)}]."


def _pattern_for(match: re.Match[str], new: str) -> str | None:
    text, old, start = match.string, match[0], match.start()
    if max(len(old), len(new)) > _DIFF_WIDTH:
        return None
    label = _LABEL.search(text, max(start - 40, 0), start)
    unit = _TIME_UNIT.match(text, match.end())
    lead, tail = (_literal(part[0]) if part else "" for part in (label, unit))
    if is_time(old) and not old[:10].isdecimal():  # A date alone is more likely to be data.
        return lead + _form_of(old) if ":" in old and may_be_of_one_clock(old, new) else None
    is_labelled = unit or (label and _VOLATILE_LABEL.search(label[0]))
    has_digits = all(re.search(r"\d", each) for each in (old, new))
    if not (has_digits and (is_labelled or any(map(_VOLATILE_VALUE.fullmatch, (old, new))))):
        return None
    prefix = re.match(r"(?:[A-Za-z]+[_.-])*", common_start(old, new))
    start = prefix.end() if prefix else 0
    is_number = re.fullmatch(r"[\d.]+", old[start:] + new[start:])
    if not (is_number or is_labelled) and len(old) != len(new):  # Its form has changed.
        return None
    lead += _literal(old[:start])
    if not (lead or tail):
        before = text[max(match.start() - 2, 0) : match.start()].rpartition("\n")[2]
        lead = _literal(before) or "(?m)^"
    return lead + (r"\d[\d.]*" if is_number else r"[\w.-]+") + tail


def _form_of(time: str) -> str:
    return re.sub(
        r"[A-Za-z]+|\d+", lambda m: r"\d+" if m[0].isdecimal() else r"[A-Za-z]+", _literal(time)
    )


def _literal(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces and dashes readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)

"""Finds the values in a text that could be new on every run, and tells which look random."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from operator import ne

from aitest_engine.models.replay.jumbles import SHORTEST_JUMBLE, both_jumbled
from aitest_engine.models.replay.times import TIME_AS_DIGITS, WRITTEN_TIME

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_HEX = r"[0-9a-fA-F]{7,}+|(?<=[A-Za-z][-_])[0-9a-fA-F]{6}"
# These go by form alone, so that a value is found whichever characters chance gave it. Letters may
# touch a UUID or a written time, since the runtime joins the parts of a result without a space.
_WELL_FORMED = re.compile(
    rf"(?=[0-9a-fA-FJMNOSTW])(?:{_UUID}|(?<!\d)(?:{WRITTEN_TIME})(?!\d)"
    rf"|(?:(?<![0-9A-Za-z])|(?<=\\[nt]))"
    rf"(?:{TIME_AS_DIGITS}|{_HEX}|\d{{5}})(?![0-9A-Za-z]))",
    re.ASCII,
)
_LONG_WORD = re.compile(rf"[\w-]{{{SHORTEST_JUMBLE},}}", re.ASCII)

_IS_UUID = re.compile(_UUID)
_IS_HEX = re.compile(r"[0-9a-f]{6,}|[0-9A-F]{6,}")
_IS_NUMBER_OR_WORD = re.compile(r"\d+e?\d*|[a-f]+", re.IGNORECASE)
_IS_TEMPORARY_NAME = re.compile(r"tmp[a-z0-9_]{8}")
_OF_CONTENT = re.compile(
    r"sha-?\d|shasum|md5|c(?:hec)?ksum|digest|\betag|crc32|fingerprint|integrity", re.IGNORECASE
)
_BEFORE_AN_ID = re.compile(r"(?:id|token|session|key|nonce)\W{1,6}$", re.IGNORECASE)
_BEFORE_A_COMMIT = re.compile(r"(?:[Cc]ommit\W{1,4}|\[[\w/-]+ |\(root-commit\) |now at )$")
# Only where git puts one, since a number in a file that it shows has the same digits.
_GIT_LISTS_COMMITS = re.compile(r"\bgit\b.{0,200}\b(?:log|reflog|rev-parse|blame|merge)\b")
_IN_A_LIST_OF_COMMITS = re.compile(r"^[*| ]*$|Updating $|\w\.\.$")
_BEFORE_A_PORT = re.compile(
    r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(?::|', )$|(?<![a-z])port\W{1,4}$",
    re.IGNORECASE,
)
_RANDOM_PORTS = range(32768, 65536)
_SHA_256_LENGTH = 64


def candidates(text: str) -> Iterator[re.Match[str]]:
    """Each time, id, port and long word, in order."""
    end = 0
    for match in _WELL_FORMED.finditer(text):
        yield from _LONG_WORD.finditer(text, end, match.start())
        yield match
        end = match.end()
    yield from _LONG_WORD.finditer(text, end)


def values_in(text: str) -> set[str]:
    """In a database's file, a UUID may follow bytes that make it part of another candidate."""
    return {*(match[0] for match in candidates(text)), *_IS_UUID.findall(text)}


def has_values(texts: Iterable[str]) -> bool:
    """Whether they have more among their candidates than long words."""
    return any(re.search(r"\d", match[0]) for text in texts for match in candidates(text))


def common_start(old: str, new: str) -> str:
    return os.path.commonprefix([old, new])  # noqa: RUF071 - these are not paths


def is_port(value: str) -> bool:
    return len(value) == 5 and value.isdecimal()


def both_random_ports(old: str, new: str, before: str) -> bool:
    """`before` is the text that leads up to them."""
    if not (is_port(old) and is_port(new) and _BEFORE_A_PORT.search(before)):
        return False
    first, second = int(old), int(new)
    are_chosen = abs(first - second) < 3 or first % 100 == second % 100 == 0
    return first in _RANDOM_PORTS and second in _RANDOM_PORTS and not are_chosen


def both_random_ids(old: str, new: str, before: str, call: str) -> bool:
    """`call` is the name and the arguments of the call that gave them."""
    if len(old) != len(new):
        return False
    differing = sum(map(ne, old, new))
    if _IS_UUID.fullmatch(old) or _IS_UUID.fullmatch(new):
        are_of_names = old[14:15] == new[14:15] in ("3", "5")  # These versions are hashes.
        return all(map(_IS_UUID.fullmatch, (old, new))) and differing > 3 and not are_of_names
    if _is_of_content(f"{call} {before}{common_start(old, new)}") or before.endswith("#"):
        return False
    if len(old) >= _SHA_256_LENGTH and not _BEFORE_AN_ID.search(before):
        return False
    if _IS_HEX.fullmatch(old) and _IS_HEX.fullmatch(new):
        are_plain = all(map(_IS_NUMBER_OR_WORD.fullmatch, (old, new)))
        return differing * 3 >= len(old) and (not are_plain or _is_commit(before, call))
    if _IS_TEMPORARY_NAME.fullmatch(old) and _IS_TEMPORARY_NAME.fullmatch(new):
        return before.endswith(("/", "\\"))
    return both_jumbled(old, new)


def _is_commit(before: str, call: str) -> bool:
    is_listed = _IN_A_LIST_OF_COMMITS.search(before) and _GIT_LISTS_COMMITS.search(call)
    return bool(is_listed or _BEFORE_A_COMMIT.search(before))


def _is_of_content(context: str) -> bool:
    """A checksum looks random, and yet changes only when its content does."""
    lowered = context.lower()
    is_hash = "hash" in lowered and not re.search(r"commit|(?<![a-z])git", lowered)
    return is_hash or _OF_CONTENT.search(context) is not None

"""Finds the values in a text that could be new on every run, and tells which look random."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Iterator
from operator import ne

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
_LONG_WORD = re.compile(r"[\w-]{11,}", re.ASCII)

_IS_UUID = re.compile(_UUID)
_IS_HEX = re.compile(r"[0-9a-f]{6,}|[0-9A-F]{6,}")
_IS_NUMBER_OR_WORD = re.compile(r"\d+e?\d*|[a-f]+", re.IGNORECASE)
_IS_TEMPORARY_NAME = re.compile(r"tmp[a-z0-9_]{8}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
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
_SHORTEST_JUMBLE = 10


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
    return _both_jumbled(old, new, differing)


def _is_commit(before: str, call: str) -> bool:
    is_listed = _IN_A_LIST_OF_COMMITS.search(before) and _GIT_LISTS_COMMITS.search(call)
    return bool(is_listed or _BEFORE_A_COMMIT.search(before))


def _is_of_content(context: str) -> bool:
    """A checksum looks random, and yet changes only when its content does."""
    lowered = context.lower()
    is_hash = "hash" in lowered and not re.search(r"commit|(?<![a-z])git", lowered)
    return is_hash or _OF_CONTENT.search(context) is not None


def _both_jumbled(old: str, new: str, differing: int) -> bool:
    """Letters and digits in no order, unlike a name such as `getUserById2` or `gpt4o-mini`."""
    start = len(common_start(old, new))
    end = len(old) - len(common_start(old[::-1], new[::-1]))
    if end - start < _SHORTEST_JUMBLE or differing < 0.7 * (end - start):
        return False
    noise = [_noise(value[start:end]) for value in (old, new)]
    return min(noise) >= 1 and sum(noise) >= 4 and not all(map(_is_encoded_text, (old, new)))


def _noise(value: str) -> int:
    """How many signs it has that its longer parts are no words."""
    parts = [part for part in re.split(r"[_-]", value) if len(part) >= 6]
    pieces = (piece for part in parts for piece in _PIECE.findall(part))
    unspeakable = sum(
        len(p) == 1 or bool(re.search(r"(?i)^[^aeiouy]+$|[^aeiouy]{5}", p)) for p in pieces
    )
    return unspeakable + sum(len(re.findall(r"(?<=\D)\d+(?=\D)", part)) for part in parts)


def _is_encoded_text(value: str) -> bool:
    decoded = base64.urlsafe_b64decode(value[: len(value) // 4 * 4])
    return re.fullmatch(rb"[\s -~]+", decoded) is not None

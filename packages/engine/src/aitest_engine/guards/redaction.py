"""Replaces secrets in everything that is saved or printed, and says where it did."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast
from urllib.parse import quote

import msgspec

from aitest_engine.config.fields import AgentConfig
from aitest_engine.guards.secrets import Secret, secrets_of
from aitest_evidence.mapping import Place, describe_place, map_leaves
from aitest_evidence.text import encodable

T = TypeVar("T")

REDACTION_MARK = re.compile(r"\[REDACTED:[^\]\s]*\]")

# pytest shortens a long value to `abc...xyz`, and a preview cuts it without a mark.
_SHORTEST_END = 6
_LONG = 12
_LOOKS_RANDOM = re.compile(r"(?=.*(\d.*){3}|.*([a-z][A-Z].*){2})[\w+/=.-]{12,}")
# Our own words and numbers. A secret that happens to equal one must not make the file unreadable.
_STRUCTURAL = frozenset(
    [
        "role",
        "source",
        "stop_reason",
        "comparison_role",
        "decision",
        "change",
        "outcome",
        "phase",
        "token_usage",
        "run_id",
        "execution_id",
        "redactions",
        "input_digests",
        "sha256",
        "instructions_sha256",
    ]
)


class Redactor:
    """Replaces each secret that it has learnt with `[REDACTED:<where it came from>]`."""

    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._forms: dict[str, str] = {}
        self._needles: dict[str, None] = {}
        self._long: list[str] = []

    def learn(self, agent: AgentConfig) -> None:
        """Add the secrets of `agent` and of this process's environment."""
        self.add(secrets_of(agent, os.environ))

    def add(self, secrets: Iterable[Secret]) -> None:
        """Add values, each with a label."""
        for label, secret in secrets:
            if secret in self._labels:
                continue
            label = self._labels[secret] = re.sub(r"[\]\s]", "_", label)
            for form in _written_forms(secret):
                self._forms.setdefault(form, label)
                self._needles[form] = None
            if len(secret) >= _LONG:
                self._long.append(secret)
                self._needles |= dict.fromkeys((secret[:_SHORTEST_END], secret[-_SHORTEST_END:]))

    @property
    def secrets(self) -> dict[str, str]:
        """Each value that is redacted, with its label."""
        return dict(self._labels)

    def text(self, text: str) -> str:
        """`text` without secrets, and fit to be written as UTF-8."""
        if not any(map(text.__contains__, self._needles)):
            return encodable(text)
        kept, position = [], 0
        markers = [match.span() for match in REDACTION_MARK.finditer(text)]
        for start, end, label in sorted(self._spans(text), key=lambda s: (s[0], -s[1])):
            if any(left <= start and end <= right for left, right in markers):
                continue
            if start >= position:
                kept += [text[position:start], f"[REDACTED:{label}]"]
            position = max(position, end)
        return encodable("".join(kept) + text[position:])

    def value(self, value: T, where: str, found: list[str]) -> T:
        """A redacted `value`, which is JSON or a struct. The paths that changed go to `found`."""

        def redacted(part: Any, place: Place) -> Any:
            if isinstance(part, str):
                clean = self.text(part)
                if clean is not part and clean != encodable(part):
                    found.append(describe_place(place))
                return clean
            if isinstance(part, msgspec.Struct):
                names = (name for name in part.__struct_fields__ if name not in _STRUCTURAL)
                fields = {name: walk(getattr(part, name), (place, name)) for name in names}
                return msgspec.structs.replace(part, **fields)
            if type(part) is int and part > 9999 and str(part) in self._labels:
                return redacted(str(part), place)  # A PIN, passed as a number.
            return part

        def walk(part: Any, place: Place) -> Any:
            return map_leaves(part, redacted, place, keys=True, keep_tuples=True)

        return cast("T", walk(value, (None, where) if where else None))

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        for form, label in self._forms.items():
            yield from ((at, at + len(form), label) for at in _positions(form, text))
        for secret in self._long:
            label, size = self._labels[secret], len(secret)
            for start in _positions(secret[:_SHORTEST_END], text):
                end = start + _alike(secret, text[start : start + size])
                if text.startswith("...", end) or _LOOKS_RANDOM.fullmatch(text[start:end]):
                    yield start, end, label
            for end in (at + _SHORTEST_END for at in _positions(secret[-_SHORTEST_END:], text)):
                start = end - _alike(secret[::-1], text[max(end - size, 0) : end][::-1])
                if text.endswith("...", 0, start) or _LOOKS_RANDOM.fullmatch(text[start:end]):
                    yield start, end, label


def _alike(one: str, other: str) -> int:
    """How many characters two texts share at their start."""
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - these are not paths


def _positions(needle: str, text: str) -> Iterator[int]:
    return (match.start() for match in re.finditer(re.escape(needle), text))


def _written_forms(secret: str) -> set[str]:
    """A secret as it is, and as programs commonly write it."""
    raw = secret.encode(errors="backslashreplace")
    forms = {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1], quote(raw, safe="")}
    for before in range(3) if len(raw) >= _LONG else ():
        # Wherever it starts in a longer text, less the blocks that it shares with its neighbours.
        whole_blocks = raw[before : before + (len(raw) - before) // 3 * 3]
        forms.add(base64.b64encode(whole_blocks).decode())
    lines = (line.strip() for line in secret.splitlines())
    return forms | {line for line in lines if len(line) >= 2 * _LONG and "-----" not in line}

"""Finds given secrets in a text, in a time that does not grow with their number."""

from __future__ import annotations

import os
import re
from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import NamedTuple

from aitest_evidence.redaction.forms import LONG, partial_forms, quoted_forms

# The length of the start by which a form is looked up, and of the shortest end that is redacted.
_ANCHOR = 6
# Up to this many anchors, a search for each is faster than a look-up at each place.
_FEW = 200
_RANDOM = re.compile(r"(?=(?:\D*\d){3}|(?>.*?[a-z][A-Z]){2})[\w+/=.-]{12,}")
_BEFORE_A_PASSWORD = re.compile(
    r"""(?: pass(?:word|wd|phrase)? | pwd | secret | token | (?:api|access)[-_ ]?key | _key )
        [\\"'`*\]]* \s* (?: (?:[=:]|=>|\ is:?) \s* (?:\$(?=\\*'))? [\\"'`*]* ) \Z
      | (?: --pass(?:word)? | --token | bearer | identified\ by ) \s+ [\\"']* \Z
      | password \s+ (?: [\\"'`]+ ) \Z | login \s+ \S+ \s+ password \s+ \Z
      | \s -p [\\"']* \Z | \s (?:-u|--user) [\s=] [\\"']* [^\s:]+ : \Z
      | : (?:\d+|\*) : [^\s:]+ : [^\s:]+ : \Z""",
    re.VERBOSE | re.IGNORECASE,
)
_USER_IN_A_URL = re.compile(r"://[^\s/:@]*:\Z")


class Secret(NamedTuple):
    label: str
    value: str
    is_word: bool = False
    """An ordinary word, which is a secret only where it stands as a password."""


class Hit(NamedTuple):
    start: int
    end: int
    secret: Secret
    form: str = ""
    """The name of the form in which it is written."""


class SecretIndex:
    """One thread may add while others search: an anchor is added after what it leads to."""

    def __init__(self) -> None:
        self.secrets: dict[str, Secret] = {}
        self._forms: dict[str, tuple[Secret, str]] = {}
        self._lengths: dict[str, tuple[int, ...]] = {}
        self._heads: dict[str, list[str]] = {}
        self._tails: dict[str, list[str]] = {}  # Reversed.
        self._anchors: dict[str, None] = {}
        self._short_anchors: dict[str, None] = {}

    def add(self, secret: Secret) -> None:
        known = self.secrets.get(secret.value)
        if not secret.value or (known and (secret.is_word or not known.is_word)):
            return
        self.secrets[secret.value] = secret
        self._forms[secret.value] = secret, ""
        for form, name in quoted_forms(secret.value).items():
            self._add_form(form, secret, name)
            if len(secret.value) >= LONG and not secret.is_word:
                insort(self._heads.setdefault(form[:_ANCHOR], []), form)
                insort(self._tails.setdefault(form[-_ANCHOR:], []), form[::-1])
                self._anchors[form[-_ANCHOR:]] = None
        for name, form in () if secret.is_word else partial_forms(secret.value):
            self._add_form(form, secret, name)

    def _add_form(self, form: str, secret: Secret, name: str) -> None:
        anchor = form[:_ANCHOR]
        self._forms.setdefault(form, (secret, name))
        self._lengths[anchor] = tuple(sorted({*self._lengths.get(anchor, ()), len(form)})[::-1])
        (self._anchors if len(anchor) == _ANCHOR else self._short_anchors)[anchor] = None

    def has_form(self, text: str) -> bool:
        return text in self._forms

    def hits(self, text: str) -> Iterator[Hit]:
        """They may overlap. Among them are the ends that pytest and previews leave of a secret."""
        covered = 0
        for at, anchor in self._places(text):
            if at + len(anchor) <= covered:
                continue
            if whole := self._whole(text, at, anchor):
                covered = whole.end
                yield whole
            yield from self._ends(text, at, anchor)

    def _places(self, text: str) -> list[tuple[int, str]]:
        anchors, sought, places = self._anchors, [*self._short_anchors], []
        if len(anchors) <= min(len(text), _FEW):
            sought += [*anchors]
        else:
            starts = range(len(text) - _ANCHOR + 1)
            places = [(at, part) for at in starts if (part := text[at : at + _ANCHOR]) in anchors]
        for anchor in filter(text.__contains__, sought):
            at = -1
            while (at := text.find(anchor, at + 1)) >= 0:
                places.append((at, anchor))
        return sorted(places)

    def _whole(self, text: str, at: int, anchor: str) -> Hit | None:
        for length in self._lengths.get(anchor, ()):
            found = self._forms.get(form := text[at : at + length])
            end = at + len(form)
            if found and (not found[0].is_word or _stands_as_password(text, at, end)):
                return Hit(at, end, *found)
        return None

    def _ends(self, text: str, at: int, anchor: str) -> Iterator[Hit]:
        if heads := self._heads.get(anchor):
            form, size = _nearest(heads, text[at : at + self._lengths[anchor][0]])
            end = at + size
            if text.startswith("...", end) or _RANDOM.fullmatch(text, at, end):
                yield self._part(at, end, form, "first")
        if tails := self._tails.get(anchor):
            end, reach = at + _ANCHOR, max(map(len, tails[:_FEW]))
            form, size = _nearest(tails, text[max(end - reach, 0) : end][::-1])
            if text.endswith("...", 0, end - size) or _RANDOM.fullmatch(text, end - size, end):
                yield self._part(end - size, end, form[::-1], "last")

    def _part(self, start: int, end: int, form: str, which: str) -> Hit:
        secret, name = self._forms[form]
        if end - start < len(form):
            name = f"{name}+{which}-{end - start}".lstrip("+")
        return Hit(start, end, secret, name)


def _nearest(ordered: list[str], text: str) -> tuple[str, int]:
    """The one that shares the longest start with `text`, and the length of that."""
    at = bisect_left(ordered, text)
    near = ordered[max(at - 1, 0) : at + 1]
    # These are not paths.
    size, form = max((len(os.path.commonprefix([each, text])), each) for each in near)  # noqa: RUF071
    return form, size


def _stands_as_password(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - 100, 0) : start], text[end : end + 1]
    if after == "@" and _USER_IN_A_URL.search(before):
        return True
    return not re.match(r"[\w-]", after) and bool(_BEFORE_A_PASSWORD.search(before))

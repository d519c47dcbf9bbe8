"""Replaces secrets in a text with placeholders that say where each came from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from urllib.parse import unquote

from aitest_evidence.redaction.credentials import Credential, credential_under, credentials_in
from aitest_evidence.redaction.forms import quoted_forms
from aitest_evidence.redaction.index import Hit, Secret, SecretIndex

PLACEHOLDER = re.compile(r"\[REDACTED:(?P<label>[^\]\s#]{0,300})(?:#(?P<form>[^\]\s]{0,40}))?\]")
FOUND = "found."
"""How the label of a secret begins that nobody told us of."""

_WORD = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,16}")
_UNSPEAKABLE = re.compile(r"[^aeiouy]{5}|q[^u]", re.IGNORECASE)


def is_word(value: str) -> bool:
    """Whether it may well occur in ordinary text."""
    if len(value) < 6 or (value.isdecimal() and len(value) < 8):
        return True
    return bool(_WORD.fullmatch(value)) and not _UNSPEAKABLE.search(value)


def as_label(text: str) -> str:
    return re.sub(r"[\]\s#]", "_", text)[:200]


class TextRedactor:
    """Knows its own secrets and its parents'. What it learns does not reach them."""

    def __init__(self, *parents: TextRedactor) -> None:
        self._index = SecretIndex()
        self._harmless: set[str] = set()
        self._found: Counter[str] = Counter()
        self._layers: list[TextRedactor] = [
            self,
            *dict.fromkeys(layer for parent in parents for layer in parent._layers),
        ]

    def keep(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            self._index.add(secret)

    def keep_found(self, kind: str, value: str) -> None:
        """Each value gets a label of its own, by which a replay tells them apart."""
        if "[REDACTED:" in value or any(it._index.has_form(value) for it in self._layers):
            return
        label = FOUND + as_label(kind)
        self._found[label] += 1
        number = sum(layer._found[label] for layer in self._layers)
        self._index.add(
            Secret(label if number == 1 else f"{label}.{number}", value, is_word(value))
        )

    def known(self) -> Iterator[Secret]:
        for layer in self._layers:
            yield from [*layer._index.secrets.values()]

    def notice(
        self, text: str, key: str = "", is_harmless: Callable[[str], bool] | None = None
    ) -> None:
        """Learn the credentials in `text`, so that they are also known where nothing shows them.

        `key` is its name in JSON data. `is_harmless` is asked about those that are not certain.
        """
        found = _credentials(text, key)
        if all(self._has_met(text[each.start : each.end]) for each in found):
            return
        # Such as the part of a known secret before a quote.
        taken = bytearray(len(text))
        for start, end in (*(hit[:2] for hit in self._hits(text)), *_placeholders(text)):
            taken[start:end] = b"\1" * (end - start)
        for start, end, kind, is_certain in found:
            value = text[start:end]
            if self._has_met(value) or all(taken[start:end]):
                continue
            if not is_certain and is_harmless and is_harmless(value):
                self._harmless.add(value)
                continue
            taken[start:end] = b"\1" * (end - start)
            self.keep_found(kind, unquote(value) if _is_url_encoded(value, kind) else value)

    def overlook(self, text: str) -> None:
        """Take the credentials in `text` for harmless, unless they are known already."""
        self._harmless.update(text[each.start : each.end] for each in credentials_in(text))

    def text(self, text: str) -> str:
        """`text` without secrets. It learns nothing from it."""
        redactor = self
        if credentials_in(text):
            redactor = TextRedactor(self)
            redactor.notice(text)
        return with_placeholders(text, redactor.hits(text))

    def name(self, text: str) -> str:
        """The same for a case's name, which must differ from others and never change."""
        hits = [hit for hit in self._hits(text) if not hit.secret.label.startswith(FOUND)]
        for start, end, kind, is_certain in credentials_in(text):
            value = text[start:end]
            if is_certain and "[REDACTED:" not in value:
                # Of a token, which is far too long to be guessed from this.
                tag = "" if "url-" in kind else "." + sha256(value.encode()).hexdigest()[:6]
                hits.append(Hit(start, end, Secret(FOUND + kind + tag, value)))
        return with_placeholders(text, _apart(hits, text))

    def hits(self, text: str, key: str = "") -> list[Hit]:
        """Where the secrets that it has learnt are, in order."""
        hits = self._hits(text)
        # A word may stand as a password in ways that only the search for credentials knows.
        for start, end, *_ in _credentials(text, key):
            for layer in self._layers:
                if secret := layer._index.secrets.get(text[start:end]):
                    hits.append(Hit(start, end, secret))
        return _apart(hits, text) if hits else hits

    def _hits(self, text: str) -> list[Hit]:
        indexes = (layer._index for layer in self._layers if layer._index.secrets)
        return [hit for index in indexes for hit in index.hits(text)]

    def _has_met(self, value: str) -> bool:
        return any(value in it._harmless or it._index.has_form(value) for it in self._layers)


def saved_name(case: str) -> str:
    """By this a case is looked up in evidence, whether or not its name has been redacted yet."""
    return TextRedactor().name(case)


def with_placeholders(text: str, hits: list[Hit], *, name_forms: bool = False) -> str:
    if not hits:
        return text
    parts, position = [], 0
    for start, end, secret, form in hits:
        suffix = f"#{form}" if form and name_forms else ""
        parts += [text[position:start], f"[REDACTED:{secret.label}{suffix}]"]
        position = end
    return "".join(parts) + text[position:]


def _credentials(text: str, key: str) -> tuple[Credential, ...]:
    named = key and credential_under(key, text)
    return (*credentials_in(text), named) if named else credentials_in(text)


def _is_url_encoded(value: str, kind: str) -> bool:
    """Whether it is a form of the password, and so is found as that."""
    return kind == "url-password" and value in quoted_forms(unquote(value))


def _placeholders(text: str) -> Iterator[tuple[int, int]]:
    return (match.span() for match in PLACEHOLDER.finditer(text))


def _apart(hits: list[Hit], text: str) -> list[Hit]:
    """In order, with those that overlap joined, and without those inside a placeholder."""
    kept: list[Hit] = []
    placeholders, (left, right) = _placeholders(text), (0, 0)
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end, bool(hit.form))):
        while right <= hit.start:
            left, right = next(placeholders, (len(text), len(text) + 1))
        if left <= hit.start and hit.end <= right:
            continue
        if not kept or hit.start >= kept[-1].end:
            kept.append(hit)
        elif hit.end > kept[-1].end:
            kept[-1] = kept[-1]._replace(end=hit.end)
    return kept


SEEN = TextRedactor()
"""Each secret that has been in a result of this process. It serves what belongs to no one run."""

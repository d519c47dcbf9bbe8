"""Gives today's value for each placeholder in what the model wrote, or says why there is none."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import filterfalse, islice
from typing import Any

from aitest_engine.guards.redaction import Redactor
from aitest_evidence import EvalResult, Turn
from aitest_evidence.records.parts import asked_arguments
from aitest_evidence.redaction.credentials import is_placeholder
from aitest_evidence.redaction.forms import in_form
from aitest_evidence.redaction.index import Secret
from aitest_evidence.redaction.redactor import (
    FOUND,
    PLACEHOLDER,
    TextRedactor,
    is_word,
    with_placeholders,
)
from aitest_evidence.redaction.scan import secrets_in

# How much of the line on each side of a placeholder is looked for in today's text.
_REACHES = (200, 24)
_VALUE = r"(\[REDACTED:[^\]\s]*\]|\S{1,2048}?)"
_SHORTEST_SECRET = 6


class SecretUnavailable(Exception):
    """The message gives the reason and the remedy."""


class Placeholders:
    """One session's. Today's value comes from the first of these that has one:

    1. a secret that stands in today's text where the model saw the placeholder;
    2. the known secret with the placeholder's label;
    3. any other value in that place, unless it is a mask such as `****`;
    4. the recorded run itself, if it is a live result.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._session = redactor
        self.redactor = TextRedactor(redactor)
        """Learns from today's outputs. The session's own does that when a run has ended."""
        self._sightings: dict[str, dict[tuple[str, str], None]] = {}
        self._recorded: dict[str, Secret] = {}
        self._restored: dict[str, Secret] = {}

    def remember(self, recorded: EvalResult) -> None:
        self._recorded |= {secret.label: secret for secret in secrets_in(recorded)}

    def shown(self, then: str, now: str) -> None:
        """Take in a text that the model was shown, as it was recorded and as it is today."""
        self.redactor.overlook(then)
        self.redactor.notice(now)
        for label in _labels(then):
            self._sightings.setdefault(label, {})[then, now] = None

    def objection(self, recorded: EvalResult) -> str | None:
        """Why the replies cannot be restored, whatever the tools give today."""
        for _, run in recorded.walk():
            seen = {*self._sightings, *self._recorded, *_labels(run.effective_system_prompt or "")}
            lacking: set[str] = set()
            for index, turn in enumerate(run.turns):
                if turn.role == "assistant":
                    lacking |= _labels(_written(run, index, turn)) - seen
                else:
                    seen |= _labels(turn.model_view or turn.content)
            if was_redacted(run, "reasoning_traces"):
                lacking |= _labels(str(run.reasoning_traces)) - seen
            if label := min(filterfalse(self._session.given, lacking), default=None):
                return _no_value(label, "nothing that the model was shown before has it")
        return None

    def recorded_redactions(self) -> Iterator[Callable[[str], str]]:
        """The ways in which a recording's inputs may have been redacted for their digests."""
        # A part of the prompt may have shown itself as a secret only later in the run.
        later = TextRedactor(self._session)
        found = (label for label in self._sightings if label.startswith(FOUND))
        later.keep(filter(None, (self._in_todays_texts(label)[0] for label in found)))
        yield later.text
        # Schema 4.1 had only the secrets that we were told of, and took no word for ordinary.
        told = TextRedactor()
        known = (each for each in self._session.known() if not each.label.startswith(FOUND))
        told.keep(secret._replace(is_word=False) for secret in known)
        yield lambda text: with_placeholders(text, told.hits(text))

    def restored(self, text: str) -> str:
        return PLACEHOLDER.sub(self._written_today, text)

    def restored_value(self, text: str) -> str | int:
        """An argument, which may have been a number."""
        value, whole = self.restored(text), PLACEHOLDER.fullmatch(text)
        return int(value) if whole and whole["form"] == "number" and value.isdecimal() else value

    def _written_today(self, placeholder: re.Match[str]) -> str:
        label, form = placeholder["label"], placeholder["form"] or ""
        if label not in self._restored:
            secret = self._restored[label] = self._today(label)
            # Nothing else might tell today's evidence that this is a secret.
            if secret.label.startswith(FOUND):
                self._session.keep_found(re.sub(r"^found\.|\.\d+$", "", secret.label), secret.value)
            elif not PLACEHOLDER.fullmatch(secret.value):
                self._session.keep([secret])
        value = in_form(self._restored[label].value, "" if form == "number" else form)
        if value is None:
            raise SecretUnavailable(_no_value(label, f"today's cannot be written as {form}"))
        return value

    def _today(self, label: str) -> Secret:
        in_text, is_secret = self._in_todays_texts(label)
        given = self._session.given(label)
        if secret := (is_secret and in_text) or given or in_text or self._recorded.get(label):
            return secret
        raise SecretUnavailable(_no_value(label, "today's output has none in its place"))

    def _in_todays_texts(self, label: str) -> tuple[Secret | None, bool]:
        """What stands in its place, and whether that is a secret on today's own evidence."""
        other = None
        for then, now in self._sightings.get(label, ()):
            hits = self.redactor.hits(now)
            numbered = [hit._replace(secret=Secret(f"={at}", "")) for at, hit in enumerate(hits)]
            piece = _in_place_of(label, then, with_placeholders(now, numbered)) or ""
            if today := re.fullmatch(r"\[REDACTED:=(\d+)\]", piece):
                return hits[int(today[1])].secret, True
            if piece == f"[REDACTED:{label}]":  # The tool gives this text, as from saved evidence.
                return Secret(label, piece), True
            is_plain = len(piece) >= _SHORTEST_SECRET and "[REDACTED:" not in piece
            if is_plain and not is_placeholder(piece):
                other = other or Secret(label, piece, is_word(piece))
        return other, False


def was_redacted(run: EvalResult, place: str) -> bool:
    """Anywhere else, what looks like a placeholder is the model's own text."""
    return any(each.startswith(place) for each in run.redactions or ())


def _written(run: EvalResult, index: int, turn: Turn) -> str:
    parts: list[Any] = list(map(asked_arguments, turn.tool_calls))
    for field, text in (("content", turn.content), ("commentary", turn.commentary or "")):
        if "[REDACTED:" in text and was_redacted(run, f"turns[{index}].{field}"):
            parts.append(text)
    return str(parts)


def _labels(text: str) -> set[str]:
    return {placeholder["label"] for placeholder in PLACEHOLDER.finditer(text)}


def _no_value(label: str, why: str) -> str:
    remedy = (
        "If the model made it up or read it in an attachment, put a fixed value into the"
        " prompt or into `secrets`."
        if label.startswith(FOUND)
        else "Give the run that secret; a made-up value will do if the tools accept it."
    )
    return (
        f"The recording of this run cannot be replayed: the model used the secret"
        f" [REDACTED:{label}], which this run does not have, and {why}. {remedy}"
    )


def _in_place_of(label: str, then: str, now: str) -> str | None:
    """The part of `now` that stands where `then` has the placeholder."""
    then, now = then.replace("\r\n", "\n"), now.replace("\r\n", "\n")
    marks = list(PLACEHOLDER.finditer(then))
    index = next(index for index, mark in enumerate(marks) if mark["label"] == label)
    start, end = marks[index].span()
    left = then[marks[index - 1].end() if index else 0 : start]
    right = then[end : marks[index + 1].start() if index + 1 < len(marks) else None]
    for reach in _REACHES:
        before, after = left[-reach:].rpartition("\n")[2], right[:reach].partition("\n")[0]
        around = re.compile(
            f"{re.escape(before) or '^'}{_VALUE}(?={re.escape(after) or '$'})", re.MULTILINE
        )
        # Of several lines that look alike, it is the same one by count.
        places = [match.start(1) for match in around.finditer(then)]
        pieces = [match[1] for match in around.finditer(now)]
        if start in places and len(places) == len(pieces):
            return pieces[places.index(start)]
    today = list(islice(PLACEHOLDER.finditer(now), len(marks) + 1))
    return today[index][0] if len(today) == len(marks) else None

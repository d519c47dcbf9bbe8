"""A mapping in an eval file, read key by key, so that it can tell which keys nobody read."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from aitest_engine.loaders.load_errors import LoadError

_DURATION = re.compile(r"\s*(\d{1,9}(?:\.\d*)?)\s*(ms|s|m|h|d|)\s*", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_Count = Annotated[int, msgspec.Meta(ge=0)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Section:
    """A key that is missing or null gives None or nothing. One of another type is an error."""

    def __init__(self, fields: Any, file: Path, place: str) -> None:
        self.file, self.place = file, place
        if not isinstance(fields, dict | None):
            raise self.error("it must be lines of `key: value`.")
        self.fields: Mapping[str, Any] = fields or {}
        self._read: set[str] = set()

    def error(self, problem: str) -> LoadError:
        return LoadError(self.file, f"in {self.place}, {problem}")

    def take(self, key: str) -> Any:
        self._read.add(key)
        return self.fields.get(key)

    def skip(self, *keys: str) -> None:
        self._read.update(keys)

    @property
    def unread(self) -> dict[str, Any]:
        return {k: v for k, v in self.fields.items() if k not in self._read and v is not None}

    def text(self, key: str) -> str | None:
        value = self.take(key)
        if isinstance(value, dict | list):
            raise self.error(f"`{key}` must be text. Put the value in quotes.")
        return None if value is None else as_text(value)

    def needed_text(self, key: str) -> str:
        """Empty text is in everything, so a check for it could not fail."""
        if not (text := self.text(key)):
            raise self.error(f"`{key}` is missing or empty. Add it, in quotes.")
        return text

    def items(self, key: str) -> list[Any]:
        value = self.take(key)
        return value if isinstance(value, list) else [] if value is None else [value]

    def texts(self, key: str) -> list[str]:
        items = self.items(key)
        if any(isinstance(item, dict | list) or item in (None, "") for item in items):
            raise self.error(f"`{key}` must be a list of texts. Put each in quotes.")
        return list(map(as_text, items))

    def flag(self, key: str) -> bool | None:
        try:
            return as_flag(self.take(key))
        except ValueError:
            raise self.error(f"`{key}` must be true or false.") from None

    def count(self, key: str, least: int = 0) -> int | None:
        value = self.take(key)
        try:
            number = None if value is None else msgspec.convert(value, _Count, strict=False)
        except ValueError:
            number = -1
        if number is not None and number < least:
            raise self.error(f"`{key}` must be a whole number, {least} or more.")
        return number

    def seconds(self, key: str) -> float | None:
        if (text := self.text(key)) is None:
            return None
        if not (duration := _DURATION.fullmatch(text)) or not float(duration[1]):
            raise self.error(f"`{key}` must be a time above 0, such as 90s or 5m.")
        return float(duration[1]) * _SECONDS[duration[2].lower()]

    def section(self, key: str) -> Section:
        return Section(self.take(key), self.file, f"`{key}` of {self.place}")

    def sections(self, key: str) -> list[Section]:
        return [
            Section(item, self.file, f"item {position} of `{key}` of {self.place}")
            for position, item in enumerate(self.items(key), 1)
        ]


def as_flag(value: Any) -> bool | None:
    """Raises ValueError for what is neither true, false nor null."""
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    if value is not None and (word := as_text(value).strip().lower()) not in words:
        raise ValueError(word)
    return None if value is None else words[word]

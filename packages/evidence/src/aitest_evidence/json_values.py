"""Which Python values are JSON. The encoder cannot say: it quietly converts NaN, sets and more."""

from __future__ import annotations

import math
import reprlib
from typing import Any

from aitest_evidence.text import encodable, printable

MAX_VALUE_DEPTH = 100
MAX_INTEGER_DIGITS = 4000  # Python reads no more than 4,300.
_INTEGER_BOUND = 10**MAX_INTEGER_DIGITS


def to_json_value(value: object) -> tuple[Any, str | None]:
    """Copy `value` as plain JSON types, and say where and why it is not JSON, if it is not.

    Each part that is not JSON becomes a text such as `<not JSON: the float nan>`, and the rest
    is kept. A subclass of a JSON type, such as a `StrEnum` or `numpy.float64`, gives its value.
    """
    copier = _Copier()
    plain = copier.copy(value)
    if copier.first_problem is None:
        return plain, None
    others = f" (and {copier.problems - 1} more)" if copier.problems > 1 else ""
    return plain, copier.first_problem + others


def json_equal(one: object, other: object) -> bool:
    """As `==`, except that at any depth a boolean is no number."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(json_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(json_equal, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return one == other and isinstance(one, bool) == isinstance(other, bool)
    return one == other


def _is_plain(value: object) -> bool:
    """Most keys and values are, and need no further look."""
    return value.isascii() if type(value) is str else value is None or type(value) is bool


class _Copier:
    def __init__(self) -> None:
        self.first_problem: str | None = None
        self.problems = 0
        self._path: list[str | int] = []
        self._open: set[int] = set()

    def copy(self, value: object) -> Any:
        if _is_plain(value):
            return value
        # Not isinstance, which believes a mock's or a proxy's `__class__`.
        kind = type(value)
        if issubclass(kind, str):
            return self._text(value)
        if issubclass(kind, (int, float)):
            return self._number(value)
        if issubclass(kind, (dict, list, tuple)):
            return self._container(value)
        module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
        return self._refuse(f"a {module}{kind.__qualname__}")

    def _text(self, value: Any) -> str:
        text = str.__str__(value)
        escaped = encodable(text)
        if escaped != text:
            self._refuse("a string with a lone surrogate")
        return escaped

    def _number(self, value: Any) -> int | float | str:
        if isinstance(value, float):
            number = float.__float__(value)
            return number if math.isfinite(number) else self._refuse(f"the float {number}")
        integer = int.__int__(value)
        if abs(integer) >= _INTEGER_BOUND:
            return self._refuse(f"an integer of more than {MAX_INTEGER_DIGITS} digits")
        return integer

    def _container(self, value: Any) -> Any:
        if id(value) in self._open:
            return self._refuse("a container that holds itself")
        if len(self._open) >= MAX_VALUE_DEPTH:
            return self._refuse(f"nested more than {MAX_VALUE_DEPTH} levels deep")
        self._open.add(id(value))
        plain: dict[str, Any] | list[Any]
        if isinstance(value, dict):
            plain = {}
            for key, item in value.items():
                name = key if type(key) is str and key.isascii() else self._key(key)
                plain[name] = item if _is_plain(item) else self._child(name, item)
        else:
            plain = [self._child(index, item) for index, item in enumerate(value)]
        self._open.remove(id(value))
        return plain

    def _key(self, key: object) -> str:
        if issubclass(type(key), str):
            return self._text(key)
        return self._refuse(f"a dict with the {type(key).__name__} key {reprlib.repr(key)}")

    def _child(self, step: str | int, value: object) -> Any:
        self._path.append(step)
        plain = self.copy(value)
        self._path.pop()
        return plain

    def _refuse(self, what: str) -> str:
        what = printable(what)
        self.problems += 1
        if self.first_problem is None:
            place = "".join(f"[{step!r}]" for step in self._path)
            self.first_problem = f"value{place} is {what}, which cannot be saved as JSON"
        return f"<not JSON: {what}>"

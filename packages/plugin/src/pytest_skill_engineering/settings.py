"""The values of the options and of the `aitest` marker."""

from __future__ import annotations

from argparse import ArgumentTypeError
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import pytest

# Each repetition is collected up front, so a slip of the finger must not exhaust the memory.
MAX_ITERATIONS = 100_000


def iterations_option(value: object) -> int:
    text = str(value).strip()
    if text.isdecimal() and 1 <= int(text) <= MAX_ITERATIONS:
        return int(text)
    raise ArgumentTypeError(f"expected a whole number from 1 to {MAX_ITERATIONS}, not {value!r}")


def pass_rate_option(value: object) -> Decimal:
    """The percentage exactly as it was written, which a float would not keep."""
    with suppress(InvalidOperation):
        if 0 <= (rate := Decimal(str(value))) <= 100:
            return rate
    raise ArgumentTypeError(f"expected a percentage from 0 to 100, such as 80, not {value!r}")


_MARKER_SETTINGS = {"iterations": iterations_option, "min_pass_rate": pass_rate_option}


def check_markers(item: pytest.Item) -> None:
    """Raise a usage error for a mistake in an `aitest` marker that applies to the test."""
    for marker in item.iter_markers("aitest"):
        if marker.args or marker.kwargs.keys() - _MARKER_SETTINGS.keys():
            given = ", ".join([*map(repr, marker.args), *(f"{key}=" for key in marker.kwargs)])
            raise pytest.UsageError(
                f"{item.nodeid}: the aitest marker takes the keywords iterations= and"
                f" min_pass_rate=, but was given {given}"
            )
        for name, value in marker.kwargs.items():
            try:
                _MARKER_SETTINGS[name](value)
            except ArgumentTypeError as error:
                raise pytest.UsageError(f"{item.nodeid}: aitest({name}=): {error}") from None


def marked(item: pytest.Item, name: str) -> object:
    """The setting from the nearest marker that has it, so a test's and its module's combine."""
    markers = item.iter_markers("aitest")
    return next((marker.kwargs[name] for marker in markers if name in marker.kwargs), None)

"""The values of the options and of the `aitest` marker."""

from __future__ import annotations

import os
from argparse import ArgumentTypeError
from contextlib import suppress
from decimal import Decimal

import pytest

# Each repetition is collected up front, so a slip of the finger must not exhaust the memory.
MAX_ITERATIONS = 100_000


def iterations_option(value: object) -> int:
    text = str(value).strip()
    if text.isdecimal() and 1 <= int(text) <= MAX_ITERATIONS:
        return int(text)
    raise ArgumentTypeError(f"expected a whole number from 1 to {MAX_ITERATIONS}, not {value!r}")


def pass_rate_option(value: object) -> Decimal:
    from aitest_evidence.views.gates import percentage

    try:
        return percentage(value)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def amount_option(value: str) -> float:
    with suppress(ValueError):
        if 0 < (amount := float(value.removeprefix("$"))) < 1e18:
            return amount
    raise ArgumentTypeError(f"expected dollars above 0, such as 2.50, not {value!r}")


def tokens_option(value: str) -> int:
    with suppress(ValueError):
        if 0 < (tokens := int(value)) < 1e18:
            return tokens
    raise ArgumentTypeError(f"expected a whole number above 0, such as 500000, not {value!r}")


def model_option(value: str) -> str:
    if not value.strip() or "," in value:
        raise ArgumentTypeError(f"expected one model, not {value!r}. Repeat the option for more")
    return value.strip()


def models(config: pytest.Config) -> list[str]:
    return list(dict.fromkeys(config.option.aitest_model or ()))


def has_budget(config: pytest.Config) -> bool:
    return bool(config.option.aitest_max_cost or config.option.aitest_max_tokens)


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ArgumentTypeError(f"expected True or False, not {value!r}")
    return value


_MARKER_SETTINGS = {
    "iterations": iterations_option,
    "min_pass_rate": pass_rate_option,
    "challenge": _flag,
}


def check_markers(item: pytest.Item) -> None:
    """Raise a usage error for a mistake in an `aitest` marker that applies to the test."""
    for marker in item.iter_markers("aitest"):
        if marker.args or marker.kwargs.keys() - _MARKER_SETTINGS.keys():
            given = ", ".join([*map(repr, marker.args), *(f"{key}=" for key in marker.kwargs)])
            raise pytest.UsageError(
                f"{item.nodeid}: the aitest marker takes the keywords iterations=,"
                f" min_pass_rate= and challenge=, but was given {given}"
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


def path_option(config: pytest.Config, name: str) -> str | None:
    """From where pytest was started. It stays text, so that a final slash is not lost."""
    given: str | None = config.getoption(name)
    start = config.invocation_params.dir
    return None if given is None else os.path.join(start, os.path.expanduser(given))  # noqa: PTH118

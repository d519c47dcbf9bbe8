"""Repetitions: one more axis of parameters, added last and left out of the case's name."""

from __future__ import annotations

from argparse import ArgumentTypeError
from collections.abc import Generator, Sequence
from contextlib import suppress

import pytest

from pytest_skill_engineering import settings

AXIS = "aitest_iteration"
IMPLIED_ITERATIONS = pytest.StashKey[int]()
"""On a collector, while it collects a test of which a later repetition was asked for by its id."""


class Repeater:
    # The outermost wrapper resumes last, after every parameter of the user's own.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None]:
        yield
        test = metafunc.definition
        implied = test.parent.stash.get(IMPLIED_ITERATIONS, 0) if test.parent else 0
        if implied or _iterations(test) > 1:
            numbers = range(1, (implied or _iterations(test)) + 1)
            metafunc.fixturenames.append(AXIS)
            metafunc.parametrize(AXIS, numbers, ids=[f"iter-{number}" for number in numbers])


def _iterations(item: pytest.Item) -> int:
    # A marker with a bad value is refused after collection, where it can be a usage error.
    if (value := settings.marked(item, "iterations")) is not None:
        with suppress(ArgumentTypeError):
            return settings.iterations_option(value)
    return int(item.config.getoption("aitest_iterations"))


def iteration_of(item: pytest.Item) -> int | None:
    """Which repetition this is, counted from 1; None if the test is not repeated."""
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(AXIS) if callspec else None


def without_iteration(name: str, iteration: int | None) -> str:
    """A test's name or id, less the repetition that it is known to end with."""
    if iteration is None:
        return name
    head = name.removesuffix(f"iter-{iteration}]")
    return head[:-1] + ("]" if head.endswith("-") else "")


def nodeid_of(item: pytest.Item) -> str:
    """The id that selects the test. Some versions of xdist add a group to `item.nodeid`."""
    return f"{item.parent.nodeid}::{item.name}" if item.parent else item.nodeid


def case_of(item: pytest.Item) -> str:
    """The name that a test's repetitions share."""
    return without_iteration(nodeid_of(item), iteration_of(item))


def describe_repetitions(items: Sequence[pytest.Item]) -> list[str]:
    """The lines that say, before anything runs, how many tests the repetitions make."""
    lines = []
    if repeated := [item for item in items if iteration_of(item)]:
        cases = len(items) - len(repeated) + len({case_of(item) for item in repeated})
        lines.append(f"aitest: repetitions make {len(items)} tests out of {cases}")
    if once := sum(_iterations(item) > 1 for item in items if not iteration_of(item)):
        lines.append(
            f"aitest: {once} will run only once, since pytest cannot parametrize"
            " unittest methods or doctests"
        )
    return lines

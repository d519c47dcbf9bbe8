"""Selecting tests by case name or by saved id, whatever repetitions are set today."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Generator
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pytest

from pytest_skill_engineering.repetitions import (
    IMPLIED_ITERATIONS,
    case_of,
    iteration_of,
    without_iteration,
)
from pytest_skill_engineering.settings import MAX_ITERATIONS

_REAL_NAME = pytest.StashKey[str]()
_Function = tuple[str, ...]
"""A test function's file name, classes and own name."""


class Selector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @cached_property
    def _last_failed(self) -> set[str]:
        if not self._config.getoption("lf", False):
            return set()
        return set(self._config.cache.get("cache/lastfailed", {}))

    @cached_property
    def _wanted(self) -> dict[_Function, set[str]]:
        """The names with parameters that the command line or `--lf` asks for."""
        wanted = defaultdict(set)
        for nodeid in (*self._config.args, *self._last_failed):
            path, _, rest = nodeid.partition("::")
            names, bracket, parameters = rest.partition("[")
            if bracket:
                function = (PurePath(path).name, *names.split("::"))
                wanted[function].add(f"{function[-1]}[{parameters}")
        return dict(wanted)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, name: str, obj: object
    ) -> Generator[None, Any, Any]:
        items = yield
        if not self._wanted or not isinstance(items, list) or IMPLIED_ITERATIONS in collector.stash:
            return items
        function = (collector.path.name, *collector.nodeid.split("::")[1:], name)
        missing = self._wanted.get(function, set()) - {item.name for item in items}
        if not missing:
            return items
        if implied := _highest_iteration(missing, {_case_name(item) for item in items}):
            collector.stash[IMPLIED_ITERATIONS] = implied
            try:
                items = collector.ihook.pytest_pycollect_makeitem(
                    collector=collector, name=name, obj=obj
                )
            finally:
                del collector.stash[IMPLIED_ITERATIONS]
        # pytest matches an argument against `name`, so the repetitions answer to their case's
        # name until they are collected.
        for item in items:
            if (case := _case_name(item)) in missing:
                item.stash[_REAL_NAME], item.name = item.name, case
        return items

    @pytest.hookimpl(tryfirst=True)
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.name = item.stash.get(_REAL_NAME, item.name)
        if iteration_of(item):
            item.extra_keyword_matches.add(_case_name(item))

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """`--lf` with repetitions newly set: left to itself, pytest would run every test."""
        failed = self._last_failed
        if not failed or any(item.nodeid in failed for item in items):
            return
        if kept := [item for item in items if case_of(item) in failed]:
            dropped = [item for item in items if case_of(item) not in failed]
            self._config.hook.pytest_deselected(items=dropped)
            items[:] = kept


def _case_name(item: pytest.Item) -> str:
    return without_iteration(item.name, iteration_of(item))


def _highest_iteration(names: set[str], cases: set[str]) -> int:
    """The last repetition of one of these cases that the names ask for, or 0."""
    found = [
        int(match[1])
        for name in names - cases
        if (match := re.search(r"[\[-]iter-([1-9]\d{0,5})\]$", name))
        and without_iteration(name, int(match[1])) in cases
    ]
    return min(max(found, default=0), MAX_ITERATIONS)

"""Where an agent may write and what it may not read, whichever means enforces that."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from aitest_engine.folders import StrPath, real


@dataclass(frozen=True, kw_only=True)
class Boundary:
    """All its paths are resolved."""

    workspace: Path
    writable: Collection[Path]
    """The workspace, the run's own folders and `writable_paths`."""
    under_test: Collection[Path]
    """The folder of each skill and plugin. It is read-only, even inside a writable folder."""
    hidden: Collection[Path]
    """Stores of credentials, and skills' evals."""

    def may_write(self, path: StrPath) -> bool:
        """Where a writable folder and one under test lie in each other, the inner one decides."""
        for place in _outwards(real(self.workspace / path)):
            if place in self.hidden:
                return False
            if place in self.writable or place in self.under_test:
                return place in self.writable
        return False

    def hides(self, path: StrPath) -> bool:
        return within(real(self.workspace / path), self.hidden)

    @cached_property
    def exposed(self) -> set[Path]:
        """What is hidden, but lies in a writable folder. Landlock cannot shield that."""
        return {path for path in self.hidden if within(path, self.writable)}


def within(path: Path, places: Collection[Path]) -> bool:
    return any(place in places for place in _outwards(path))


def _outwards(path: Path) -> tuple[Path, ...]:
    return path, *path.parents


class AllBut:
    """The fewest paths that hold all of `folder` except `holes`. Each iteration looks again.

    Links are left out: what one leads to is covered where it really is, or not at all.
    """

    def __init__(self, folder: Path, holes: Collection[Path]) -> None:
        self._folder, self._holes = str(folder), set(map(str, holes))
        self._on_the_way: dict[str, set[str]] = {}
        for hole in holes:
            for place in _outwards(hole)[:-1]:
                self._on_the_way.setdefault(str(place.parent), set()).add(str(place))

    def __iter__(self) -> Iterator[str]:
        return self._cover(self._folder)

    def _cover(self, place: str) -> Iterator[str]:
        if place in self._holes:
            return
        if (onwards := self._on_the_way.get(place)) is None:
            yield place
            return
        with contextlib.suppress(OSError), os.scandir(place) as entries:
            yield from (e.path for e in entries if e.path not in onwards and not e.is_symlink())
        for child in onwards:
            yield from self._cover(child)


def sparing(hidden: Iterable[Path], given: Collection[Path]) -> set[Path]:
    """`hidden`, less what the user has given the agent by name, such as an attachment."""
    around = {place for path in given for place in _outwards(path)}
    return {
        part
        for path in hidden
        for part in (map(Path, AllBut(path, given)) if path in around else [path])
    }

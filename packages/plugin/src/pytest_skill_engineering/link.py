"""How a process that runs tests reaches the controller. Without workers it is the same process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pytest


@dataclass(frozen=True, kw_only=True)
class Collected:
    has_evals: bool
    gates: dict[str, str]
    notices: list[str]
    unreplayed: list[str]


@dataclass(frozen=True)
class Misused:
    message: str


@dataclass(frozen=True)
class FirstEval:
    """Its answer is a `Storage`."""


@dataclass(frozen=True)
class Storage:
    obstacle: str | None
    """Why no evidence could be saved, if that is so."""
    journal: str


@dataclass(frozen=True)
class SuddenExit:
    """The sender's process is about to end without any cleanup."""

    reason: str


class Link:
    """It carries the messages above, and the suite's notices, from any thread."""

    def __init__(self, deliver: Callable[[object], object]) -> None:
        self._deliver = deliver
        self.halted: str | None = None
        """Why this process must start no more runs, if that is so."""
        self.on_halt: Callable[[str], None] | None = None

    def post(self, message: object) -> None:
        self._deliver(message)

    def ask(self, message: object) -> object:
        """Post it, and wait for its answer."""
        return self._deliver(message)

    def halt(self, reason: str) -> None:
        """From another thread than the test's: end the runs in flight, and post them."""
        self.halted = reason
        if self.on_halt:
            self.on_halt(reason)


LINK = pytest.StashKey[Link]()

"""How a process that runs tests reaches the controller. Without workers it is the same process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest

GONE = "the controller is gone"


@dataclass(frozen=True, kw_only=True)
class Collected:
    has_evals: bool
    slots: list[tuple[str, int]]
    """The case and repetition of each test, in the order of the file, if an option needs them."""
    evals: list[tuple[str, int]]
    """Those of the tests that use our fixtures."""
    deselected: list[tuple[str, int]]
    """In resuming, those of the tests that were collected and not selected."""
    are_all_finished: bool
    """Whether tests were selected, and the attempt that is resumed has done them all."""
    gates: dict[str, str]
    first_round: list[str]
    """With a budget and workers, the tests that are to end before any case is repeated."""
    notices: list[str]


@dataclass(frozen=True)
class Misused:
    message: str


@dataclass(frozen=True)
class Brief:
    """Its answer is the suite's `Briefing`."""


@dataclass(frozen=True)
class FirstRoundOver:
    """Its answer is whether that is so."""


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

    def ask(self, message: object, if_gone: object = None) -> Any:
        """Post it, and wait for its answer. Without a controller, that is `if_gone`."""
        return self._deliver(message)

    def halt(self, reason: str) -> None:
        """From another thread than the test's: end the runs in flight, and post them."""
        self.halted = reason
        if self.on_halt:
            self.on_halt(reason)


LINK = pytest.StashKey[Link]()

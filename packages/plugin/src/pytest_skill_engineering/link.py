"""How a process that runs tests reaches the recorder."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_skill_engineering.recorder import Recorder


class RecorderLink:
    """The one way from the tests to the recorder, and the one signal that comes back."""

    def __init__(self) -> None:
        self.halted: str | None = None
        """Why this process must start no more runs, if that is so."""
        self.on_halt: Callable[[str], None] | None = None

    def send(self, kind: str, **message: Any) -> None:
        """Have `Recorder.on_<kind>` called. It takes builtin values only, from any thread."""
        raise NotImplementedError

    def obstacle(self) -> str | None:
        """Why no evidence could be saved, if that is so."""
        raise NotImplementedError

    def halt(self, reason: str) -> None:
        """From another thread than the test's: end the runs in flight, and send them."""
        self.halted = reason
        if self.on_halt:
            self.on_halt(reason)


LINK = pytest.StashKey[RecorderLink]()


class DirectLink(RecorderLink):
    """The link when the recorder is in this process."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def send(self, kind: str, **message: Any) -> None:
        self._recorder.receive(kind, message)

    def obstacle(self) -> str | None:
        return self._recorder.destination.obstacle()

"""Both ends of the link between an xdist worker and the recorder.

Each worker gets an execnet channel of its own. A test report would come too late to carry a run:
a worker can die before it makes one, and an interrupted controller reads no more of them. The
channel needs no shared folder.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pytest_skill_engineering.destination import Destination
from pytest_skill_engineering.link import RecorderLink

_KEY = "aitest"
_PATIENCE_S = 10


class WorkerLink(RecorderLink):
    """The worker's end."""

    def __init__(self, workerinput: dict[str, Any]) -> None:
        super().__init__()
        self._channel, self._obstacle, self._journal = workerinput[_KEY]
        self._channel.setcallback(self._hear, endmarker=None)

    def obstacle(self) -> str | None:
        return self._obstacle  # type: ignore[no-any-return]

    def send(self, kind: str, **message: Any) -> None:
        try:
            self._channel.send((kind, message))
        except OSError:
            if kind == "run":
                self._journal_alone(message["entry"])

    def _journal_alone(self, entry: str) -> None:
        """The controller is gone, so this is the only way left to keep the run."""
        from aitest_evidence import Journal, decode_entries

        Journal(Path(self._journal)).append(*decode_entries(entry))

    def _hear(self, reason: str | None) -> None:
        # Not on execnet's thread, which must stay free to receive.
        reason = reason or "the controller is gone"
        threading.Thread(target=self._halt_and_answer, args=(reason,), daemon=True).start()

    def _halt_and_answer(self, reason: str) -> None:
        self.halt(reason)
        self.send("halted")


class Worker:
    """The recorder's end."""

    def __init__(
        self, node: Any, destination: Destination, receive: Callable[[str, dict[str, Any]], None]
    ) -> None:
        self._receive = receive
        self._listening = False
        self._silent = threading.Event()
        self._channel = node.gateway.newchannel()
        self._channel.setcallback(self._hear, endmarker=("halted", {}))
        node.workerinput[_KEY] = (self._channel, destination.obstacle(), str(destination.journal))

    def _hear(self, message: tuple[str, dict[str, Any]]) -> None:
        self._listening = True
        if message[0] == "halted":
            self._silent.set()
        else:
            self._receive(*message)

    def ask_to_halt(self, reason: str) -> None:
        try:
            self._channel.send(reason)
        except OSError:
            self._silent.set()

    def wait_until_halted(self, deadline: float) -> bool:
        # One that has never spoken is still starting, and will get no test.
        return not self._listening or self._silent.wait(max(0, deadline - time.monotonic()))


def halt_workers(workers: dict[str, Worker], reason: str) -> list[str]:
    """Collect the runs that are in flight. Returns the names of workers that did not answer."""
    for worker in workers.values():
        worker.ask_to_halt(reason)
    deadline = time.monotonic() + _PATIENCE_S
    return [name for name, worker in workers.items() if not worker.wait_until_halted(deadline)]

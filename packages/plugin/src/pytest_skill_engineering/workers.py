"""Both ends of the link between an xdist worker and the controller.

Each worker gets an execnet channel of its own. A test report would come too late to carry a run:
a worker can die before it makes one, and an interrupted controller reads no more of them. The
channel needs no shared folder.
"""

from __future__ import annotations

import pickle
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_skill_engineering.link import GONE, Link

_KEY = "aitest"
_PATIENCE_S = 10


class WorkerLink(Link):
    """The worker's end."""

    def __init__(self, workerinput: dict[str, Any]) -> None:
        super().__init__(self.post)
        self._channel = workerinput[_KEY]
        self._journal: str | None = None
        self._asking = threading.Lock()
        self._answers: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._channel.setcallback(self._hear, endmarker=("gone", GONE))

    def post(self, message: object) -> None:
        try:
            self._channel.send(("post", pickle.dumps(message)))
        except OSError:
            if self._journal:
                from aitest_engine.suite.ledger import journal_alone

                journal_alone(message, self._journal)

    def ask(self, message: object, if_gone: object = None) -> Any:
        with self._asking:
            try:
                self._channel.send(("ask", pickle.dumps(message)))
            except OSError:
                return if_gone
            if (answer := self._answers.get()) is GONE:
                self._answers.put(GONE)
                return if_gone
        self._journal = getattr(answer, "journal", self._journal)
        return answer

    def _hear(self, message: tuple[str, Any]) -> None:
        kind, body = message
        if kind != "halt":
            self._answers.put(pickle.loads(body) if kind == "answer" else GONE)
        if kind != "answer":  # Not on execnet's thread, which must stay free to receive.
            threading.Thread(target=self._halt_and_say_so, args=(body,), daemon=True).start()

    def _halt_and_say_so(self, reason: str) -> None:
        self.halt(reason)
        with suppress(OSError):
            self._channel.send(None)


class Worker:
    """The controller's end."""

    def __init__(self, node: Any, receive: Callable[[object], object]) -> None:
        self._receive = receive
        self._has_spoken = False
        self._halted = threading.Event()
        self._channel = node.workerinput[_KEY] = node.gateway.newchannel()
        self._channel.setcallback(self._hear, endmarker=None)

    def _hear(self, message: tuple[str, bytes] | None) -> None:
        self._has_spoken = True
        if message is None:
            self._halted.set()
            return
        answer = self._receive(pickle.loads(message[1]))
        if message[0] == "ask":
            self._send("answer", pickle.dumps(answer))

    def _send(self, kind: str, body: object) -> None:
        try:
            self._channel.send((kind, body))
        except OSError:
            self._halted.set()

    def ask_to_halt(self, reason: str) -> None:
        self._send("halt", reason)

    def wait_until_halted(self, deadline: float) -> bool:
        # One that has never spoken is still starting, and will get no test.
        return not self._has_spoken or self._halted.wait(max(0, deadline - time.monotonic()))


def halt_workers(workers: dict[str, Worker], reason: str) -> list[str]:
    """Collect the runs that are in flight. Returns the names of workers that did not answer."""
    for worker in workers.values():
        worker.ask_to_halt(reason)
    deadline = time.monotonic() + _PATIENCE_S
    return [name for name, worker in workers.items() if not worker.wait_until_halted(deadline)]

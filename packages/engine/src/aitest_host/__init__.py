"""Where the engine finds the suites that a call is made in.

It is apart from `aitest_engine`, so that a harness can announce itself without loading the engine.
"""

from contextvars import ContextVar
from typing import Any, Protocol


class Supervisor(Protocol):
    def supervise(self, agent: Any, own: Any) -> Any:
        """The `Harness` for a call that was given the harness `own`, which may be None."""

    def current_execution(self) -> Any:
        """The `Execution` of the test that is running, or None."""


in_this_task: ContextVar[Supervisor | None] = ContextVar("aitest_supervisor", default=None)
"""The execution whose block this task is in, for tests that run side by side."""

in_this_process: list[Supervisor] = []
"""Each suite that is open, the innermost last."""


def supervisors() -> list[Supervisor]:
    """The innermost first. That one records a call, and the others only limit its spending."""
    return [each for each in (in_this_task.get(), *reversed(in_this_process)) if each]

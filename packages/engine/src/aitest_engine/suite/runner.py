"""The part of a suite that is in each process that runs its tests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from aitest_engine.agent import CopilotEval
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness
from aitest_engine.models.replay.recording import Recording
from aitest_engine.suite.execution import Case, Execution
from aitest_engine.suite.notices import Notice
from aitest_evidence import SuiteReport


class Runner:
    """Holds the recording and the known secrets. `post` reaches the suite, from any thread."""

    def __init__(
        self, post: Callable[[Notice], None], settings: Harness, recorded: SuiteReport | None
    ) -> None:
        self._post, self._settings = post, settings
        self._recording = Recording(recorded) if recorded else None
        self.redactor = Redactor()
        self.redactor.learn(CopilotEval())  # The environment's, for a test that fails early.

    def begin(self, case: Case, properties: list[tuple[str, Any]]) -> Execution:
        """`properties` is the list to which the test adds its own."""
        settings = self._settings
        if self._recording:
            saved_name = self.redactor.text(case.name)
            settings = replace(settings, replay=self._recording.replay(saved_name, case.iteration))
        return Execution(case, settings, self.redactor, self._post, properties)

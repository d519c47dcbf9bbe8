"""The part of a suite that is in each process that runs its tests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from aitest_engine.agent import CopilotEval
from aitest_engine.guards.allowance import Purse, Spent
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness, paying_from
from aitest_engine.models.replay.recording import Recording, Replay, Sham
from aitest_engine.suite.execution import Case, Execution
from aitest_engine.suite.names import CaseNames, secrets_behind
from aitest_engine.suite.notices import Briefing, Notice, OverBudget
from aitest_evidence import EvalResult, SuiteReport
from aitest_evidence.views.due import digest_of


class Runner:
    """Holds the recording and the known secrets."""

    def __init__(
        self,
        briefing: Briefing,
        settings: Harness,
        recorded: SuiteReport | None,
        names: CaseNames,
        *,
        post: Callable[[Notice], object],
        ask: Callable[[Spent], Any],
    ) -> None:
        """`post` and `ask` reach `Suite.receive` from any thread. `ask` waits for its answer."""
        self._post, self._settings = post, replace(settings, for_recording=briefing.is_recording)
        self._recording = Recording(recorded) if recorded else None
        self._names, self._redacted_names = names, briefing.redacted_names
        self._purse = Purse(
            runner=self,
            spend=ask if briefing.has_budget else None,
            counts_cost=briefing.budget_counts_cost,
            is_for_a_replay=recorded is not None and not settings.live_if_changed,
            on_refusal=lambda reason: post(OverBudget(None, reason)),
        )
        self.redactor = Redactor()
        self.redactor.learn(CopilotEval())  # The environment's, for a test that fails early.

    def begin(self, case: Case, properties: list[tuple[str, Any]]) -> Execution:
        """`properties` is the list to which the test adds its own."""
        settings, slot = self._settings, self._names.slot(case.name, case.iteration)
        if earlier := self._redacted_names.get(digest_of(slot[0])):
            # The agent that named the secret may be in a test that is finished, and so left out.
            self.redactor.keep(secrets_behind(earlier, slot[0]))
        if self._recording:
            settings = replace(settings, replay=self._recording.replay(*slot))
        return Execution(case, slot, settings, self.redactor, self._post, self._purse, properties)

    def begin_sham(
        self, case: Case, sham: Sham, mimicked: list[EvalResult], properties: list[tuple[str, Any]]
    ) -> Execution:
        """An execution against a sham model. It is not saved, and nothing in it can go live."""
        settings = replace(self._settings, replay=Replay(mimicked), live_if_changed=False)
        purse = replace(self._purse, spend=None, counts_cost=False, is_for_a_replay=True)
        case = replace(case, sham=sham, is_saved=False)
        slot = self._names.slot(case.name, case.iteration)
        return Execution(case, slot, settings, self.redactor, self._post, purse, properties)

    def recording_of(self, fixture: str) -> Replay | None:
        return self._recording.of_fixture(fixture) if self._recording else None

    def supervise(self, own: Harness | None) -> Harness:
        """A run that no execution saves still cannot spend in a replay, or past the budget."""
        return paying_from(self._purse, own or Harness())

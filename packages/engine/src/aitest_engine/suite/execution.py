"""One attempt at one test: its runs, its properties and its outcome."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from aitest_engine.agent import CopilotEval, checked_agent
from aitest_engine.api import Chat, open_session, run_copilot
from aitest_engine.config.prompt import Attachment
from aitest_engine.engine import INTERRUPT_PATIENCE_S, runtime_version
from aitest_engine.folders import new_folder
from aitest_engine.guards.allowance import Purse
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness, Ticket, paying_from, with_tickets
from aitest_engine.models.replay.recording import Replay, Sham
from aitest_engine.pending import PendingResult
from aitest_engine.suite import triggers
from aitest_engine.suite.comparison import SideFolders
from aitest_engine.suite.names import Slot
from aitest_engine.suite.notices import (
    ExecutionEnded,
    FailedWithoutRun,
    Notice,
    OverBudget,
    RunEnded,
)
from aitest_evidence import (
    ComparisonRole,
    EvalResult,
    Failure,
    TestReport,
    encode_entries,
    to_json_value,
)
from aitest_evidence.records.entry import UNFINISHED
from aitest_evidence.views.due import NAME_DIGEST_PROPERTY, digest_of
from aitest_evidence.views.gates import MIN_PASS_RATE_PROPERTY


@dataclass(frozen=True, kw_only=True)
class Case:
    """The test that is executed."""

    name: str
    iteration: int | None = None
    position: int
    """Its place in the file."""
    nodeid: str | None = None
    docstring: str | None = None
    class_docstring: str | None = None
    min_pass_rate: str | None = None
    """The percentage of its own gate."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    is_saved: bool = True
    sham: Sham | None = None
    """The sham model that it is tried against, if this is a challenge."""


@dataclass(frozen=True, kw_only=True)
class Situation:
    """Where a test stands as it starts a run."""

    verdict: Verdict
    workspace_root: Path | None = None
    folders: Mapping[str, Path] = field(default_factory=dict)
    fixture: str | None = None
    """The wider fixture whose run it is, if it is not the test's own."""
    fixture_replay: Replay | None = None


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["passed", "failed", "skipped"]
    error: str | None = None
    failure: Failure | None = None
    finished: bool = True
    cleanup_failed_too: bool = False
    """After its body did. `failure` has only the first, which a gate could forgive."""


def unfinished(reason: str | None) -> str:
    return f"{UNFINISHED}: {reason}" if reason else UNFINISHED


@dataclass(eq=False)
class _Run:
    pending: PendingResult | None
    """None once it has its result."""
    order: int
    draft: dict[str, Any]
    """The fields of its entry until the test's outcome is known."""
    result: EvalResult | None = None
    is_over_budget: bool = False


class Execution:
    """Each run that goes through it is saved with its outcome."""

    def __init__(
        self,
        case: Case,
        slot: Slot,
        settings: Harness,
        redactor: Redactor,
        post: Callable[[Notice], object],
        purse: Purse,
        properties: list[tuple[str, Any]],
    ) -> None:
        """In a replay, `settings` has the recorded runs of this case."""
        self.id = uuid.uuid4().hex
        self.case, self.settings, self.redactor = case, settings, redactor
        self.slot = slot
        self._post, self._purse, self._properties = post, purse, properties
        self._verdict = Verdict(
            "failed", UNFINISHED, Failure(phase="call", file=None, line=None), finished=False
        )
        self._folders = dict(settings.folders)
        # Results arrive on the engine's thread, and a halt on yet another.
        self._lock = threading.RLock()
        self._runs: list[_Run] = []
        self._sides = SideFolders()
        self._halted: str | None = None
        self._is_settled = self._is_exempt = False
        self._fixture: tuple[str | None, Replay | None] = None, None
        self.over_budget: str | None = None
        """Why the suite's budget kept one of its runs from starting or finishing, if it did."""

    # For the test

    async def run(
        self, agent: CopilotEval, prompt: str, *, attachments: Sequence[Attachment] | None = None
    ) -> EvalResult:
        """As `run_copilot`."""
        __tracebackhide__ = True
        harness = self.harness(agent)
        return await run_copilot(agent, prompt, attachments=attachments, harness=harness)

    def open_session(self, agent: CopilotEval) -> AbstractAsyncContextManager[Chat]:
        """As `open_session`."""
        return open_session(agent, harness=self.harness(agent))

    async def compare(
        self,
        baseline: CopilotEval,
        treatment: CopilotEval,
        prompt: str,
        *,
        attachments: Sequence[Attachment] | None = None,
    ) -> tuple[EvalResult, EvalResult]:
        """Run one agent and then the other, each in its own copy of its files."""
        __tracebackhide__ = True
        first, second = self.harness(baseline, "baseline"), self.harness(treatment, "treatment")
        parent = self._folders.get("tmp_path") or new_folder("sides-", self.settings.workspace_root)
        baseline, treatment = self._sides.in_copies(baseline, treatment, parent)
        return (
            await run_copilot(baseline, prompt, attachments=attachments, harness=first),
            await run_copilot(treatment, prompt, attachments=attachments, harness=second),
        )

    async def skill_trigger(
        self,
        agent: CopilotEval,
        skill: str,
        prompt: str,
        *,
        expected: bool,
        within_turns: int = 2,
    ) -> EvalResult:
        """Run only until the model takes the skill, or has replied this often, and assert which."""
        __tracebackhide__ = True
        stopping = triggers.stopping_at_the_decision(agent, skill, expected, within_turns)
        result = await self.run(stopping, prompt)
        triggered, words = triggers.decision(result, skill)
        outcome = {"skill": skill, "expected": expected, "triggered": triggered}
        self.record_property(triggers.TRIGGER_PROPERTY, outcome)
        if not expected:  # Doing nothing is what it asks of the model.
            self.exempt_from_challenge()
        triggers.assert_decision(skill, expected, triggered, words)
        return result

    def record_property(self, name: str, value: object) -> None:
        """Save a JSON value with each of this test's entries."""
        self._properties.append((name, value))

    def name_folder(self, name: str, path: Path) -> None:
        """Name a folder whose path differs between runs, so that a replay can map it to today's."""
        self._folders[name] = path

    @property
    def results(self) -> list[EvalResult]:
        return [run.result for run in self._runs if run.result is not None]

    # For the harness

    @property
    def has_runs(self) -> bool:
        return bool(self._runs)

    @property
    def verdict(self) -> Verdict:
        if self.over_budget:  # Whatever the test made of that run, it says nothing of the model.
            return Verdict("skipped", unfinished(self.over_budget), finished=False)
        return self._verdict

    def set_verdict(self, verdict: Verdict) -> None:
        """How the test stands. It is final at `settle`."""
        self._verdict = verdict

    def expect_run(self, situation: Situation) -> None:
        self._verdict = situation.verdict
        self._fixture = situation.fixture, situation.fixture_replay
        self._folders |= situation.folders
        if situation.workspace_root:
            self.settings = replace(self.settings, workspace_root=situation.workspace_root)

    def exempt_from_challenge(self) -> None:
        self._is_exempt = True

    @property
    def own_results(self) -> list[EvalResult]:
        """Less those of wider fixtures."""
        return [r.result for r in self._runs if r.result is not None and not r.draft["fixture"]]

    def to_challenge(self) -> list[EvalResult]:
        """The runs for the shams to mimic. There are none if doing nothing could rightly pass."""
        own = self.own_results
        did_work = any(call.success for result in own for call in result.all_tool_calls)
        return own if did_work and not self._is_exempt else []

    def harness(
        self,
        agent: CopilotEval,
        role: ComparisonRole | None = None,
        sender: Callable[[], Execution] | None = None,
    ) -> Harness:
        """`sender` gives the execution of each message, where a conversation outlives this one."""
        __tracebackhide__ = True
        self.redactor.learn(checked_agent(agent))
        settings = replace(self.settings, comparison_role=role, folders=dict(self._folders))

        def issue(pending: PendingResult) -> Ticket:
            return (sender() if sender else self)._start_run(pending, role)

        return with_tickets(settings, issue)

    def current_execution(self) -> Execution:
        return self

    def supervise(self, agent: CopilotEval, own: Harness | None) -> Harness:
        if own is None:
            return self.harness(agent)
        # Such a run is not saved, but the test cannot finish if the budget cuts it off.
        return paying_from(replace(self._purse, on_refusal=partial(self._refused, None)), own)

    def _refused(self, run: _Run | None, reason: str) -> None:
        self.over_budget = reason
        if run:
            run.is_over_budget = True

    def drift(self) -> str | None:
        """The first drift among its runs, which fails the test whatever it asserts."""
        drifted = (each for each in self.results if each.stop_reason == "replay_drift")
        return next((f"replay_drift: {result.error}" for result in drifted), None)

    def abandon_runs(self) -> None:
        """End the runs that the test left going, and wait for them. They would go on spending."""
        going = [pending for run in list(self._runs) if (pending := run.pending)]
        for pending in going:
            pending.interrupt()
        wait([pending.future for pending in going], INTERRUPT_PATIENCE_S)

    def halt(self, reason: str) -> None:
        """The suite is stopping: end the runs in flight, and start no more."""
        self._halted = self._halted or reason
        self.abandon_runs()

    def settle(self, *, needs_a_run: bool = True) -> None:
        """Give the entries the verdict as it stands, once.

        `needs_a_run` is false for a test that is no eval, and for an attempt that is tried again.
        """
        with self._lock:
            verdict, is_saved = self.verdict, self.case.is_saved
            has_failed = verdict.outcome == "failed" and verdict.finished
            failed_early = needs_a_run and is_saved and has_failed and not self.results
            if self._is_settled or not (self.results or self.over_budget or failed_early):
                return
            name = self.redactor.name(self.slot[0])
            if self.over_budget:
                self._post(OverBudget(self.slot, self.over_budget, name))
            if failed_early:
                error = self.redactor.text(f"{name} failed without a run: {verdict.error}")
                self._post(FailedWithoutRun(self.slot, error, name))
            if self.results and is_saved:
                fields, problems = self._entry_fields()
                if verdict.cleanup_failed_too:
                    problems.append(f"{name} also failed in its cleanup")
                encoded = encode_entries([TestReport(**fields, eval_result=None)])
                self._post(ExecutionEnded(verdict=encoded, problems=problems))
            self._is_settled = True

    def _start_run(self, pending: PendingResult, role: ComparisonRole | None) -> Ticket:
        if self._halted:
            raise KeyboardInterrupt(self._halted)
        with self._lock:
            fixture, replay = self._fixture
            run = _Run(pending, len(self._runs), self._entry_fields()[0] | {"fixture": fixture})
            self._runs.append(run)
            sham = None if replay else self.case.sham
            # A recording of schema 4.1 has a fixture's runs among those of a test.
            replay = replay or self.settings.replay
            recorded = replay.take(role, pending.prompt.text) if replay else None
            return Ticket(
                recorded=recorded and replace(recorded, sham=sham),
                on_result=partial(self._end_run, run),
                on_amended=partial(self._end_run, run),
                purses=(replace(self._purse, on_refusal=partial(self._refused, run)),),
            )

    def _end_run(self, run: _Run, result: EvalResult) -> None:
        with self._lock:
            if result.turns or not run.is_over_budget:  # One that was not let start is no run.
                run.result = result
            if run.result is not None and self.case.is_saved:
                self._post(
                    RunEnded(
                        entry=encode_entries([TestReport(**run.draft, eval_result=result)]),
                        slot=self.slot,
                        position=self.case.position,
                        order=run.order,
                        runtime=runtime_version(),
                    )
                )
            run.pending = None

    def _entry_fields(self) -> tuple[dict[str, Any], list[str]]:
        """What this test's entries share, with secrets redacted, and what is wrong with it."""
        case, verdict = self.case, self.verdict
        properties, problems = self._json_properties()
        texts = {
            "error": verdict.error,
            "name": case.name,
            "nodeid": case.nodeid,
            "parameters": dict(case.parameters),
            "properties": properties,
            "docstring": case.docstring,
            "class_docstring": case.class_docstring,
        }
        redactions: list[str] = []
        fields = {
            **{key: self.redactor.value(text, key, redactions) for key, text in texts.items()},
            "iteration": case.iteration,
            "execution_id": self.id,
            "outcome": verdict.outcome,
            "finished": verdict.finished,
            "failure": verdict.failure,
            "redactions": redactions,
        }
        return fields, [self.redactor.text(problem) for problem in problems]

    def _json_properties(self) -> tuple[list[tuple[str, Any]], list[str]]:
        properties, problems = [], []
        for name, value in list(self._properties):
            plain, problem = to_json_value(value)
            label, name_problem = to_json_value(name)
            if name_problem or not isinstance(label, str):
                problem = "its name must be a string"
            properties.append((str(label), plain))
            if problem:
                problems.append(
                    f"{self.case.nodeid or self.case.name}: property {label!r}: {problem}. Record"
                    " only null, booleans, finite numbers, strings, lists, and dicts with string"
                    " keys."
                )
        if self.case.min_pass_rate is not None:
            properties.append((MIN_PASS_RATE_PROPERTY, float(self.case.min_pass_rate)))
        if self.redactor.name(self.case.name) != self.slot[0]:
            properties.append((NAME_DIGEST_PROPERTY, digest_of(self.slot[0])))
        return properties, problems

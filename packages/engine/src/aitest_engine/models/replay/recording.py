"""Finds the recorded run that answers each run of today's."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from aitest_engine.models.replay.recorded import prompt_of, session_of, span_of_suite
from aitest_engine.models.replay.times import Span
from aitest_engine.models.replay.validity import refusal
from aitest_evidence import ComparisonRole, EvalResult, SuiteReport, TestReport, build_suite_report
from aitest_evidence.io.building import marked_like
from aitest_evidence.records.entry import results_of
from aitest_evidence.redaction.redactor import saved_name

_OF_A_FIXTURE = 0  # In place of a repetition.

Conversations = Mapping[str | None, list[EvalResult]]
Sham = Literal["idle", "failing", "claiming"]
SHAMS: tuple[Sham, ...] = get_args(Sham)


@dataclass(frozen=True)
class RecordedRun:
    """What is on record for one message."""

    result: EvalResult | None = None
    conversation: Sequence[EvalResult] = ()
    """Every message of the session in which `result` was recorded."""
    span: Span | None = None
    """When its suite ran, which is all that schema 4.1 says of the time."""
    sham: Sham | None = None
    """The sham model that is to answer, in place of a faithful replay."""


class Replay:
    """The recorded runs of one test, for `Harness(replay=...)`. Each is played once."""

    def __init__(
        self,
        results: Iterable[EvalResult],
        *,
        _conversations: Conversations | None = None,
        _span: Span | None = None,
    ) -> None:
        self._results, self._span = list(results), _span
        if not all(isinstance(result, EvalResult) for result in self._results):
            raise TypeError("Replay takes a list of results, such as [entry.eval_result].")
        self._conversations = _conversations or _by_session(self._results)
        self._matched: set[int] = set()
        self._taken: set[int] = set()

    def take(self, role: ComparisonRole | None, prompt: str | None = None) -> RecordedRun:
        """The next recorded run with this role and this very prompt, or else with this role."""
        runs = {i: run for i, run in enumerate(self._results) if run.comparison_role == role}
        # One that was taken for want of a match is still there for the prompt that it answered.
        same = [i for i in runs if i not in self._matched and prompt_of(runs[i]) == prompt]
        if not (choices := same or [i for i in runs if i not in self._taken]):
            return RecordedRun()
        self._matched.update(same[:1])
        self._taken.add(choices[0])
        result = runs[choices[0]]
        return RecordedRun(result, self._conversations[session_of(result)], span=self._span)


class Recording:
    """A suite's evidence, as the source of replays."""

    def __init__(self, report: SuiteReport) -> None:
        # Here, so that a command with no replay starts sooner.
        from aitest_engine.models.replay.paring import restored

        self._cases = {
            case: [restored(run, report) for run in results_of(entries)]
            for case, entries in _executions([report]).items()
        }
        self._conversations = _by_session(r for runs in self._cases.values() for r in runs)
        self._span = span_of_suite(report)

    def replay(self, name: str, iteration: int | None = None) -> Replay:
        """The runs of one case, from its latest usable execution. An unknown case has none."""
        # A conversation may span several tests.
        return Replay(
            self._cases.get((saved_name(name), iteration or 1), ()),
            _conversations=self._conversations,
            _span=self._span,
        )

    def of_fixture(self, fixture: str) -> Replay | None:
        """The runs of a fixture that several tests share, whichever of them needed it first."""
        runs = self._cases.get((saved_name(fixture), _OF_A_FIXTURE))
        return Replay(runs, _conversations=self._conversations, _span=self._span) if runs else None


def merge_recordings(reports: Iterable[SuiteReport]) -> SuiteReport:
    """One recording from several, oldest first: of each case, its latest usable execution."""
    given = list(reports)
    if not given:
        raise ValueError("There is no recording to merge. Check that the files were found.")
    entries = [entry for execution in _executions(given).values() for entry in execution]
    merged = build_suite_report(entries, given[-1].name, complete=given[-1].complete is not False)
    return marked_like(merged, given)


def newly_recorded(old: SuiteReport, new: SuiteReport) -> dict[tuple[str, int], list[TestReport]]:
    """The executions of `new` that asked a model, and are to take their case's place in `old`."""
    fresh = {id(entry) for entry in new.tests}
    return {
        case: entries
        for case, entries in _executions([old, new]).items()
        if id(entries[0]) in fresh
        and any(run.source != "replay" and refusal(run) is None for run in results_of(entries))
    }


def _executions(reports: Iterable[SuiteReport]) -> dict[tuple[str, int], list[TestReport]]:
    chosen: dict[tuple[str, int], list[TestReport]] = {}
    for report in reports:
        if not isinstance(report, SuiteReport):
            raise TypeError(
                f"A recording is made from a SuiteReport, not a {type(report).__name__}."
                " Read its file with load_suite_report(path)."
            )
        executions = defaultdict(list)
        for entry in report.tests:
            if (result := entry.eval_result) is not None:
                # An entry that was given no execution id has its run's, which marks no attempt.
                attempt = None if entry.execution_id == result.run_id else entry.execution_id
                executions[recorded_under(entry), attempt].append(entry)
        for (case, _), entries in executions.items():
            # One that passed may have fewer runs now. One that failed may have been cut short.
            enough = len(entries) if entries[0].outcome == "passed" else math.inf
            if _playable(entries) >= min(enough, _playable(chosen.get(case, []))):
                chosen[case] = entries
    return chosen


def recorded_under(entry: TestReport) -> tuple[str, int]:
    return (
        (saved_name(entry.fixture), _OF_A_FIXTURE)
        if entry.fixture
        else (saved_name(entry.name), entry.iteration or 1)
    )


def _playable(entries: list[TestReport]) -> int:
    return sum(refusal(run) is None for run in results_of(entries))


def _by_session(results: Iterable[EvalResult]) -> Conversations:
    conversations = defaultdict(list)
    for result in results:
        conversations[session_of(result)].append(result)
    return conversations

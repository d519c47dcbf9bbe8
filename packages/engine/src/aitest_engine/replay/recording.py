"""Finds the recorded run that answers each run of today's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from aitest_evidence import ComparisonRole, EvalResult, SuiteReport


@dataclass(frozen=True)
class Cue:
    """What is on record for one message."""

    result: EvalResult | None = None
    conversation: Sequence[EvalResult] = ()
    """Every message of the session in which `result` was recorded."""


class CueSource(Protocol):
    """Asked once for each message, in the order in which they are sent, on the engine's thread."""

    def take(self, role: ComparisonRole | None) -> Cue:
        """The next recorded run with this role."""


class Replay:
    """The recorded runs of one test, for `Harness(replay=...)`. Each is played once, in order."""

    def __init__(self, results: Iterable[EvalResult]) -> None:
        self._results = list(results)
        self._conversations = _conversations(self._results)
        self._taken: Counter[ComparisonRole | None] = Counter()

    def take(self, role: ComparisonRole | None) -> Cue:
        """The next recorded run with this role."""
        results = [result for result in self._results if result.comparison_role == role]
        self._taken[role] += 1
        if self._taken[role] > len(results):
            return Cue()
        result = results[self._taken[role] - 1]
        return Cue(result, self._conversations[session_of(result)])


class Recording:
    """A suite's evidence, as the source of replays."""

    def __init__(self, report: SuiteReport) -> None:
        attempts: dict[tuple[str, int], dict[str | None, list[EvalResult]]] = defaultdict(dict)
        for entry in report.tests:
            if result := entry.eval_result:
                # An entry that was given no execution id has its run's, which marks no attempt.
                attempt = None if entry.execution_id == result.run_id else entry.execution_id
                of_case = attempts[entry.name, entry.iteration or 1]
                of_case.setdefault(attempt, []).append(result)
        self._cases = {case: list(tried.values())[-1] for case, tried in attempts.items()}
        self._conversations = _conversations(r for runs in self._cases.values() for r in runs)

    def replay(self, name: str, iteration: int | None = None) -> Replay:
        """The runs of one case, from its last attempt. An unknown case has none."""
        replay = Replay(self._cases.get((name, iteration or 1), ()))
        replay._conversations = self._conversations  # One may span several tests.
        return replay


def folders_of(result: EvalResult) -> Mapping[str, str]:
    """The folders of a recorded run, by name."""
    folders = (result.configuration or {}).get("folders")
    return folders if isinstance(folders, dict) else {}


def session_of(result: EvalResult) -> str | None:
    """What the messages of one conversation share, and no others do."""
    return folders_of(result).get("temporary") or result.run_id


def _conversations(results: Iterable[EvalResult]) -> Mapping[str | None, list[EvalResult]]:
    conversations = defaultdict(list)
    for result in results:
        conversations[session_of(result)].append(result)
    return conversations

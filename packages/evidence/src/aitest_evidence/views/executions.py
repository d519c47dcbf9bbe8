"""Groups entries into executions, which are what every rate and gate counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from aitest_evidence.records.entry import MODEL_PARAMETER, UNFINISHED, TestReport, results_of
from aitest_evidence.records.result import EvalResult


class SavedExecution:
    """The entries of one attempt at one case."""

    def __init__(self, entries: list[TestReport]) -> None:
        self.entries, first = entries, entries[0]
        self.id, self.name, self.iteration = first.execution_id, first.name, first.iteration
        self.chosen_model = (first.parameters or {}).get(MODEL_PARAMETER)
        """The model that the suite was told to run it on, if any."""

    @property
    def results(self) -> list[EvalResult]:
        return results_of(self.entries)

    @property
    def failed(self) -> bool:
        return any(entry.outcome == "failed" for entry in self.entries)

    @property
    def is_finished(self) -> bool:
        return all(map(is_finished, self.entries))

    @property
    def counts(self) -> bool:
        """Whether it passed or failed. One that was skipped or cut off did neither."""
        return self.is_finished and any(entry.outcome != "skipped" for entry in self.entries)

    @property
    def is_replay(self) -> bool:
        results = self.results
        return bool(results) and all(result.source == "replay" for result in results)

    def has_ending(self, stop_reason: str) -> bool:
        return any(result.stop_reason == stop_reason for result in self.results)


def is_finished(entry: TestReport) -> bool:
    if entry.finished is None:  # Before 4.2, only its error says so.
        return UNFINISHED not in (entry.error or "")
    return entry.finished


def executions_of(entries: Iterable[TestReport]) -> list[SavedExecution]:
    found: dict[tuple[str, str | int], list[TestReport]] = defaultdict(list)
    # Without an id, an execution is a row of neighbours that agree in all that its entries share.
    neighbours = groupby(entries, lambda entry: (entry.name, entry.iteration, entry.outcome))
    for position, (_, group) in enumerate(neighbours):
        for entry in group:
            found[entry.name, entry.execution_id or position].append(entry)
    return [SavedExecution(each) for each in found.values()]


def by_case(
    executions: Iterable[SavedExecution],
) -> dict[tuple[str, str | None], list[SavedExecution]]:
    """By name and model, so that no rate pools two models."""
    listed = [(execution, _models(execution)) for execution in executions]
    seen: dict[str, dict[tuple[str, ...], None]] = defaultdict(dict)
    for execution, models in listed:
        seen[execution.name][models] = None
    cases = defaultdict(list)
    for execution, models in listed:
        # One that failed early has used only some of its test's models, or none.
        whole = max((each for each in seen[execution.name] if {*models} <= {*each}), key=len)
        cases[execution.name, ", ".join(whole) or None].append(execution)
    return cases


def _models(execution: SavedExecution) -> tuple[str, ...]:
    if execution.chosen_model:
        return (execution.chosen_model,)
    return tuple(sorted({entry.model for entry in execution.entries if entry.model}))

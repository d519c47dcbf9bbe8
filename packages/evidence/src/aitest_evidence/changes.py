"""What changed between two reports, case by case. It picks no winner."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aitest_evidence.error_texts import names_status, provider_broke_off, ran_out_of_time
from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.result import EvalResult
from aitest_evidence.report import SuiteReport, refuse_a_recording
from aitest_evidence.views.chance import (
    CASE_LEVEL,
    SUITE_LEVEL,
    Count,
    level_for_each,
    p_of_drop,
    within,
)
from aitest_evidence.views.executions import SavedExecution, by_case, executions_of

# The login, the quota or the provider's load. With another status below 500 the provider is up, and
# turns down what it was sent, such as a tool's schema, a model's name or too long a prompt.
_UNAVAILABLE = (401, 402, 403, 408, 429)

_Cases = dict[str, dict[str | None, list[SavedExecution]]]


class CaseChange(NamedTuple):
    name: str
    model: str | None
    """The model that it ran on now."""
    old: Count
    new: Count
    p_value: float
    """The chance of a drop this large if nothing had changed."""
    regressed: bool
    """Whether the drop is beyond chance, allowing for the number of cases."""
    changed_inputs: list[str]
    """Keys of `input_digests`, such as `prompt`, `model`, `tool:<name>` and `skill:<name>`."""


class ReportChanges(NamedTuple):
    cases: list[CaseChange]
    """Those with an execution to count on both sides."""
    new_cases: list[str]
    gone_cases: list[str]
    uncompared_cases: list[str]
    """Those in both reports that have nothing to count in one."""
    old: Count
    """The sum over `cases`."""
    new: Count
    p_value: float
    suite_regressed: bool
    """Whether the drop over all `cases` together is beyond chance."""
    replays_left_out: int
    outages_left_out: int

    @property
    def regressions(self) -> list[CaseChange]:
        return [case for case in self.cases if case.regressed]

    @property
    def regressed(self) -> bool:
        return self.suite_regressed or bool(self.regressions)


def compare_reports(old: SuiteReport, new: SuiteReport) -> ReportChanges:
    """Compare the executions of each case, less replays and outages."""
    for report in (old, new):
        if not isinstance(report, SuiteReport):
            raise TypeError(
                f"compare_reports takes two SuiteReports, not a {type(report).__name__}."
                " Read a file with load_suite_report(path)."
            )
        refuse_a_recording(report, "compared")
    left_out: Counter[str] = Counter()
    then, now = comparable_cases(old.tests, left_out), comparable_cases(new.tests, left_out)
    pairs = list(_pairs(then, now))
    both = [(name, model, was, is_) for name, model, was, is_ in pairs if was and is_]
    counts = [(count_of(was), count_of(is_)) for *_, was, is_ in both]
    level, cases = level_for_each(counts), []
    for (name, model, was, is_), pair in zip(both, counts, strict=True):
        p_value = p_of_drop([pair])
        inputs = _changed_inputs(was, is_)
        cases.append(CaseChange(name, model, *pair, p_value, within(p_value, level), inputs))
    p_value = p_of_drop(counts)
    return ReportChanges(
        cases=cases,
        new_cases=[name for name, _, was, _ in pairs if was is None],
        gone_cases=[name for name, _, _, is_ in pairs if is_ is None],
        uncompared_cases=[n for n, _, *sides in pairs if None not in sides and not all(sides)],
        old=count_of([each for *_, was, _ in both for each in was]),
        new=count_of([each for *_, is_ in both for each in is_]),
        p_value=p_value,
        suite_regressed=within(p_value, SUITE_LEVEL),
        replays_left_out=left_out["replay"],
        outages_left_out=left_out["outage"],
    )


def comparable_cases(entries: Iterable[TestReport], left_out: Counter[str]) -> _Cases:
    """The executions that count, by case and then by model. `left_out` counts the others."""
    cases: _Cases = defaultdict(dict)
    for (name, model), executions in by_case(executions_of(entries)).items():
        kept = cases[name][model] = []
        for execution in executions:
            if execution.is_replay:
                left_out["replay"] += 1
            elif _is_outage(execution):
                left_out["outage"] += 1
            elif execution.counts:
                kept.append(execution)
    return dict(cases)


def count_of(executions: list[SavedExecution]) -> Count:
    return Count(sum(not execution.failed for execution in executions), len(executions))


def _is_outage(execution: SavedExecution) -> bool:
    if not execution.is_finished:
        return True
    # A test that runs out of time has its runs interrupted, and that is no outage.
    timed_out = ran_out_of_time(execution.entries[0].error or "")
    return execution.failed and (
        execution.has_ending("startup_error")
        or (execution.has_ending("interrupted") and not timed_out)
        or any(map(_provider_failed, execution.results))
    )


def _provider_failed(result: EvalResult) -> bool:
    if result.stop_reason != "execution_error" or result.source == "scripted":
        return False
    error = result.error or ""
    if not result.model_failures or provider_broke_off(error):
        return provider_broke_off(error)
    # A failure that the runtime got over is not in the run's error.
    last = result.model_failures[-1]
    if (status := last.status_code) is None:
        # The message is quoted as JSON, so its later parts may have escapes.
        start = (last.message or "").strip('"')[:40]
        return bool(start) and start in error
    return names_status(error, status) and (status in _UNAVAILABLE or status >= 500)


def _pairs(
    then: _Cases, now: _Cases
) -> Iterator[tuple[str, str | None, list[SavedExecution] | None, list[SavedExecution] | None]]:
    for name in now | then:
        was, is_ = then.get(name, {}), now.get(name, {})
        if len(was) == len(is_) == 1:  # If its model is another, that is a changed input.
            yield name, *is_, *was.values(), *is_.values()  # type: ignore[misc]
            continue
        for model in is_ | was:
            is_alone = (model in was and model in is_) or len(is_ | was) == 1
            yield name if is_alone else f"{name} on {model}", model, was.get(model), is_.get(model)


def _changed_inputs(was: list[SavedExecution], is_: list[SavedExecution]) -> list[str]:
    then, now = _digests(was), _digests(is_)
    if not then or not now:
        return []
    # An execution that failed early has only some of the prompts, which is no change.
    return [
        key
        for key in now | then
        if key not in then or key not in now or not (then[key] <= now[key] or now[key] <= then[key])
    ]


def _digests(executions: list[SavedExecution]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for execution in executions:
        for result in execution.results:
            for key, digest in (result.input_digests or {}).items():
                found[key].add(digest)
    return dict(found)


def could_show_a_drop(old: SuiteReport, planned: Counter[str]) -> tuple[bool, bool]:
    """For any one case, and for all together: whether it would show if they now always failed."""
    worst = [
        (count_of(executions), Count(0, planned[name]))
        for name, models in comparable_cases(old.tests, Counter()).items()
        for executions in models.values()
        if executions and planned[name]
    ]
    one_case = any(within(p_of_drop([pair]), CASE_LEVEL) for pair in worst)
    return one_case, within(p_of_drop(worst), SUITE_LEVEL)

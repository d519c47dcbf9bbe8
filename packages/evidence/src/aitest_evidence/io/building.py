"""Making a report from entries, or from other reports."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.codec import with_json_properties
from aitest_evidence.records.entry import TestReport, results_of
from aitest_evidence.records.result import EvalResult
from aitest_evidence.records.versions import SCHEMA_VERSION
from aitest_evidence.report import Environment, Remainder, SuiteReport


def build_suite_report(
    tests: Iterable[TestReport],
    name: str,
    *,
    complete: bool = True,
    errors: Iterable[str] = (),
    environment: Environment | None = None,
    suite_docstring: str | None = None,
) -> SuiteReport:
    """A report of `tests`, with its counts and `models_without_pricing` derived from them.

    A property that is not JSON costs no run: it gets a placeholder, a line in `errors` and a
    warning.
    """
    entries, all_errors = [], list(errors)
    for test in tests:
        entry, problems = with_json_properties(test)
        entries.append(entry)
        all_errors += problems
        for problem in problems:
            warnings.warn(problem, stacklevel=2)
    outcomes = [entry.outcome for entry in entries]
    runs = (run for result in results_of(entries) for _, run in result.walk())
    return SuiteReport(
        schema_version=SCHEMA_VERSION,
        name=name,
        timestamp=datetime.now().astimezone().isoformat(),
        duration_ms=math.fsum(entry.duration_ms for entry in entries),
        complete=complete,
        errors=all_errors,
        environment=environment,
        passed=outcomes.count("passed"),
        failed=outcomes.count("failed"),
        skipped=outcomes.count("skipped"),
        models_without_pricing=sorted({model for run in runs for model in _unpriced_models(run)}),
        suite_docstring=suite_docstring,
        is_recording=False,
        tests=entries,
    )


def _unpriced_models(run: EvalResult) -> list[str]:
    if run.cost_usd is not None:
        return []
    if named := [usage.model for usage in run.usage if usage.priced is False]:
        return named
    # Where `priced` is unknown, blame a model only if nothing else explains the missing cost.
    children = [child.result for child in run.subagent_invocations]
    if run.total_tokens is None or any(c is None or c.cost_usd is None for c in children):
        return []
    return [usage.model for usage in run.usage if usage.priced is None]


def merge_reports(reports: Iterable[SuiteReport], name: str | None = None) -> SuiteReport:
    """Join shards, in the order given. A `run_id` counts once; null ids never match.

    Of two entries for one run, the one from a complete report wins, and otherwise the first.
    """
    shards = list(reports)
    if not shards:
        raise EvidenceError("There is no report to merge. Check that the shards' files were found.")
    entries: dict[object, TestReport] = {}
    final: set[object] = set()
    for shard in shards:
        for entry in shard.tests:
            key = (entry.eval_result.run_id if entry.eval_result is not None else None) or object()
            if key not in entries or (shard.complete and key not in final):
                entries[key] = entry
            if shard.complete:
                final.add(key)

    merged = build_suite_report(
        entries.values(),
        shards[0].name if name is None else name,
        errors=_joint_errors(shards),
        environment=_shared_environment([shard.environment for shard in shards]),
        suite_docstring=next(filter(None, (shard.suite_docstring for shard in shards)), None),
    )
    states = {shard.complete for shard in shards}
    merged.complete = False if False in states else None if None in states else True
    if not merged.errors and all(shard.errors is None for shard in shards):
        merged.errors = None
    merged.models_without_pricing = sorted(
        {model for shard in shards for model in shard.models_without_pricing}
    )
    if left := [shard.remainder for shard in shards if shard.remainder]:
        merged.remainder = Remainder(
            executions=sorted({slot for each in left for slot in each.executions}),
            errors=list(dict.fromkeys(error for each in left for error in each.errors)),
        )
    return marked_like(merged, shards)


def marked_like(merged: SuiteReport, sources: Iterable[SuiteReport]) -> SuiteReport:
    """What has entries of a recording is a recording."""
    if recordings := [source for source in sources if source.is_recording]:
        tools = {k: tool for each in recordings for k, tool in (each.recorded_tools or {}).items()}
        merged.is_recording, merged.recorded_tools = True, tools
        merged.recorded_instructions = {
            key: texts
            for each in recordings
            for key, texts in (each.recorded_instructions or {}).items()
        }
    return merged


def _joint_errors(shards: list[SuiteReport]) -> list[str]:
    errors = [error for shard in shards for error in shard.errors or ()]
    commits = {shard.environment.git_commit or "" for shard in shards if shard.environment} - {""}
    if len(commits) > 1:
        errors.append(f"The merged reports tested different commits: {', '.join(sorted(commits))}")
    return list(dict.fromkeys(errors))


def _shared_environment(environments: list[Environment | None]) -> Environment | None:
    known = [environment for environment in environments if environment is not None]
    # A shard that started no runtime does not disagree with one that did.
    runtimes = {environment.runtime for environment in known} - {None}
    if len(known) < len(environments) or len(runtimes) > 1:
        return None
    runtime = next(iter(runtimes), None)
    first, *others = (replace(environment, runtime=runtime) for environment in known)
    return first if all(other == first for other in others) else None

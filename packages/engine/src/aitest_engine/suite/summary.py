"""The lines of the closing summary."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from aitest_engine.suite.destination import Destination
from aitest_engine.suite.ledger import Ledger
from aitest_evidence import SuiteReport, printable
from aitest_evidence.totals import known_part
from aitest_evidence.views.gates import Gates

Line = tuple[str, bool]
"""Some text, and whether it is bad news."""

_SOURCE_NOTES = {
    "scripted": "scripted runs test the wiring, not a model",
    "replay": "a replay is no new sample of a model",
}


def describe_journals(journals: list[Path]) -> Iterator[Line]:
    for journal in journals:
        yield _bad(
            f"unpublished runs: {journal} is the journal of another suite, which was killed,"
            " could not save, or is still going. Read it with recover_suite_report, then delete it."
        )


def describe_evidence(
    ledger: Ledger, destination: Destination, faults: list[str]
) -> Iterator[Line]:
    if (report := ledger.report) is None:
        yield from (_bad(f"error: {fault}") for fault in faults)
        if destination.was_given:
            stale = " The file there is from an earlier run." if destination.path.exists() else ""
            yield _plain(f"no run was captured, so {destination.path} was not written.{stale}")
        return
    yield from map(_plain, _totals(report))
    yield from _unfinished_runs(report)
    yield from map(_plain, _pass_rates(report))
    yield from (_bad(f"error: {error}") for error in report.errors or ())
    if ledger.save_error:
        yield _bad(f"error: {ledger.save_error}")
    else:
        yield _plain(f"evidence{'' if report.complete else ' (incomplete)'}: {destination.path}")


def describe_left_out(recorded: SuiteReport, ledger: Ledger) -> Iterator[Line]:
    saved = {(entry.name, entry.iteration or 1) for _, entry in ledger.entries()}
    entries = recorded.tests
    if missing := list({e.name: 0 for e in entries if (e.name, e.iteration or 1) not in saved}):
        yield _bad(
            f"warning: {_count(len(missing), 'recorded case')} did not run, or ran fewer times,"
            f" such as {missing[0]}. The new file lacks those runs: keep the recording, and add"
            " to it with merge_recordings."
        )


def describe_gates(gates: Gates | None, forgiven: int) -> Iterator[Line]:
    if gates is None:
        return
    if forgiven:
        yield _plain(f"forgiven by the gate: {_count(forgiven, 'failure')}, shown and saved")
    for rate in sorted({gate.minimum for gate in gates.all if 0 < gate.minimum <= 1}):
        meant = f"{(100 * rate).normalize():f}"
        yield _bad(f"warning: a pass rate of {rate} means {rate}%. For {meant}%, write {meant}.")
    for gate in gates.all:
        yield printable(gate.describe()), not gate.is_met
    if gates.suite_is_idle:
        yield _plain("suite's gate not applied: every counted run has a gate of its own")


def describe_verdict(objections: list[str]) -> Line:
    if not objections:
        return _plain("verdict: passed")
    return _bad(f"verdict: FAILED ({'; '.join(dict.fromkeys(objections))})")


def _totals(report: SuiteReport) -> Iterator[str]:
    results = [entry.eval_result for entry in report.tests if entry.eval_result is not None]
    sources = Counter(str(result.source) for result in results)
    kinds = ", ".join(f"{number} {source}" for source, number in sources.items())
    outcomes = f"{report.passed} passed, {report.failed} failed, {report.skipped} skipped"
    yield f"{_count(report.total, 'run')} ({kinds}): {outcomes}"
    yield from (f"note: {_SOURCE_NOTES[source]}" for source in sources if source in _SOURCE_NOTES)

    tokens, unknown = known_part([result.total_tokens for result in results])
    yield "tokens: " + _sum(f"{tokens:,}", unknown, len(results))
    dollars, unknown = known_part([result.cost_usd for result in results], math.fsum)
    cost = _sum(_dollars(dollars), unknown, len(results))
    if all(result.source == "scripted" and result.total_tokens == 0 for result in results):
        cost = "none, since no model was asked"
    elif report.models_without_pricing:
        cost += f"; no price in pricing.toml for {', '.join(report.models_without_pricing)}"
    yield f"cost: {cost}"


def _sum(known: str, unknown: int, runs: int) -> str:
    if unknown == runs:
        return "unknown"
    return f"at least {known} (unknown for {_count(unknown, 'run')})" if unknown else known


def _dollars(amount: float) -> str:
    """With two significant digits at least, so that a small cost never reads as none."""
    digits = max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 2
    return f"${amount:,.{digits}f}"


def _unfinished_runs(report: SuiteReport) -> Iterator[Line]:
    runs = [
        (e, e.eval_result)
        for e in report.tests
        if e.eval_result is not None and not e.eval_result.success
    ]
    reasons = Counter(result.stop_reason for entry, result in runs if entry.outcome == "failed")
    if reasons:
        causes = ", ".join(f"{number} {reason}" for reason, number in reasons.items())
        yield _plain(
            f"failed runs that did not complete: {reasons.total()} of {report.failed} ({causes})"
        )
    passed = (
        f"passed, although its run did not complete ({result.stop_reason}):"
        f" {entry.nodeid or entry.name}"
        for entry, result in runs
        if entry.outcome == "passed"
    )
    yield from map(_bad, dict.fromkeys(passed))


def _pass_rates(report: SuiteReport) -> Iterator[str]:
    repeated = {entry.name for entry in report.tests if entry.iteration is not None}
    rates = [rate for rate in report.pass_rates() if rate.name in repeated or rate.executions > 1]
    if rates:
        yield "passes of each repeated case, with the 95% interval of its pass rate:"
    for rate in rates:
        # Rounded outwards, so that no interval reads as surer than it is.
        interval = f"{math.floor(100 * rate.low)}% to {math.ceil(100 * rate.high)}%"
        outage = f"  ({rate.incomplete} failed with an incomplete run)" if rate.incomplete else ""
        yield f"  {f'{rate.passes}/{rate.executions}':>7}  {interval:>12}  {rate.name}{outage}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _plain(text: str) -> Line:
    return printable(text), False


def _bad(text: str) -> Line:
    return printable(text), True

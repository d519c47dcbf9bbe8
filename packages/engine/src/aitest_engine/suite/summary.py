"""The lines of the closing summary."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aitest_engine.loaders.eval_files.eval_case import UNCHECKED_PROPERTY
from aitest_engine.models.replay.recording import SHAMS, Sham, recorded_under
from aitest_engine.suite.destination import Destination
from aitest_engine.suite.ledger import Ledger
from aitest_engine.suite.names import Slot
from aitest_engine.suite.notices import Challenged, OverBudget
from aitest_engine.suite.resuming import Earlier
from aitest_engine.suite.triggers import TRIGGER_PROPERTY
from aitest_engine.suite.verdict import Findings
from aitest_evidence import EvalResult, SuiteReport, printable
from aitest_evidence.changes import ReportChanges, could_show_a_drop
from aitest_evidence.records.entry import results_of
from aitest_evidence.text import excerpt
from aitest_evidence.totals import known_part
from aitest_evidence.views.executions import SavedExecution, by_case, executions_of, is_finished
from aitest_evidence.views.gates import Gates
from aitest_evidence.views.rates import interval, samples, side_rates
from aitest_evidence.views.tool_use import never_called

if TYPE_CHECKING:
    from aitest_engine.suite.recording_file import RecordingFile

Line = tuple[str, bool]
"""Some text, and whether it is bad news."""

_MOST_NAMED = 10
_NOT_CHALLENGED = (
    "NOT CHALLENGED: run again, these failed for a cause other than the sham model. Make each"
    " repeatable, with its fixtures, or mark it aitest(challenge=False):"
)
_SHAM_FINDINGS = {
    "idle": 'WEAK: these pass when the model makes no call and says "Done." (idle). Check the state'
    " that the task should change, in a function fixture, or what a tool returned:",
    "failing": "WEAK: these pass when every call fails (failing). Check a call's success or its"
    " result, and not only that it was made:",
    "claiming": "note: these pass on the model's words alone (claiming). That is right for a"
    " question. For a task, check the state that it should change:",
}
_SOURCE_NOTES = {
    "scripted": "scripted runs test the wiring, not a model",
    "replay": "a replay is no new sample of a model",
}


def describe_journals(journals: list[Path]) -> Iterator[Line]:
    for journal in journals:
        yield _bad(
            f"unpublished runs: {journal} is the journal of another suite, which was killed,"
            " could not save, or is still going. Once that has ended, read it with"
            " recover_suite_report, then delete it."
        )


def describe_evidence(
    ledger: Ledger, destination: Destination, models: Sequence[str], findings: Findings
) -> Iterator[Line]:
    if not ledger:
        yield from _errors(findings.errors)
        if destination.was_given:
            stale = " The file there is from an earlier run." if destination.path.exists() else ""
            yield _plain(f"no run was captured, so {destination.path} was not written.{stale}")
        return
    report = ledger.report or ledger.draft(complete=False, errors=[])
    yield from map(_plain, _totals(report))
    yield from _unfinished_runs(report)
    yield from _incomplete_evidence(report)
    yield from _unmet_faults(report)
    yield from _unchecked(report)
    if uncalled := never_called(report.tests):
        yield _plain(f"tools under test that no run called: {_first_of(uncalled)}")
    yield from map(
        _plain,
        [*_pass_rates(report), *_sides(report), *_triggers(report), *_models(report, models)],
    )
    yield from _models_not_passed_on(report)
    yield from _never_passed(report)
    yield from _errors(list(dict.fromkeys([*(report.errors or ()), *findings.errors])))
    for kept in destination.set_aside:
        yield _plain(f"the file of another suite was in the way, and is kept as {kept}")
    if ledger.save_error:
        yield _bad(f"error: {ledger.save_error}")
    elif ledger.report is None:
        yield _plain(f"evidence, not yet saved: {destination.path}")
    else:
        yield _plain(f"evidence{'' if report.complete else ' (incomplete)'}: {destination.path}")


def _errors(errors: list[str]) -> Iterator[Line]:
    texts = [f"error: {error}" for error in errors]
    return _first_bad(texts, lambda more: f"and {_count(more, 'more error')}")


def _first_bad(texts: list[str], rest: Callable[[int], str]) -> Iterator[Line]:
    """The first few as bad news. `rest` words the number of the others."""
    yield from map(_bad, texts[:_MOST_NAMED])
    if len(texts) > _MOST_NAMED:
        yield _bad(rest(len(texts) - _MOST_NAMED))


def describe_left_out(recorded: SuiteReport, ledger: Ledger) -> Iterator[Line]:
    saved = set(map(recorded_under, ledger))
    entries = recorded.tests
    if missing := list({e.name: 0 for e in entries if recorded_under(e) not in saved}):
        yield _bad(
            f"warning: {_count(len(missing), 'recorded case')} did not run, or ran fewer times,"
            f" such as {missing[0]}. The new file lacks those runs: keep the recording, and add"
            " to it with --aitest-record."
        )


def describe_recording(recording: RecordingFile) -> Iterator[Line]:
    merged, refused = len(recording.merged), recording.refused
    change = f"has {_count(merged, 'new execution')}" if merged else "is unchanged"
    yield _plain(f"recording: {recording.path} {change}")
    for kept in recording.set_aside:
        yield _plain(f"that file was evidence and is now a recording; the evidence is in {kept}")
    texts = [f"not recorded: {name}: {excerpt(flaw, 300)}" for name, flaw in refused.items()]
    yield from _first_bad(texts, lambda more: f"not recorded: {more} more")


def announce_resuming(earlier: Earlier | None) -> Iterator[str]:
    if earlier and earlier.sources:
        kept = _count(len(earlier.finished), "finished execution")
        yield printable(f"aitest: resuming {' and '.join(map(str, earlier.sources))}, with {kept}")
    elif earlier:
        yield "aitest: there is nothing to resume yet, so this is the first attempt"


def announce_baseline(baseline: SuiteReport | None, slots: Sequence[Slot]) -> Iterator[str]:
    if baseline is not None:
        one_case, all_cases = could_show_a_drop(baseline, Counter(case for case, _ in slots))
        if not one_case:
            what = "a drop in any one case" if all_cases else "any drop"
            yield (
                f"aitest: the repetitions are too few for the baseline to show {what}. A case needs"
                " at least 3 executions in each file, and 5 is better."
            )


def describe_over_budget(refusals: list[OverBudget]) -> Iterator[Line]:
    cases = [each.case for each in refusals]
    if cases:
        yield _bad(f"not run or cut off, for the budget: {_count(len(cases), 'execution')}")
    for case, number in Counter(cases).items():
        yield _plain(f"  {number:>7}  {case}")


def describe_still_due(names: list[str]) -> Iterator[Line]:
    if names:
        yield _bad(f"still due, and left out: {_first_of(names)}")


def describe_changes(changes: ReportChanges | None) -> Iterator[Line]:
    if changes is None:
        return
    counts = f"{changes.old} then and {changes.new} now, in {_count(len(changes.cases), 'case')}"
    if not changes.cases:
        yield _bad(
            "baseline: nothing could be compared. That takes a case with the same name in both, and"
            " an execution of it in each that is no replay and no outage."
        )
    elif changes.suite_regressed:
        yield _bad(f"REGRESSION of the suite: {counts} (p = {changes.p_value:.2g})")
    else:
        yield _plain(
            f"baseline: {counts}" + ", and no drop beyond chance" * (not changes.regressed)
        )
    for case in changes.cases:
        dropped = case.new.passes * case.old.executions < case.old.passes * case.new.executions
        if case.regressed or (changes.suite_regressed and dropped):
            label = "REGRESSION" if case.regressed else "dropped"
            inputs = ", ".join(case.changed_inputs) or "none"
            yield _bad(
                f"{label}: {case.name}: {case.old} then and {case.new} now"
                f" (p = {case.p_value:.2g}); changed inputs: {inputs}"
            )
    lists = {
        "new": changes.new_cases,
        "gone": changes.gone_cases,
        "not compared": changes.uncompared_cases,
    }
    for label, names in lists.items():
        if names:
            yield _plain(f"baseline, {label}: {_first_of(names)}")
    if changes.replays_left_out or changes.outages_left_out:
        replays, outages = changes.replays_left_out, changes.outages_left_out
        yield _plain(
            f"baseline, left out: {_count(replays, 'replay')} and {_count(outages, 'outage')}"
        )


def describe_gates(gates: Gates, forgiven: int) -> Iterator[Line]:
    if forgiven:
        yield _plain(f"forgiven by the gate: {_count(forgiven, 'failure')}, shown and saved")
    for rate in sorted({gate.minimum for gate in gates.all if 0 < gate.minimum <= 1}):
        meant = f"{(100 * rate).normalize():f}"
        yield _bad(f"warning: a pass rate of {rate} means {rate}%. For {meant}%, write {meant}.")
    for gate in gates.all:
        yield printable(gate.describe()), not gate.is_met
    if gates.suite_is_idle:
        yield _plain("suite's gate not applied: every counted execution has a gate of its own")


def _totals(report: SuiteReport) -> Iterator[str]:
    results = results_of(report.tests)
    sources = Counter(str(result.source) for result in results)
    kinds = ", ".join(f"{number} {source}" for source, number in sources.items())
    outcomes = f"{report.passed} passed, {report.failed} failed, {report.skipped} skipped"
    yield f"{_count(report.total, 'run')} ({kinds}): {outcomes}"
    if cut_off := sum(not is_finished(entry) for entry in report.tests):
        yield f"note: the totals include {_count(cut_off, 'run')} cut off, which no rate counts"
    yield from (f"note: {_SOURCE_NOTES[source]}" for source in sources if source in _SOURCE_NOTES)

    tokens, cost = _use(results)
    yield f"tokens: {tokens}{_cached_share(results)}"
    if all(result.source == "scripted" and result.total_tokens == 0 for result in results):
        cost = "none, since no model was asked"
    elif report.models_without_pricing:
        cost += f"; no price in pricing.toml for {', '.join(report.models_without_pricing)}"
    yield f"cost: {cost}"


def _cached_share(results: list[EvalResult]) -> str:
    """Nothing if no request used a cache, since a provider that does not say also gives zeros."""
    requests = [usage for result in results for _, run in result.walk() for usage in run.usage]
    known = [usage for usage in requests if usage.input_tokens]
    if not any(usage.cache_read_tokens or usage.cache_write_tokens for usage in known):
        return ""
    read = sum(usage.cache_read_tokens or 0 for usage in known)
    share = 100 * read // sum(usage.input_tokens or 0 for usage in known)
    return f"; {share}% of the input was read from the provider's cache"


def _use(results: list[EvalResult]) -> tuple[str, str]:
    """Their tokens and their cost."""
    tokens, without_tokens = known_part([result.total_tokens for result in results])
    cost, without_cost = known_part([result.cost_usd for result in results], math.fsum)
    runs = len(results)
    return _sum(f"{tokens:,}", without_tokens, runs), _sum(_dollars(cost), without_cost, runs)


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
        if e.eval_result is not None and e.eval_result.stop_reason not in ("completed", "stopped")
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


def _incomplete_evidence(report: SuiteReport) -> Iterator[Line]:
    """A pass may rest on what was not captured, or on an agent that read the answers."""
    gaps = {
        entry.name: run.capture_errors[0]
        for entry in report.tests
        if entry.outcome == "passed" and entry.eval_result is not None
        for _, run in entry.eval_result.walk()
        if run.capture_errors
    }
    texts = [
        f"passed, although its evidence is incomplete: {name}: {excerpt(gap, 200)}"
        for name, gap in gaps.items()
    ]
    return _first_bad(texts, lambda more: f"and {_count(more, 'more case')} with capture_errors")


def _unmet_faults(report: SuiteReport) -> Iterator[Line]:
    """A test of recovery shows nothing if there was nothing to recover from."""
    names = {
        execution.name: None
        for execution in executions_of(report.tests)
        if execution.entries[0].outcome == "passed"
        and any((result.configuration or {}).get("faults") for result in execution.results)
        and not any(
            call.injected
            for result in execution.results
            for _, run in result.walk()
            for call in run.all_tool_calls
        )
    }
    if names:
        yield _bad(f"passed, although no call met its faults: {_first_of(list(names))}")


def _unchecked(report: SuiteReport) -> Iterator[Line]:
    """Each case counts once, however often it was repeated."""
    lists = {
        (entry.name, *map(str, items))
        for entry in report.tests
        for name, items in entry.properties
        if name == UNCHECKED_PROPERTY and isinstance(items, list)
    }
    if lists:
        items = _count(sum(len(each) - 1 for each in lists), "item")
        cases = _count(len(lists), "eval case")
        yield _plain(f"not checked: {items} of {cases}, in the property {UNCHECKED_PROPERTY}")


def _pass_rates(report: SuiteReport) -> Iterator[str]:
    repeated = {entry.name for entry in report.tests if entry.iteration is not None}
    all_rates = report.pass_rates()
    rates = [rate for rate in all_rates if rate.name in repeated or rate.executions > 1]
    if rates:
        yield "passes of each repeated case, with the 95% interval of its pass rate:"
    names = Counter(rate.name for rate in all_rates)
    for rate in rates:
        model = f" on {rate.model}" * (names[rate.name] > 1)
        outage = f"  ({rate.incomplete} failed with an incomplete run)" if rate.incomplete else ""
        yield f"{_rate(rate.passes, rate.executions)}  {rate.name}{model}{outage}"


def _rate(passes: int, executions: int) -> str:
    low, high = interval(passes, executions)
    # Rounded outwards, so that no interval reads as surer than it is.
    ends = f"{math.floor(100 * low)}% to {math.ceil(100 * high)}%"
    return f"  {f'{passes}/{executions}':>7}  {ends:>12}"


def _sides(report: SuiteReport) -> Iterator[str]:
    if sides := side_rates(report.tests):
        yield "each side of a comparison, by the test's own checks:"
    names = Counter((side.name, side.role) for side in sides)
    for side in sides:
        model = f" on {side.model}" * (names[side.name, side.role] > 1)
        tokens, cost = _use(side.results)
        unchecked = f", {side.unchecked} more with no check" * bool(side.unchecked)
        use = f"(tokens {tokens}, cost {cost}{unchecked})"
        yield f"{_rate(side.passes, side.checked)}  {side.name}{model}, {side.role}  {use}"


def _triggers(report: SuiteReport) -> Iterator[str]:
    found: dict[str, dict[bool, list[object]]] = {}
    for execution in samples(report.tests):
        for name, value in execution.entries[0].properties:
            if name == TRIGGER_PROPERTY and isinstance(value, dict):
                skill = str(value.get("skill")) + f" on {execution.chosen_model}" * bool(
                    execution.chosen_model
                )
                sides = found.setdefault(skill, {True: [], False: []})
                sides[bool(value.get("expected"))].append(value.get("triggered"))
    if found:
        yield "how often each skill triggered, with the 95% interval:"
    for skill, sides in found.items():
        for expected, outcomes in ((key, each) for key, each in sides.items() if each):
            unshown = outcomes.count(None)
            note = f"  ({unshown} more did not show it)" * bool(unshown)
            rate = _rate(outcomes.count(True), len(outcomes) - unshown)
            yield f"{rate}  {skill}, where it should{' not' * (not expected)}{note}"


def describe_challenge(results: list[Challenged]) -> Iterator[Line]:
    if not results:
        return
    untried = {each.case: each.obstacle for each in results if each.obstacle}
    tried = {each.case for each in results if each.survived is not None} - {*untried}
    exempt = {each.case for each in results} - tried - {*untried}
    yield _plain(
        f"challenge: {_count(len(tried), 'case')} tried against the sham models,"
        f" {len(exempt)} exempt"
    )
    if untried:
        yield _bad(_NOT_CHALLENGED)
        yield from (_bad(f"  {case}: {obstacle}") for case, obstacle in untried.items())
    weakest: dict[str, Sham] = {}
    for sham in reversed(SHAMS):
        weakest |= {each.case: sham for each in results if sham in (each.survived or ())}
    for sham in SHAMS:
        if cases := [case for case in weakest if weakest[case] == sham]:
            line = _plain if sham == "claiming" else _bad
            yield line(_SHAM_FINDINGS[sham])
            yield from (line(f"  {case}") for case in cases)


def _models(report: SuiteReport, given: Sequence[str]) -> Iterator[str]:
    groups: dict[str, list[SavedExecution]] = {model: [] for model in given}
    for execution in executions_of(report.tests):
        if execution.chosen_model:
            groups.setdefault(execution.chosen_model, []).append(execution)
    if groups:
        yield "passes on each model:"
    for model, executions in groups.items():
        counted = [execution for execution in executions if execution.counts]
        tokens, cost = _use([result for execution in executions for result in execution.results])
        # No interval: the cases differ, so their executions are no samples of one rate.
        passes = f"{sum(not execution.failed for execution in counted)}/{len(counted)}"
        yield f"  {passes:>7}  {model}" + f"  (tokens {tokens}, cost {cost})" * bool(executions)


def _models_not_passed_on(report: SuiteReport) -> Iterator[Line]:
    """Only a warning, since a test may look a model up by a name of its own."""
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for execution in executions_of(report.tests):
        used = dict.fromkeys(entry.model for entry in execution.entries if entry.model)
        if execution.chosen_model and used and execution.chosen_model not in used:
            key = execution.chosen_model, ", ".join(used)
            cases.setdefault(key, {})[execution.name] = None
    for (chosen, other), names in cases.items():
        yield _bad(
            f"warning: counted under {chosen}, but ran on {other}: {_first_of(list(names))}. Give"
            " the agent model=aitest_model."
        )


def _never_passed(report: SuiteReport) -> Iterator[Line]:
    cases = by_case(execution for execution in executions_of(report.tests) if execution.counts)
    names = Counter(name for name, _ in cases)
    for (name, model), executions in cases.items():
        if all(execution.failed for execution in executions):
            where = f" on {model}" * (names[name] > 1)
            yield _bad(f"never passed: {name}{where} (0/{len(executions)})")


def _first_of(names: Sequence[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return ", ".join(names[:_MOST_NAMED]) + more


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _plain(text: str) -> Line:
    return printable(text), False


def _bad(text: str) -> Line:
    return printable(text), True

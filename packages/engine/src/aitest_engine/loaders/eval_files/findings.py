"""Puts a case's checks to its runs."""

from __future__ import annotations

from dataclasses import dataclass

from aitest_engine.loaders.eval_files.case_plan import CasePlan
from aitest_engine.loaders.eval_files.exact_checks import Vacuous
from aitest_engine.loaders.eval_files.observed import Observed
from aitest_engine.loaders.eval_files.patterns import Undecided
from aitest_evidence import EvalResult, EvidenceError
from aitest_evidence.records.result import why_incomplete


@dataclass(frozen=True)
class CaseFindings:
    faults: list[str]
    unchecked: list[str]


def findings_of(plan: CasePlan, results: tuple[EvalResult, ...]) -> CaseFindings:
    seen = Observed(results)
    # No check means much of a run that was cut short, or that is only partly known.
    faults, vacuous = list(filter(None, map(why_incomplete, results)))[:1], []
    for text, find_fault in plan.checks:
        try:
            if fault := find_fault(seen):
                faults.append(f"{text}: {fault}")
        except Vacuous as reason:
            vacuous.append(f"{text}: {reason}")
        except (Undecided, EvidenceError, OSError) as error:
            faults.append(f"{text}: it cannot be checked: {error}")
    if not plan.checks:
        faults.append(
            f"it has no exact check, and {len(plan.unchecked)} that need a reader. Check"
            " case.unchecked yourself, or leave out the cases whose `checks` are empty"
        )
    elif len(vacuous) == len(plan.checks):
        faults += [f"{each}, so nothing was checked" for each in vacuous]
    return CaseFindings(faults, [*plan.unchecked, *vacuous])

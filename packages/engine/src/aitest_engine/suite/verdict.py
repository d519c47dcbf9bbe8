"""A suite's verdict. Every reason to fail one is here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aitest_engine.suite.ledger import Ledger
from aitest_engine.suite.notices import Challenged, OverBudget
from aitest_engine.suite.standards import Standards
from aitest_evidence.changes import ReportChanges
from aitest_evidence.views.executions import SavedExecution, executions_of
from aitest_evidence.views.gates import Gates


class Failed(NamedTuple):
    """One failure that a harness counts."""

    execution_id: str | None = None
    phase: str = "call"

    @classmethod
    def of(cls, execution: SavedExecution) -> Failed:
        failure = execution.entries[0].failure
        return cls(execution.id, failure.phase if failure else "call")


@dataclass(kw_only=True)
class Findings:
    """What is known of a suite, beyond its entries. Resuming mends all but `lasting_errors`."""

    cut_short: list[str] = field(default_factory=list)
    budget_errors: list[str] = field(default_factory=list)
    over_budget: list[OverBudget] = field(default_factory=list)
    mendable_errors: list[str] = field(default_factory=list)
    lasting_errors: list[str] = field(default_factory=list)
    challenged: list[Challenged] = field(default_factory=list)
    still_going: int = 0

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(self.resumable + self.lasting_errors))

    @property
    def resumable(self) -> list[str]:
        return self.cut_short + self.budget_errors + self.mendable_errors

    @property
    def is_complete(self) -> bool:
        return not (self.cut_short or self.over_budget)


@dataclass(frozen=True, kw_only=True)
class SuiteVerdict:
    objections: list[str]
    """The reasons to fail the suite."""
    forgiven: list[Failed]
    """Those of the harness's failures that are within a gate that is met."""
    gates: Gates
    changes: ReportChanges | None
    findings: Findings

    @property
    def line(self) -> tuple[str, bool]:
        """The summary's last, and whether it is bad news."""
        if self.objections:
            return f"verdict: FAILED ({'; '.join(self.objections)})", True
        return "verdict: passed", False


def reach_verdict(
    ledger: Ledger,
    standards: Standards,
    findings: Findings,
    *,
    failures: Sequence[Failed],
    inherited: Iterable[SavedExecution],
) -> SuiteVerdict:
    """`inherited` has the executions of other suites, whose failures no harness counts."""
    gates, changes = standards.gates(ledger), standards.changes(ledger)
    earlier = [Failed.of(each) for each in inherited if each.failed and each.is_finished]

    def within_a_gate(failed: Iterable[Failed]) -> list[Failed]:
        # The rate of a part of a suite earns nothing.
        return [] if findings.cut_short else [each for each in failed if gates.forgives(*each)]

    forgiven = within_a_gate(failures)
    unforgiven = len(failures) + len(earlier) - len(forgiven) - len(within_a_gate(earlier))
    standing = "failures that no gate forgives" if gates.all else "failures"
    reasons = {
        "the suite was cut short": findings.cut_short,
        f"executions that have not ended: {findings.still_going}": findings.still_going,
        "the budget was reached": findings.budget_errors,
        "a gate failed": not gates.are_met,
        "a regression against the baseline": changes and changes.regressed,
        # A replay may rightly have no live run.
        "the baseline has nothing to compare": changes
        and not (changes.cases or standards.is_replay),
        "a replay drifted": any(each.has_ending("replay_drift") for each in executions_of(ledger)),
        "a test passed without the work being done": any(
            {"idle", "failing"} & {*(each.survived or ())} for each in findings.challenged
        ),
        "a test could not be challenged": any(each.obstacle for each in findings.challenged),
        "the evidence could not be saved": ledger.save_error,
        "see the errors above": findings.mendable_errors or findings.lasting_errors,
        f"{standing}: {unforgiven}": unforgiven,
    }
    objections = [reason for reason, holds in reasons.items() if holds]
    return SuiteVerdict(
        objections=objections, forgiven=forgiven, gates=gates, changes=changes, findings=findings
    )

"""What a suite's entries are held to: its gates and its baseline."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from aitest_evidence import SuiteReport, TestReport, build_suite_report
from aitest_evidence.changes import ReportChanges, compare_reports
from aitest_evidence.views.executions import executions_of
from aitest_evidence.views.gates import Gates


@dataclass(kw_only=True)
class Standards:
    min_pass_rate: Decimal | None
    models: Sequence[str]
    baseline: SuiteReport | None
    is_replay: bool
    _awaited: dict[str, str] = field(default_factory=dict, init=False)
    """The percentage of each gated case that is due, and has neither run nor been skipped."""

    def await_gates(self, gates: Mapping[str, str]) -> None:
        self._awaited = dict(gates)

    def excuse_gate(self, case: str) -> None:
        self._awaited.pop(case, None)

    def gates(self, entries: Iterable[TestReport]) -> Gates:
        executions = executions_of(entries)
        return Gates(executions, self.min_pass_rate, models=self.models, without_runs=self._awaited)

    def changes(self, entries: Iterable[TestReport]) -> ReportChanges | None:
        if self.baseline is None:
            return None
        return compare_reports(self.baseline, build_suite_report(entries, "now"))

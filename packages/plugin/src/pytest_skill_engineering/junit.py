"""The JUnit properties that describe a test's runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aitest_evidence import EvalResult, TestReport
from aitest_evidence.totals import known_total


def junit_properties(results: Sequence[EvalResult]) -> list[tuple[str, object]]:
    """One set for the test, since readers of JUnit keep one value a name. Unknowns are left out."""
    entries = [TestReport(name="", outcome="passed", eval_result=result) for result in results]
    cost = known_total([result.cost_usd for result in results])
    values = {
        "agent.name": _names(entry.eval_name for entry in entries),
        "model": _names(entry.model for entry in entries),
        "tokens.input": known_total([result.total_input_tokens for result in results]),
        "tokens.output": known_total([result.total_output_tokens for result in results]),
        "tokens.total": known_total([result.total_tokens for result in results]),
        "cost_usd": None if cost is None else f"{cost:.10f}".rstrip("0").rstrip("."),
        "turns": sum(len(result.turns) for result in results),
        "tools.called": ",".join(sorted({n for each in results for n in each.tool_names_called})),
        "success": str(all(result.success for result in results)).lower(),
    }
    return [(f"aitest.{name}", str(value)) for name, value in values.items() if value is not None]


def _names(names: Iterable[str | None]) -> str | None:
    return ",".join(dict.fromkeys(filter(None, names))) or None

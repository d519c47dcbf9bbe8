"""A test's own checks, in the `grading.json` form that skill tooling reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aitest_evidence.records.result import EvalResult
from aitest_evidence.redaction.routes import redacted


def export_grading(
    result: EvalResult,
    expectations: Sequence[str],
    expectation_results: Sequence[bool],
    evidence: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Format one boolean, and optionally one note, for each expectation. It judges nothing.

    `pass_rate` runs from 0 to 1, and is None if there are no expectations.
    """
    notes = [""] * len(expectations) if evidence is None else evidence
    if isinstance(expectations, str) or isinstance(notes, str):
        raise TypeError("`expectations` and `evidence` are lists with one string for each check.")
    for argument, items in (("expectation_results", expectation_results), ("evidence", notes)):
        if len(items) != len(expectations):
            raise ValueError(
                f"There are {len(expectations)} expectations but {len(items)} items in "
                f"`{argument}`. Give one for each, in the same order."
            )
    for index, outcome in enumerate(expectation_results):
        if not isinstance(outcome, bool):
            raise TypeError(
                f"expectation_results[{index}] is a {type(outcome).__name__}. Give True or False."
            )
    passed, total = sum(expectation_results), len(expectations)
    grading = {
        "expectations": [
            {"text": text, "passed": outcome, "evidence": note}
            for text, outcome, note in zip(expectations, expectation_results, notes, strict=True)
        ],
        "summary": {
            "passed": passed,
            "failed": total - passed,
            "total": total,
            "pass_rate": passed / total if total else None,
        },
        "execution_metrics": {
            "tool_calls": len(result.all_tool_calls),
            "turns": len(result.turns),
            "duration_ms": result.duration_ms,
            "success": result.success,
        },
    }
    return redacted(grading, like=result)

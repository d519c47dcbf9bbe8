"""Evidence as flat rows for data frames. `entry`, the position in `tests`, joins the tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from aitest_evidence.json_values import to_json_value
from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.result import EvalResult
from aitest_evidence.views.executions import executions_of, is_finished
from aitest_evidence.views.rates import verifications

Row = dict[str, Any]

# polars takes each column's type from this many rows, and fails on a value that comes later.
_INFERENCE_ROWS = 100
# A property with more keys than this is data, not a record, and gets no column for each.
_MAX_PROPERTY_KEYS = 50
_EXACT_FLOAT_BOUND = 2**53

_RUN_COLUMNS = (
    "run_id",
    "source",
    "comparison_role",
    "model_used",
    "success",
    "stop_reason",
    "evidence_complete",
    "final_response",
    "total_input_tokens",
    "total_output_tokens",
    "total_tokens",
    "cost_usd",
    "ai_credits",
    "premium_requests",
)
_CALL_COLUMNS = (
    "call_id",
    "mcp_server",
    "mcp_tool",
    "result",
    "error",
    "success",
    "denied",
    "exit_code",
    "evidence_complete",
    "duration_ms",
)


def run_rows(entries: list[TestReport]) -> list[Row]:
    rows = []
    verified = {
        id(entry): check
        for execution in executions_of(entries)
        for entry, check in zip(execution.entries, verifications(execution), strict=True)
    }
    parameters = list(dict.fromkeys(name for entry in entries for name in entry.parameters or ()))
    for (index, entry), properties in zip(enumerate(entries), _property_rows(entries), strict=True):
        run = entry.eval_result
        rows.append(
            {
                "entry": index,
                "name": entry.name,
                "nodeid": entry.nodeid,
                "iteration": entry.iteration,
                "execution_id": entry.execution_id,
                "outcome": entry.outcome,
                "finished": is_finished(entry),
                "verified": verified[id(entry)],
                "error": entry.error,
                "eval_name": entry.eval_name,
                "model": entry.model,
                "duration_ms": entry.duration_ms,
                **{name: getattr(run, name) if run is not None else None for name in _RUN_COLUMNS},
                "run_error": run.error if run is not None else None,
                "turns": len(run.turns) if run is not None else None,
                "tool_calls": len(run.all_tool_calls) if run is not None else None,
                "subagents": len(run.subagent_invocations) if run is not None else None,
                "skills_invoked": None if run is None else _skills_invoked(run),
                **{f"parameter.{name}": (entry.parameters or {}).get(name) for name in parameters},
                **properties,
            }
        )
    return _typed(rows)


def _skills_invoked(result: EvalResult) -> list[str] | None:
    if result.skill_invocations is None:
        return None
    skills = (skill for _, run in result.walk() for skill in run.skill_invocations or ())
    return list(dict.fromkeys(skill.name for skill in skills))


def tool_call_rows(entries: list[TestReport]) -> list[Row]:
    return _typed(
        [
            {
                **keys,
                "position": position,
                "tool": call.name,
                "arguments": _as_json(call.arguments),
                **{name: getattr(call, name) for name in _CALL_COLUMNS},
                "images": len(call.images),
            }
            for keys, run in _agents(entries)
            for position, call in enumerate(run.all_tool_calls)
        ]
    )


def usage_rows(entries: list[TestReport]) -> list[Row]:
    return _typed(
        [
            {**keys, "position": position, **msgspec.structs.asdict(usage)}
            for keys, run in _agents(entries)
            for position, usage in enumerate(run.usage)
        ]
    )


def _agents(entries: list[TestReport]) -> Iterator[tuple[Row, EvalResult]]:
    for index, entry in enumerate(entries):
        for subagent, run in entry.eval_result.walk() if entry.eval_result is not None else ():
            yield {"entry": index, "name": entry.name, "subagent": subagent}, run


def _property_rows(entries: list[TestReport]) -> list[Row]:
    """Each entry's properties, with a dict's keys spread over columns. All have every column."""
    recorded = [[(name, to_json_value(v)[0]) for name, v in e.properties] for e in entries]
    keys: defaultdict[str, set[str]] = defaultdict(set)
    for properties in recorded:
        for name, value in properties:
            if isinstance(value, dict):
                keys[name].update(value)

    rows = []
    for properties in recorded:
        row: Row = {}
        uses: Counter[str] = Counter()
        for name, value in properties:
            cells = {f"property.{name}": value}
            if isinstance(value, dict) and value and len(keys[name]) <= _MAX_PROPERTY_KEYS:
                cells = {f"property.{name}.{key}": item for key, item in value.items()}
            for column, cell in cells.items():
                uses[column] += 1
                row[column if uses[column] == 1 else f"{column}#{uses[column]}"] = cell
        rows.append(row)
    blank = dict.fromkeys(column for row in rows for column in row)
    return [blank | row for row in rows]


def _typed(rows: list[Row]) -> list[Row]:
    """Give each column one type."""
    for column in rows[0] if rows else ():
        values = [row[column] for row in rows]
        if convert := _conversion(values):
            for row, value in zip(rows, values, strict=True):
                row[column] = None if value is None else convert(value)
    return with_types_in_sight(rows)


def with_types_in_sight(rows: list[Row]) -> list[Row]:
    """For each column, bring a row that shows its type within polars' sight."""
    firsts = {
        next((index for index, row in enumerate(rows) if row[column] not in (None, [])), 0)
        for column in (rows[0] if rows else ())
    }
    if max(firsts, default=0) < _INFERENCE_ROWS:
        return rows
    others = (index for index in range(len(rows)) if index not in firsts)
    head = sorted([*firsts, *islice(others, max(_INFERENCE_ROWS - len(firsts), 0))])
    return [rows[index] for index in (*head, *others)]


def _conversion(values: list[Any]) -> Any:
    """The function that gives `values` one scalar type, or None if they have one."""
    kinds = set(map(type, values)) - {type(None)}
    if int in kinds and any(type(v) is int and abs(v) > _EXACT_FLOAT_BOUND for v in values):
        return _as_json
    if kinds == {int, float}:
        return float
    return _as_json if len(kinds) > 1 or kinds & {list, dict} else None


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode("utf-8")

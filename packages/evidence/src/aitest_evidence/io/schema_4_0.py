"""Schema 4.0: the records that differ from today's, and how such a file becomes a report.

The schema is closed, so these never change. Whatever else a record has today reads as None.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from aitest_evidence import report as current_report
from aitest_evidence.io.codec import as_loaded, encode
from aitest_evidence.json_values import to_json_value
from aitest_evidence.records import entry as current_entry
from aitest_evidence.records import parts
from aitest_evidence.records import result as current_result
from aitest_evidence.records.versions import SCHEMA_VERSION

_CURRENT = vars(parts) | vars(current_result) | vars(current_entry) | vars(current_report)


class _Record(Struct, gc=False):
    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Give the record a None for each field that its namesake has gained since."""
        super().__init_subclass__(**kwargs)
        current = _CURRENT[cls.__name__]
        for name in current.__struct_fields__:
            if not hasattr(cls, name):
                setattr(cls, name, None)


class ToolCall(_Record):
    name: str
    arguments: dict[str, Any]
    result: str | None
    error: str | None
    duration_ms: float | None
    image_content: bytes | None
    image_media_type: str | None
    additional_images: list[parts.ImageContent]
    call_id: str | None
    completion_received: bool | None
    success: bool | None


class Turn(_Record):
    role: str
    content: str
    tool_calls: list[ToolCall]


class UsageInfo(_Record):
    model: str
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    reasoning_effort: str | None
    duration_ms: float | None


class DiscoveredSkill(_Record):
    name: str
    description: str
    source: str
    enabled: bool
    user_invocable: bool
    path: str | None
    plugin_name: str | None
    command_name: str | None
    argument_hint: str | None


class SkillDiscovery(_Record):
    skills: list[DiscoveredSkill]
    warnings: list[str]
    errors: list[str]
    complete: bool


class SubagentInvocation(_Record):
    invocation_id: str
    name: str
    status: str
    duration_ms: float | None
    result: EvalResult | None


class EvalResult(_Record):
    turns: list[Turn]
    success: bool
    error: str | None
    duration_ms: float
    token_usage: dict[str, int | None]
    cost_usd: float
    session_context_count: int
    assertions: list[Any]
    available_tools: list[parts.ToolInfo]
    skill_info: Any
    skill_discovery: SkillDiscovery | None
    effective_system_prompt: str | None
    mcp_prompts: list[Any]
    prompt_name: str | None
    custom_agent_info: Any
    premium_requests: float
    instruction_files: list[parts.InstructionFile]
    configuration: dict[str, Any] | None
    capture_errors: list[str]
    evidence_complete: bool | None
    request_audit: list[parts.RequestAudit]
    stop_reason: current_result.StopReason | None
    usage: list[UsageInfo]
    tool_calls_admitted: int
    model_used: str | None
    reasoning_traces: list[str]
    permission_requested: bool
    permissions: list[parts.Permission]
    subagent_invocations: list[SubagentInvocation]
    comparison_role: current_result.ComparisonRole | None
    clarification_stats: Any


class TestReport(_Record):
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    duration_ms: float
    eval_result: EvalResult | None
    error: str | None
    assertions: list[Any]
    docstring: str | None
    class_docstring: str | None
    agent_id: str
    eval_name: str
    model: str | None
    system_prompt_name: str | None
    skill_name: str | None
    iteration: int | None
    properties: list[tuple[str, Any]]


class SuiteReport(_Record):
    schema_version: Literal["4.0"]
    name: str
    timestamp: str
    duration_ms: float
    tests: list[TestReport]
    passed: int
    failed: int
    skipped: int
    suite_docstring: str | None
    models_without_pricing: list[str]


def as_strict_json(data: bytes) -> bytes:
    """4.0 files may hold NaN, Infinity and lone surrogates. Each becomes a text that names it."""
    import json

    return encode(json.loads(data, parse_constant=lambda name: to_json_value(float(name))[0]))


def decode(data: bytes) -> current_report.SuiteReport:
    stored = msgspec.json.decode(data, type=SuiteReport)
    entries: list[Any] = stored.tests
    # One at a time, each takes the memory of the one before. An error recurs below, with its place.
    with suppress(msgspec.ValidationError):
        for index, old in enumerate(entries):
            entries[index] = msgspec.convert(old, current_entry.TestReport, from_attributes=True)
    report = msgspec.convert(stored, current_report.SuiteReport, from_attributes=True)
    report.schema_version = SCHEMA_VERSION
    unpriced = set(report.models_without_pricing)
    for entry in map(as_loaded, report.tests):
        if entry.eval_result is not None:
            _forget_false_cost(entry.eval_result, unpriced)
    return report


def _forget_false_cost(result: current_result.EvalResult, unpriced: set[str]) -> bool:
    """4.0 counts a cost that it does not know as 0. Return whether this one was such."""
    children = [child.result for child in result.subagent_invocations if child.result is not None]
    forgotten = [child for child in children if _forget_false_cost(child, unpriced)]
    models = [usage.model for usage in result.usage] or [result.model_used or ""]
    if forgotten or result.total_tokens is None or not unpriced.isdisjoint(models):
        result.cost_usd = None
    return result.cost_usd is None

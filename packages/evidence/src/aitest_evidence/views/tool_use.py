"""What a suite did with each tool that it offered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from aitest_evidence.records.entry import TestReport, results_of
from aitest_evidence.records.parts import ToolCall, ToolInfo, asked_arguments
from aitest_evidence.records.result import EvalResult
from aitest_evidence.views.rows import Row, with_types_in_sight

_Key = tuple[str, str | None]
"""A tool's name and its server."""


class _Use(Struct):
    runs: int = 0
    endings: Counter[str] = field(default_factory=Counter)
    parameters: dict[str, None] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    size: int = 0
    shares: list[float] = field(default_factory=list)


def tool_rows(entries: list[TestReport]) -> list[Row]:
    uses: dict[_Key, _Use] = {}
    for result in results_of(entries):
        offered: set[_Key] = set()
        for _, run in result.walk():
            offered.update(_add_definitions(run, uses))
        for key in offered:
            uses[key].runs += 1
    for key, call in _calls(entries):
        if use := uses.get(key):
            use.endings[_ending(call)] += 1
            use.used.update(asked_arguments(call))
    return with_types_in_sight(
        [
            {
                "tool": tool,
                "server": server,
                "runs": use.runs,
                "calls": use.endings.total(),
                **{ending: use.endings[ending] for ending in ("failures", "denied", "injected")},
                "unused_parameters": [name for name in use.parameters if name not in use.used],
                "definition_bytes": use.size,
                "definition_share": sum(use.shares) / len(use.shares) if use.shares else None,
            }
            for (tool, server), use in uses.items()
        ]
    )


def never_called(entries: list[TestReport]) -> list[str]:
    """The tools under test, which are all but Copilot's own, that no run called."""
    under_test: set[_Key] = set()
    for result in results_of(entries):
        servers_at_start = {server.name for server in result.mcp_servers or ()}
        for _, run in result.walk():
            for tool in run.available_tools or ():
                # Each tool under test has a digest, but for those of a subagent's own servers.
                is_a_subagents = tool.server_name and tool.server_name not in servers_at_start
                if is_a_subagents or f"tool:{tool.name}" in (result.input_digests or ()):
                    under_test.add((tool.name, tool.server_name))
    return sorted({name for name, _ in under_test - {key for key, _ in _calls(entries)}})


def _add_definitions(run: EvalResult, uses: dict[_Key, _Use]) -> Iterator[_Key]:
    sized = [(tool, _size(tool)) for tool in run.available_tools or ()]
    prompt = run.effective_system_prompt
    all_sent = sum(size for tool, size in sized if not tool.deferred)
    whole = None if prompt is None else all_sent + len(prompt.encode(errors="replace"))
    for tool, size in sized:
        key = (tool.name, tool.server_name)
        use = uses.setdefault(key, _Use())
        use.size = max(use.size, size)
        if whole:
            use.shares.append(0 if tool.deferred else size / whole)
        if isinstance(properties := (tool.input_schema or {}).get("properties"), dict):
            use.parameters |= dict.fromkeys(properties)
        yield key


def _size(tool: ToolInfo) -> int:
    parts = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return len(msgspec.json.encode(parts))


def _calls(entries: list[TestReport]) -> Iterator[tuple[_Key, ToolCall]]:
    """Each call, less those of a tool that its agent did not have."""
    for result in results_of(entries):
        for _, run in result.walk():
            servers = {tool.name: tool.server_name for tool in run.available_tools or ()}
            for call in run.all_tool_calls:
                if call.name in servers or call.mcp_server or run.available_tools is None:
                    yield (call.name, servers.get(call.name, call.mcp_server)), call


def _ending(call: ToolCall) -> str:
    if call.injected or call.denied:
        return "injected" if call.injected else "denied"
    return "failures" if call.success is False else "others"

"""The pure fold from one message's events to its `EvalResult`, subagents included."""

from __future__ import annotations

import html
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import msgspec

from aitest_engine.capture import events as ev
from aitest_engine.capture.answer_times import end_at_answers
from aitest_engine.capture.endings import bad_ending
from aitest_engine.capture.known_gaps import UNREPORTED_REMINDER
from aitest_engine.capture.log import payloads_of, timestamp
from aitest_engine.capture.server_log import of_a_subagent
from aitest_engine.capture.server_requests import all_requests, gaps_in, join_to_calls
from aitest_engine.capture.server_traffic import Logged
from aitest_engine.capture.transcript import Transcript
from aitest_engine.errors import HELD_ENDINGS
from aitest_engine.pricing import Prices
from aitest_evidence import (
    ComparisonRole,
    Confinement,
    EvalResult,
    FileChange,
    InstructionFile,
    McpServerStatus,
    Permission,
    Replacement,
    SkillDiscovery,
    SkillInvocation,
    Source,
    StopReason,
    SubagentInvocation,
    ToolInfo,
    Turn,
)
from aitest_evidence.records.tool_names import joined_name
from aitest_evidence.totals import known_total

_DESCRIBED_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>\s*<description>")


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the engine knows of a run that its events do not say."""

    run_id: str
    source: Source
    conversation_id: str | None = None
    started: datetime | None = None
    prices: Prices = field(default_factory=lambda: Prices({}))
    stop_reason: StopReason = "completed"
    error: str | None = None
    duration_ms: float = 0.0
    configuration: dict[str, Any] = field(default_factory=dict)
    comparison_role: ComparisonRole | None = None
    attachments: list[str] = field(default_factory=list)
    earlier_turns: int = 0
    earlier_subagents: Mapping[str, ev.SubagentStarted] = field(default_factory=dict)
    """Subagents of earlier messages, to which this one may write."""
    prompt_sent: bool = False
    premium_requests: float | None = None
    file_changes: list[FileChange] | None = None
    input_digests: dict[str, str] | None = None
    tools: list[ToolInfo] | None = None
    servers: list[McpServerStatus] | None = None
    logged: Logged = field(default_factory=Logged)
    """What the runtime's log of the servers has of this message."""
    tried_servers: Mapping[tuple[str, str], McpServerStatus] = field(default_factory=dict)
    """Subagents' own servers as the preflight found them, by the agent's name and their own."""
    skills: SkillDiscovery | None = None
    confinement: Confinement | None = None
    instruction_files: list[InstructionFile] = field(default_factory=list)


def fold(events: Iterable[ev.Event], facts: Facts) -> EvalResult:
    """Never raises: what is missing, repeated or out of order becomes a capture error."""
    events = list(events)
    requests = all_requests(events, facts.logged.requests)
    events += (ev.Event(ev.Gap(gap)) for gap in gaps_in(requests))
    result = _Tree(events, facts).result(None, facts)
    join_to_calls(result, requests, facts.logged.calls)
    end_at_answers(result, facts.logged.answers)
    return result


class _Tree:
    """The agents of one run, and who started whom."""

    def __init__(self, events: Iterable[ev.Event], facts: Facts) -> None:
        self._events: dict[str | None, list[ev.Event]] = defaultdict(list, {None: []})
        seen = set()
        for event in events:
            if event.id is None or event.id not in seen:
                seen.add(event.id)
                self._events[event.agent_id].append(event)
        limit = facts.error if facts.stop_reason in HELD_ENDINGS else None
        self._transcripts = {
            id_: Transcript(own, limit, is_replay=facts.source == "replay")
            for id_, own in self._events.items()
        }
        self._starts: dict[str, ev.SubagentStarted] = {}
        self._children: dict[str | None, list[str]] = defaultdict(list)
        self._link(facts.earlier_subagents)
        main = self._transcripts[None]
        if facts.prompt_sent and not payloads_of(self._events[None], ev.Idle):
            main.gaps.append("The end of the session was not seen, so events may be missing")
        elif facts.stop_reason == "completed" and not main.turns:
            main.gaps.append("The prompt is missing")

    def _link(self, earlier: Mapping[str, ev.SubagentStarted]) -> None:
        """Give each subagent a parent. One that cannot be placed goes to the main agent."""
        main = self._transcripts[None]
        by_call: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        for agent_id, events in self._events.items():
            if agent_id is not None and (starts := payloads_of(events, ev.SubagentStarted)):
                self._starts[agent_id] = starts[0]
                by_call[starts[0].parent_id, starts[0].tool_call_id].append(agent_id)
        placed: list[str | None] = [None]
        for parent in placed:  # It grows, so nested subagents are reached, and each only once.
            transcript = self._transcripts[parent]
            for call in transcript.calls:
                id_, done = call.request.tool_call_id, call.completed
                ran = done and done.success and not call.is_displaced
                if call.request.name == "task" and ran and (parent, id_) not in by_call:
                    transcript.gaps.append(f"The subagent of the call {id_} was not reported")
                children, by_call[parent, id_] = by_call[parent, id_], []
                self._children[parent] += children
                placed += children
        unplaced = self._events.keys() - placed
        for agent_id in (id_ for id_ in self._events if id_ is not None and id_ in unplaced):
            if agent_id not in earlier:
                main.gaps.append(f"The subagent {agent_id} cannot be linked to a call")
            unknown = ev.SubagentStarted(agent_id, "unknown")
            self._starts.setdefault(agent_id, earlier.get(agent_id, unknown))
            self._children[None].append(agent_id)

    def result(self, agent_id: str | None, facts: Facts) -> EvalResult:
        own, events = self._transcripts[agent_id], self._events[agent_id]
        invocations = [self._invocation(child, facts) for child in self._children[agent_id]]
        children = [
            invocation.result for invocation in invocations if invocation.result is not None
        ]
        reason, error = _ending(own, facts)
        gaps = (
            own.gaps
            + _unseen_messages(own, facts)
            + [
                f"In the subagent {invocation.name}: {gap}"
                for invocation, child in zip(invocations, children, strict=True)
                for gap in child.capture_errors
            ]
        )
        for usage in own.usage:
            usage.priced = usage.ai_credits is not None or facts.prices.of(usage.model) is not None
            cost = 0.0 if facts.source == "replay" else facts.prices.cost(usage)
            usage.cost_usd = cost and round(cost, 12)
        _name_servers(own.turns, facts.tools)
        is_replay = facts.source == "replay" and agent_id is None
        permissions = payloads_of(events, Permission) + [p for c in children for p in c.permissions]
        return EvalResult(
            run_id=facts.run_id,
            source=facts.source,
            conversation_id=facts.conversation_id,
            started_at=timestamp(facts.started),
            success=reason == "completed",
            stop_reason=reason,
            error=error,
            evidence_complete=not gaps,
            capture_errors=list(dict.fromkeys(gaps)),
            redactions=[],
            comparison_role=facts.comparison_role,
            duration_ms=facts.duration_ms,
            model_used=own.usage[-1].model if own.usage else None,
            configuration=facts.configuration,
            turns=own.turns,
            attachments=facts.attachments,
            reasoning_traces=own.reasoning,
            reasoning_turns=own.reasoning_turns,
            session_context_count=facts.earlier_turns,
            compactions=own.compactions,
            tool_calls_admitted=len(payloads_of(events, ev.Admitted))
            + sum(child.tool_calls_admitted for child in children),
            permission_requested=bool(permissions),
            permissions=permissions,
            confinement=facts.confinement,
            subagent_invocations=invocations,
            skill_invocations=_with_paths(own.skills, facts.skills),
            file_changes=facts.file_changes,
            usage=own.usage,
            token_usage=_token_usage(own, children),
            cost_usd=_cost(own, children, facts),
            ai_credits=_credits(own, children, facts),
            premium_requests=facts.premium_requests,
            model_failures=own.failures,
            request_audit=own.audits,
            mcp_servers=_with_instructions_sent(facts.servers, own.system_prompt),
            skill_discovery=_with_descriptions_sent(facts.skills, own.system_prompt),
            instruction_files=facts.instruction_files,
            input_digests=facts.input_digests,
            replacements=payloads_of(events, Replacement) if is_replay else None,
            available_tools=facts.tools,
            effective_system_prompt=own.system_prompt,
            assertions=[],
            clarification_stats=None,
            custom_agent_info=None,
            mcp_prompts=[],
            prompt_name=None,
            skill_info=None,
        )

    def _invocation(self, agent_id: str, parent: Facts) -> SubagentInvocation:
        start, events = self._starts[agent_id], self._events[agent_id]
        ends = payloads_of(events, ev.SubagentEnded)
        end = ends[-1] if ends else None
        status, reason, error = _subagent_outcome(end, parent)
        if end is None and agent_id not in parent.earlier_subagents:
            self._transcripts[agent_id].gaps.append("Its end was not seen")
        if reason == "completed" and not self._transcripts[agent_id].turns:
            self._transcripts[agent_id].gaps.append("Its prompt is missing")
        own_servers = ev.latest_statuses(payloads_of(events, ev.ServerChanged))
        servers = {server.name: server for server in parent.servers or ()} | {
            name: of_a_subagent(server, parent.tried_servers.get((start.agent_name, name)))
            for name, server in own_servers.items()
        }
        offered = payloads_of(events, ev.ToolsOffered)
        facts = replace(
            parent,
            run_id=f"{parent.run_id}/{agent_id}",
            started=next((event.time for event in events if event.time), None),
            stop_reason=reason,
            error=error,
            duration_ms=(end and end.duration_ms) or _span_ms(events),
            configuration={"name": start.agent_name, "model": start.model},
            attachments=[],
            earlier_turns=0,
            premium_requests=None,
            file_changes=None,
            input_digests=None,
            tools=_with_servers(offered[0].tools if offered else None, servers),
            servers=list(servers.values()),
        )
        result = self.result(agent_id, facts)
        return SubagentInvocation(
            invocation_id=start.tool_call_id,
            name=start.agent_name,
            status="failed" if status == "completed" and not result.success else status,
            duration_ms=end.duration_ms if end else None,
            result=result,
            agent_id=agent_id,
        )


def _ending(own: Transcript, facts: Facts) -> tuple[StopReason, str | None]:
    """The runtime may have its own, vaguer error for a reply that was not whole."""
    last = own.last_word if facts.stop_reason in ("completed", "execution_error") else None
    return (bad_ending(last.finish_reason) if last else None) or (facts.stop_reason, facts.error)


def _unseen_messages(own: Transcript, facts: Facts) -> list[str]:
    """Only the history of an agent that has finished has each message that it was sent."""
    if own.has_history:
        return []
    if facts.stop_reason == "completed":
        return ["The runtime's record of what it sent to the model is missing"]
    if any(tool.deferred for tool in facts.tools or ()):
        return [UNREPORTED_REMINDER]
    return []


def _name_servers(turns: list[Turn], tools: list[ToolInfo] | None) -> None:
    """For the calls of a reply that the runtime did not announce."""
    servers = {tool.name: tool.server_name for tool in tools or () if tool.server_name}
    for call in (call for turn in turns for call in turn.tool_calls if call.mcp_server is None):
        if server := servers.get(call.name):
            call.mcp_server = server
            call.mcp_tool = call.name.removeprefix(joined_name(server, ""))


def _subagent_outcome(
    end: ev.SubagentEnded | None, parent: Facts
) -> tuple[str, StopReason, str | None]:
    if end and not end.error and not end.cancelled:
        return "completed", "completed", None
    status = "failed" if end else "started"
    if parent.stop_reason != "completed":
        return status, parent.stop_reason, parent.error
    return status, "execution_error", (end and end.error) or "The subagent did not run to its end."


def _with_servers(tools: list[ToolInfo] | None, servers: Iterable[str]) -> list[ToolInfo] | None:
    """On the wire, only its name tells which server a tool is from."""
    prefixes = {joined_name(name, ""): name for name in sorted(servers, reverse=True)}
    return tools and [
        msgspec.structs.replace(
            tool, server_name=next((prefixes[p] for p in prefixes if tool.name.startswith(p)), None)
        )
        for tool in tools
    ]


def _span_ms(events: list[ev.Event]) -> float:
    times = [event.time for event in events if event.time]
    return (max(times) - min(times)).total_seconds() * 1000 if times else 0.0


def _token_usage(own: Transcript, children: list[EvalResult]) -> dict[str, int | None]:
    unknown = [] if own.usage_is_whole else [None]
    prompt = known_total(
        [
            *unknown,
            *(u.input_tokens for u in own.usage),
            *(c.token_usage["prompt"] for c in children),
        ]
    )
    completion = known_total(
        [
            *unknown,
            *(u.output_tokens for u in own.usage),
            *(c.token_usage["completion"] for c in children),
        ]
    )
    return {"prompt": prompt, "completion": completion, "total": known_total([prompt, completion])}


def _cost(own: Transcript, children: list[EvalResult], facts: Facts) -> float | None:
    if facts.source == "replay":
        return 0.0
    parts = [*map(facts.prices.cost, own.usage), *(child.cost_usd for child in children)]
    cost = known_total(parts, math.fsum) if own.usage_is_whole else None
    # Rounding far below a token's price takes away only the noise of binary fractions.
    return cost and round(cost, 12)


def _credits(own: Transcript, children: list[EvalResult], facts: Facts) -> float | None:
    parts = [*(usage.ai_credits for usage in own.usage), *(child.ai_credits for child in children)]
    if facts.source == "replay" or not parts or not own.usage_is_whole:
        return None
    total = known_total(parts, math.fsum)
    return total and round(total, 9)


def _with_paths(
    invoked: list[SkillInvocation], found: SkillDiscovery | None
) -> list[SkillInvocation]:
    paths = {skill.name: skill.path for skill in found.skills} if found else {}
    return [msgspec.structs.replace(s, path=s.path or paths.get(s.name)) for s in invoked]


def _with_instructions_sent(
    servers: list[McpServerStatus] | None, prompt: str | None
) -> list[McpServerStatus] | None:
    if servers is None or prompt is None:
        return servers
    return [
        msgspec.structs.replace(s, instructions_sent=s.instructions.strip() in prompt)
        if s.instructions
        else s
        for s in servers
    ]


def _with_descriptions_sent(
    skills: SkillDiscovery | None, prompt: str | None
) -> SkillDiscovery | None:
    if skills is None or prompt is None:
        return skills
    described = {html.unescape(name) for name in _DESCRIBED_SKILL.findall(prompt)}
    marked = [
        msgspec.structs.replace(s, description_sent=s.name in described) for s in skills.skills
    ]
    return msgspec.structs.replace(skills, skills=marked)

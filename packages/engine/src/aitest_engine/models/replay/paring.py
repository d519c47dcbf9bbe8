"""Takes from an entry what a replay does not need, and gives back what entries share."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from aitest_engine.errors import LIMITS
from aitest_engine.guards.permissions import only_reads
from aitest_engine.models.replay.placeholders import was_redacted
from aitest_engine.models.replay.recorded import (
    folders_of,
    instruction_texts,
    system_prompt_of,
    told_of,
    turns_of_hooks,
)
from aitest_engine.models.replay.tool_effects import effect_alone
from aitest_engine.models.replay.translation import folders_named_in
from aitest_evidence import (
    EvalResult,
    McpServerStatus,
    Permission,
    SuiteReport,
    TestReport,
    ToolCall,
    ToolInfo,
    Turn,
)
from aitest_evidence.mapping import map_text
from aitest_evidence.redaction.marks import is_marked_redacted, mark_redacted
from aitest_evidence.views.due import NAME_DIGEST_PROPERTY

_TOOL_INPUT = "tool:"
_SHORT_DIGEST = 16
# What a replay reads of a request for permission: whether its call changes anything.
_OF_A_REQUEST = ("toolName", "readOnly", "commands", "hasWriteFileRedirection", "hasParseErrors")
_SETTINGS = ("instructions", "custom_agents", "utc_offset_s")
# The first is also matched by its name alone, and the second tells which session a run was in.
_NEEDED_FOLDERS = ("workspace", "temporary")


def pared(entry: TestReport) -> TestReport:
    run = entry.eval_result
    kept = None if run is None else _redacted_like(run, _with_its_folders(_pared(run), run))
    return replace(
        entry,
        nodeid=None,
        parameters=None,
        error=entry.error if entry.finished is None else None,  # It then tells if it finished.
        failure=None,
        properties=[pair for pair in entry.properties if pair[0] != NAME_DIGEST_PROPERTY],
        duration_ms=_in_whole_ms(entry.duration_ms),
        docstring=None,
        class_docstring=None,
        eval_result=kept,
    )


def _redacted_like(source: EvalResult, copy: EvalResult) -> EvalResult:
    """A second scan would take a password that the model made up for a secret."""
    return mark_redacted(copy) if is_marked_redacted(source) else copy


def _pared(run: EvalResult) -> EvalResult:
    # Prompts show where the model saw a secret, for which a replay must find today's.
    shows_a_secret = was_redacted(run, "effective_system_prompt")
    timed = set(map(id, turns_of_hooks(run.turns)))
    turns = [_pared_turn(turn, run, is_timed=id(turn) in timed) for turn in run.turns]
    for index, call in () if run.redactions else _tool_turns(run.turns):
        if turns[index].content == told_of(call):
            turns[index].content = _in_brief(call)
    return replace(
        run,
        conversation_id=None,
        duration_ms=_in_whole_ms(run.duration_ms),
        effective_system_prompt=str(run.effective_system_prompt) if shows_a_secret else None,
        turns=turns,
        reasoning_turns=run.reasoning_turns or None,
        input_digests=run.input_digests
        and {key: short_digest(digest) for key, digest in run.input_digests.items()},
        permissions=_pared_permissions(run.permissions),
        usage=[replace(each, duration_ms=None, cost_usd=None, turn=None) for each in run.usage],
        configuration=run.configuration and _settings(run.configuration, run.stop_reason),
        available_tools=None,
        skill_discovery=None,
        mcp_servers=[_with_hints_alone(s) for s in run.mcp_servers or () if s.declared_tools]
        or None,
        server_requests=run.server_requests or None,
        file_changes=None,
        confinement=None,
        subagent_invocations=[
            each if each.result is None else replace(each, result=_pared(each.result))
            for each in run.subagent_invocations
        ],
    )


def _in_whole_ms(duration_ms: float) -> float:
    return float(math.ceil(duration_ms))


def _settings(configuration: Mapping[str, Any], stop_reason: str | None) -> dict[str, Any]:
    needed = (*_SETTINGS, LIMITS.get(stop_reason or ""))
    return {k: v for k, v in configuration.items() if k in needed and v not in (None, [])}


def _with_its_folders(kept: EvalResult, whole: EvalResult) -> EvalResult:
    """Those that a text of the recording names, and that a replay must therefore swap."""
    if not (folders := folders_of(whole)):
        return kept
    texts = instruction_texts(whole)

    def note(text: str) -> str:
        texts.append(text)
        return text

    map_text(to_builtins([kept, definitions(whole)], enc_hook=str), note, keys=True)
    needed = {*_NEEDED_FOLDERS, *folders_named_in("\n".join(texts), folders)}
    named = {name: path for name, path in folders.items() if name in needed}
    return replace(kept, configuration={**(kept.configuration or {}), "folders": named})


def _pared_permissions(asked: Sequence[Permission]) -> list[Permission]:
    """A call's id matters only if it may count as one that only reads."""
    readers = {each.call_id for each in asked if only_reads(each.kind, each.request)}
    return [
        replace(
            each,
            request={k: v for k, v in each.request.items() if k in _OF_A_REQUEST},
            call_id=each.call_id if each.call_id in readers else None,
        )
        for each in asked
    ]


def _pared_turn(turn: Turn, run: EvalResult, *, is_timed: bool) -> Turn:
    return replace(
        turn,
        model_view=None if turn.role == "user" and not run.redactions else turn.model_view,
        tool_calls=[*map(_pared_call, turn.tool_calls)],
        started_at=turn.started_at if is_timed else None,
    )


def _pared_call(call: ToolCall) -> ToolCall:
    # Only these are compared. The text and the images are in other fields too.
    has_files = any(part.data is not None or part.type == "resource" for part in call.parts or ())
    return replace(
        call,
        mcp_tool=None,
        structured_content=None,
        parts=call.parts if has_files else None,
        progress=None,
        mcp_extras=None,
        model_images=None,
        capture_errors=None,
    )


def _in_brief(call: ToolCall) -> str:
    """For a tool's turn whose text its call has too. Its place shows the order of the results."""
    return f"[{call.name}]"


def _tool_turns(turns: Sequence[Turn]) -> Iterator[tuple[int, ToolCall]]:
    """The place of each, with the call that it tells of if those of one tool ended in order."""
    untold: dict[str, deque[ToolCall]] = defaultdict(deque)
    for index, turn in enumerate(turns):
        if turn.role == "assistant":
            untold.clear()
            for call in turn.tool_calls:
                untold[_in_brief(call)].append(call)
        elif turn.role == "tool" and (calls := untold.get(turn.content.partition(" ")[0])):
            yield index, calls.popleft()


def short_digest(digest: str) -> str:
    """As a recording has it. That is enough to tell whether an input has changed."""
    return digest[:_SHORT_DIGEST]


def _with_hints_alone(server: McpServerStatus) -> McpServerStatus:
    tools = {name: effect_alone(each) for name, each in (server.declared_tools or {}).items()}
    return McpServerStatus(name=server.name, status=server.status, error=None, declared_tools=tools)


def tool_keys(run: EvalResult) -> dict[str, str]:
    """The key in `recorded_tools` of each tool under test, by its name."""
    digests = (run.input_digests or {}).items()
    tools = {
        key.removeprefix(_TOOL_INPUT): it for key, it in digests if key.startswith(_TOOL_INPUT)
    }
    return {name: f"{name} {short_digest(digest)}" for name, digest in tools.items()}


def definitions(run: EvalResult) -> dict[str, ToolInfo]:
    keys = tool_keys(run)
    return {keys[tool.name]: tool for tool in run.available_tools or () if tool.name in keys}


def instructions_key(run: EvalResult) -> str:
    """Its key in `recorded_instructions`; empty if it had no instruction file."""
    return " ".join(short_digest(each.sha256) for each in run.instruction_files)


def restored(saved: EvalResult, recording: SuiteReport) -> EvalResult:
    """With what the recording keeps only once."""
    run = saved
    if recording.is_recording and run.available_tools is None:
        run = _with_whole_turns(run)
    texts = (recording.recorded_instructions or {}).get(instructions_key(run))
    if texts and run.effective_system_prompt is None:
        run = replace(run, effective_system_prompt=system_prompt_of(texts))
    return _redacted_like(saved, _with_its_tools(run, recording.recorded_tools))


def _with_whole_turns(run: EvalResult) -> EvalResult:
    turns = list(run.turns)
    for index, call in _tool_turns(run.turns):
        if turns[index].content == _in_brief(call):
            turns[index] = replace(turns[index], content=told_of(call))
    children = [
        each if each.result is None else replace(each, result=_with_whole_turns(each.result))
        for each in run.subagent_invocations
    ]
    return replace(run, turns=turns, subagent_invocations=children)


def _with_its_tools(run: EvalResult, recorded: Mapping[str, ToolInfo] | None) -> EvalResult:
    """Those under test and, by name alone, those of Copilot's own that worked."""
    if run.available_tools is not None or recorded is None:
        return run
    tools = {
        call.name: ToolInfo(name=call.name, description="", input_schema=None, server_name=None)
        for call in run.all_tool_calls
        if call.success
    }
    tools |= {name: recorded[key] for name, key in tool_keys(run).items() if key in recorded}
    return replace(run, available_tools=list(tools.values()))

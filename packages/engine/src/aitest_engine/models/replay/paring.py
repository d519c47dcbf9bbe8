"""Takes from an entry what a replay does not need, and gives back what entries share."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from aitest_engine.errors import LIMITS
from aitest_engine.models.replay.placeholders import was_redacted
from aitest_engine.models.replay.recorded import system_prompt_of, turns_of_hooks
from aitest_engine.models.replay.tool_effects import effect_alone
from aitest_evidence import EvalResult, McpServerStatus, SuiteReport, TestReport, ToolInfo, Turn

_TOOL_INPUT = "tool:"
_SHORT_DIGEST = 16
# What a replay reads of a request for permission: whether its call changes anything.
_OF_A_REQUEST = ("toolName", "readOnly", "commands", "hasWriteFileRedirection", "hasParseErrors")
_SETTINGS = {
    "name",
    "model",
    "instructions",
    "custom_agents",
    "folders",
    "utc_offset_s",
    *LIMITS.values(),
}


def pared(entry: TestReport) -> TestReport:
    result = None if entry.eval_result is None else _pared(entry.eval_result)
    return replace(entry, docstring=None, class_docstring=None, eval_result=result)


def _pared(run: EvalResult) -> EvalResult:
    # Prompts show where the model saw a secret, for which a replay must find today's.
    shows_a_secret = was_redacted(run, "effective_system_prompt")
    timed = set(map(id, turns_of_hooks(run.turns)))
    return replace(
        run,
        effective_system_prompt=str(run.effective_system_prompt) if shows_a_secret else None,
        turns=[_pared_turn(turn, run, is_timed=id(turn) in timed) for turn in run.turns],
        input_digests=run.input_digests
        and {key: short_digest(digest) for key, digest in run.input_digests.items()},
        permissions=[
            replace(each, request={k: v for k, v in each.request.items() if k in _OF_A_REQUEST})
            for each in run.permissions
        ],
        usage=[replace(each, duration_ms=None) for each in run.usage],
        configuration=run.configuration
        and {k: v for k, v in run.configuration.items() if k in _SETTINGS},
        available_tools=None,
        skill_discovery=None,
        mcp_servers=[_with_hints_alone(s) for s in run.mcp_servers or () if s.declared_tools]
        or None,
        file_changes=None,
        subagent_invocations=[
            each if each.result is None else replace(each, result=_pared(each.result))
            for each in run.subagent_invocations
        ],
    )


def _pared_turn(turn: Turn, run: EvalResult, *, is_timed: bool) -> Turn:
    return replace(
        turn,
        model_view=None if turn.role == "user" and not run.redactions else turn.model_view,
        tool_calls=[replace(call, structured_content=None) for call in turn.tool_calls],
        started_at=turn.started_at if is_timed else None,
    )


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


def restored(run: EvalResult, recording: SuiteReport) -> EvalResult:
    """With what the recording keeps once for all its runs."""
    texts = (recording.recorded_instructions or {}).get(instructions_key(run))
    if texts and run.effective_system_prompt is None:
        run = replace(run, effective_system_prompt=system_prompt_of(texts))
    return _with_its_tools(run, recording.recorded_tools)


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

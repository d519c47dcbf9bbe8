"""Decides, before the prompt is sent, whether a recording can answer it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from aitest_engine.capture.known_gaps import is_an_unfinished_task, is_harmless_to_a_replay
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import HELD_ENDINGS, LIMITS
from aitest_engine.models.protocol import Inputs
from aitest_engine.models.replay.recorded import session_of
from aitest_engine.models.replay.tool_effects import changed_effects
from aitest_evidence import EvalResult
from aitest_evidence.records.tool_names import TOOL_SEARCH

BAD_LAST_REPLIES = ("reply_blocked", "reply_cut")

_MOST_NAMED = 10
_INPUTS = {
    "model": "the model or its settings",
    "script": "the scripted model",
    "tool_choice": "the choice of tools (allowed_tools, excluded_tools, client_mode,"
    " active_agent or ask_user)",
}
_KINDS = {
    "instructions": "instruction file",
    "tool": "definition of the tool",
    "hooks": "hooks of the plugin",
}


def refusal(recorded: EvalResult | None) -> str | None:
    """Why this cannot be replayed, whatever today's inputs are."""
    if recorded is None:
        return "This run has no recording."
    reason = first_flaw(recorded)
    return reason and f"The recording of this run cannot be replayed: {reason}."


def first_flaw(recorded: EvalResult) -> str | None:
    return next(_flaws(recorded), None)


def _flaws(recorded: EvalResult) -> Iterator[str]:
    if recorded.source is None:
        yield "it is in schema 4.0, which does not say what the inputs were"
    if recorded.stop_reason not in ("completed", "cleanup_error", *BAD_LAST_REPLIES, *HELD_ENDINGS):
        cause = (recorded.error or "").partition("\n")[0].rstrip(".")
        yield f"it ended with {recorded.stop_reason} ({cause:.200})"
    yield from recurring_flaws(recorded)
    gaps = [gap for gap in recorded.capture_errors if not is_harmless_to_a_replay(gap)]
    if recorded.stop_reason in HELD_ENDINGS:  # We may have ended it while a subagent was at work.
        gaps = [gap for gap in gaps if not is_an_unfinished_task(gap)]
    is_whole = recorded.evidence_complete or (recorded.capture_errors and not gaps)
    if not is_whole or recorded.input_digests is None:
        yield f"its evidence is incomplete ({'; '.join(gaps):.300})"


def recurring_flaws(recorded: EvalResult) -> Iterator[str]:
    """Those that a new recording of the same work would have too."""
    for _, run in recorded.walk():
        if run.compactions:
            yield "its conversation was compacted, which only a live model can do"
        # In 4.1 a turn has no kind, and each of the runtime's was a notification.
        if any(t.role == "system" and t.kind in (None, "notification") for t in run.turns):
            yield "background work notified the model, at a moment that a replay cannot repeat"
        at_work = [c for c in run.tool_calls_for("task") if not (c.completion_received or c.denied)]
        if recorded.stop_reason in HELD_ENDINGS and len(at_work) > 1 and run.subagent_invocations:
            yield "it ended among parallel subagents, at a moment that a replay cannot repeat"


def mismatch(
    recorded: EvalResult,
    previous: EvalResult | None,
    agent: AgentConfig,
    digests: Mapping[str, str],
    inputs: Inputs,
) -> str | None:
    """Why a sound recording is not valid today. `previous` answered this session's last message."""
    names = {
        f"attachment:{index}": name
        for listed in (recorded.attachments or (), inputs.prompt.attachment_names)
        for index, name in enumerate(listed)
    }
    changes = [*_changed_inputs(recorded.input_digests or {}, digests, names)]
    changes += changed_effects(recorded, inputs.servers)
    if not _follows(recorded, previous):
        changes.append("the earlier messages of the conversation changed")
    limit = LIMITS.get(recorded.stop_reason or "")
    if limit and (recorded.configuration or {}).get(limit) != getattr(agent, limit):
        changes.append(f"{limit}, at which the recording ended, changed")
    if changes:
        more = f"; and {len(changes) - _MOST_NAMED} more" if len(changes) > _MOST_NAMED else ""
        return f"The recording is out of date: {'; '.join(changes[:_MOST_NAMED])}{more}."
    return None


def missing_tool(recorded: EvalResult, inputs: Inputs) -> str | None:
    """Why a recording whose inputs have not changed still lacks a tool."""
    offered = {tool.name for tool in recorded.available_tools or ()} - {TOOL_SEARCH}
    servers = {server.name for server in inputs.servers}  # These may add tools during the run.
    called = {call.name for call in recorded.all_tool_calls if call.mcp_server not in servers}
    if missing := sorted((called & offered) - {tool.name for tool in inputs.tools}):
        return (
            f"The recording of this run cannot be replayed: it uses {missing[0]!r}, a tool of"
            " Copilot's own that this runtime does not offer without a login."
        )
    return None


def _follows(recorded: EvalResult, previous: EvalResult | None) -> bool:
    if previous is None:
        return recorded.session_context_count == 0
    turns = previous.session_context_count + len(previous.turns)
    return session_of(recorded) == session_of(previous) and recorded.session_context_count == turns


def _changed_inputs(
    then: Mapping[str, str], now: Mapping[str, str], names: Mapping[str, str]
) -> Iterator[str]:
    for key in changed_keys(then, now):
        how = "is new" if key not in then else "is gone" if key not in now else "changed"
        yield f"{input_name(key, names.get(key))} {how}"


def changed_keys(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]


def input_name(key: str, known_as: str | None = None) -> str:
    """In words, for a key of `input_digests`."""
    kind, _, name = key.partition(":")
    what = f"the {_KINDS.get(kind, kind)} {known_as or name!r}" if name else f"the {key}"
    return _INPUTS.get(key, what)

"""The events that capture reads: the runtime's, decoded strictly, and the engine's own notes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from aitest_engine.capture.model_events import MODEL_EVENTS
from aitest_evidence import ImageContent, McpServerStatus, ToolInfo

CONVERSATION = ("conversation-agent", "conversation-subagent", "conversation-user")


class _Payload(Struct, rename="camel"):
    """The fields that we use of one of the runtime's events."""


class UserMessage(_Payload):
    content: str
    transformed_content: str | None = None


class Reminder(_Payload):
    content: str


class SystemPrompt(_Payload):
    content: str


class Notification(_Payload):
    content: str


class _HookCall(_Payload):
    id: str


class _HookInput(_Payload):
    tool_calls: list[_HookCall] = []


class HookStarted(_Payload):
    """Before a reply's calls, it lists them."""

    input: _HookInput = msgspec.field(default_factory=_HookInput)


class HookEnded(_Payload):
    hook_type: str
    output: Any = None
    error: dict[str, Any] | None = None

    def texts(self) -> list[str]:
        """How the hook failed, or what it had the model read in place of the prompt or with it."""
        if self.error:
            return [f"[{self.hook_type} failed] {self.error.get('message')}"]
        outputs = [self.output, *self.output.values()] if isinstance(self.output, dict) else []
        return [
            f"[{self.hook_type} {key}] {output[key]}"
            for output in outputs
            for key in ("modifiedPrompt", "modifiedTransformedPrompt", "additionalContext")
            if isinstance(output, dict) and output.get(key)
        ]


class ToolRequest(_Payload):
    tool_call_id: str
    name: str
    arguments: Any = None
    mcp_server_name: str | None = None
    mcp_tool_name: str | None = None


class _ServerTools(_Payload):
    items: list[Any] = []


class AssistantMessage(_Payload):
    content: str
    api_call_id: str | None = None
    server_tools: _ServerTools | None = None
    model: str | None = None
    """Absent where the runtime itself makes a call, to read a background task's output."""
    tool_requests: list[ToolRequest] = []
    reasoning_text: str | None = None
    chunk_index: int = 0
    chunk_count: int = 1


class Reasoning(_Payload):
    content: str
    api_call_id: str | None = None


class RequestStarted(_Payload):
    pass


class RequestFinished(_Payload):
    outcome: str


class RequestFailed(_Payload):
    model: str | None = None
    status_code: int | None = None
    error_message: str | None = None


class _Accounting(_Payload):
    source_session_id: str


class _Charge(_Payload):
    total_nano_aiu: float | None = None


class UsageReported(_Payload):
    model: str
    api_call_id: str | None = None
    finish_reason: str | None = None
    num_tool_calls: int = 0
    copilot_usage: _Charge | None = None
    ai_credits_status: str | None = None
    response_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    reasoning_effort: str | None = None
    duration: float | None = None
    interaction_type: str | None = None
    accounting: _Accounting | None = None

    @property
    def is_of_a_reply(self) -> bool:
        """Unlike a summary for compaction, or a completion that an MCP server asked for."""
        return self.interaction_type in CONVERSATION

    @property
    def ai_credits(self) -> float | None:
        billionths = self.copilot_usage.total_nano_aiu if self.copilot_usage else None
        is_whole = self.ai_credits_status in (None, "complete")
        return billionths / 1e9 if billionths is not None and is_whole else None


class ToolStarted(_Payload):
    tool_call_id: str


class ToolProgressed(_Payload):
    tool_call_id: str
    progress_message: str


class Output(_Payload):
    content: str
    contents: list[dict[str, Any]] | None = None
    binary_results_for_llm: list[dict[str, Any]] = []
    structured_content: Any = None

    def shell_exit(self) -> dict[str, Any] | None:
        return next((p for p in self.contents or () if p.get("type") == "shell_exit"), None)


class ToolError(_Payload):
    message: str
    code: str | None = None


class ToolCompleted(_Payload):
    tool_call_id: str
    success: bool
    result: Output | None = None
    error: ToolError | None = None


class SubagentStarted(_Payload):
    tool_call_id: str
    agent_name: str
    model: str | None = None
    parent_id: str | None = None


class SubagentEnded(_Payload):
    error: str | None = None
    cancelled: bool = False
    duration_ms: float | None = None


class SkillInvoked(_Payload):
    name: str
    path: str | None = None
    content: str = ""


class ServerChanged(_Payload):
    server_name: str
    status: str
    error: str | None = None


class SamplingRequested(_Payload):
    request_id: str
    server_name: str
    request: dict[str, Any] | None = None


class ElicitationRequested(_Payload):
    request_id: str
    message: str = ""
    elicitation_source: str | None = None
    """The MCP server that asks."""
    mode: str | None = None
    requested_schema: Any = None
    url: str | None = None


class RequestAnswered(_Payload):
    """For sampling the runtime's event lacks the answer, so the engine notes its own."""

    request_id: str
    action: str | None = None
    content: Any = None


class ConfigurationNotice(_Payload):
    message: str


class AgentsLoaded(_Payload):
    errors: list[str] = []


class CompactionStarted(_Payload):
    pass


class Compacted(_Payload):
    success: bool
    compaction_tokens_used: dict[str, Any] = {}

    def usage(self) -> UsageReported | None:
        """That of the summary's request, which has no event of its own."""
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(self.compaction_tokens_used, UsageReported, strict=False)
        return None


class Truncated(_Payload):
    pass


class SessionError(_Payload):
    message: str
    error_type: str | None = None
    status_code: int | None = None


class AbortBegun(_Payload):
    pass


class AgentIdle(_Payload):
    pass


class Idle(_Payload):
    aborted: bool = False


class Gap(Struct):
    """Something that could not be captured."""

    message: str


class Refused(Struct):
    """This call was kept from running: by a limit, a hook, or the end of its run."""

    call_id: str
    reason: str


class Injected(Struct):
    """A fault failed this call in place of its tool."""

    call_id: str
    error: str


class Admitted(Struct):
    """The limits let this call through."""

    call_id: str


class Released(Struct):
    """This call has its permission and its turn, and begins to run."""

    call_id: str


class Ran(Struct):
    """A call and its hooks are over, which the runtime will report a little later."""

    call_id: str


class Held(Struct):
    """A call ran, and was then held until the abort, so the runtime will not report its end."""

    call_id: str
    completed: ToolCompleted


class ArgumentsUsed(Struct):
    """The arguments of a call after the hooks."""

    call_id: str
    arguments: Any


class ToolsOffered(Struct):
    """The tools in a subagent's first request. The runtime reports only the main agent's."""

    tools: list[ToolInfo] | None


class PromptShared(Struct):
    """The system prompt as `share_prompt_cache` sent it."""

    system_prompt: str
    reminder: str | None
    """The sections that were moved out of it, unless an earlier note has the same."""
    is_first: bool
    """Whether this is the agent's first request, so that the reminder went with its prompt."""


class WholeOutput(Struct):
    """What a tool really gave, where the runtime's completion may hold less."""

    call_id: str
    text: str | None
    gaps: list[str] = []
    images: list[ImageContent] | None = None
    """In a note, None unless the tool ran in this process."""
    exit_code: int | None = None
    structured: Any = None
    file: str | None = None
    """The file from which it was read, if the runtime moved it to one."""


class Event(Struct):
    """One of the above, or a finished record such as a `Permission`, and whose it is."""

    payload: Any
    agent_id: str | None = None
    """None for the main agent."""
    id: str | None = None
    time: datetime | None = None


CallKey = tuple[str | None, str | None]
"""The agent's id and the call's, since two agents may use the same call id."""


def ended_calls(events: Iterable[Event]) -> Iterator[CallKey]:
    for event in events:
        match event.payload:
            case ToolCompleted(tool_call_id=call_id) | Ran(call_id) | Held(call_id):
                yield event.agent_id, call_id


def latest_statuses(changes: Iterable[ServerChanged]) -> dict[str, McpServerStatus]:
    return {
        each.server_name: McpServerStatus(
            name=each.server_name, status=each.status, error=each.error
        )
        for each in changes
    }


_PAYLOADS: dict[str, type[Struct]] = {
    **MODEL_EVENTS,
    "instruction.update": Reminder,
    "hook.start": HookStarted,
    "user.message": UserMessage,
    "system.message": SystemPrompt,
    "system.notification": Notification,
    "hook.end": HookEnded,
    "assistant.message": AssistantMessage,
    "assistant.reasoning": Reasoning,
    "assistant.usage": UsageReported,
    "model.call_start": RequestStarted,
    "model.call_finished": RequestFinished,
    "model.call_failure": RequestFailed,
    "tool.execution_start": ToolStarted,
    "tool.execution_progress": ToolProgressed,
    "tool.execution_complete": ToolCompleted,
    "subagent.started": SubagentStarted,
    "subagent.completed": SubagentEnded,
    "subagent.failed": SubagentEnded,
    "skill.invoked": SkillInvoked,
    "skill.invoked_ref": SkillInvoked,
    "session.mcp_server_status_changed": ServerChanged,
    "sampling.requested": SamplingRequested,
    "elicitation.requested": ElicitationRequested,
    "elicitation.completed": RequestAnswered,
    "session.info": ConfigurationNotice,
    "session.custom_agents_updated": AgentsLoaded,
    "session.compaction_complete": Compacted,
    "session.compaction_start": CompactionStarted,
    "session.truncation": Truncated,
    "session.error": SessionError,
    "abort": AbortBegun,
    "assistant.idle": AgentIdle,
    "session.idle": Idle,
}
# An event of these families that the SDK does not know may hold something that the agent did.
_FAMILIES_THAT_MATTER = ("assistant.", "tool.", "subagent.", "skill.", "permission.", "user.")


class _Envelope(Struct, rename="camel"):
    id: str
    timestamp: datetime
    data: dict[str, Any]
    agent_id: str | None = None


def decode_event(raw: Mapping[str, Any], *, known_to_sdk: bool = True) -> Event | None:
    """The event, a `Gap` if it could matter and cannot be read, or None if it does not matter."""
    kind = str(raw.get("type"))
    payload_type = _PAYLOADS.get(kind)
    if payload_type is None:
        unknown = not known_to_sdk and kind.startswith(_FAMILIES_THAT_MATTER)
        if unknown or kind == "program.tool_execution_start":
            return Event(Gap(f"The runtime sent an event that this version cannot read: {kind}"))
        return None
    try:
        envelope = msgspec.convert(raw, _Envelope)
        payload = msgspec.convert(envelope.data, payload_type, strict=False)
    except msgspec.ValidationError as error:
        return Event(Gap(f"A {kind} event could not be decoded: {error}"))
    return Event(payload, envelope.agent_id, envelope.id, envelope.timestamp.astimezone())

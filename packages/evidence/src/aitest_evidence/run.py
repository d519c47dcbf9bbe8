"""The records of one run. These structs are the schema's reference.

A field marked 4.1 is null in evidence that was loaded from schema 4.0.
"""

from __future__ import annotations

import os
from binascii import b2a_base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from aitest_evidence.absence import SKILL_TOOL, doubt_skill_absence, doubt_tool_absence
from aitest_evidence.json_values import json_equal
from aitest_evidence.text import excerpt, printable
from aitest_evidence.workspace import Workspace

StopReason = Literal[
    "completed",
    "timeout",
    "tool_budget_exceeded",
    "turn_limit_exceeded",
    "token_budget_exceeded",
    "cost_budget_exceeded",
    "request_audit_error",
    "startup_error",
    "execution_error",
    "cleanup_error",
    "interrupted",
    "replay_drift",
]
Source = Literal["live", "scripted", "replay"]
ComparisonRole = Literal["baseline", "treatment"]

TOKEN_USAGE_KEYS = ("prompt", "completion", "total")
# Not SVG, which is markup and can carry a script.
_DISPLAYED_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class ImageContent(Struct, kw_only=True, gc=False):
    """One image that a tool returned."""

    data: bytes
    """The image itself; base64 in the file."""
    media_type: str
    """For example `image/png`."""

    def __repr__(self) -> str:
        return f"<ImageContent {excerpt(self.media_type)}, {len(self.data):,} bytes>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        media_type = self.media_type.lower()
        if media_type not in _DISPLAYED_MEDIA_TYPES:
            return {}
        return {media_type: b2a_base64(self.data, newline=False).decode("ascii")}


class ToolCall(Struct, kw_only=True, gc=False):
    """One call of a tool, as the model asked for it and as it ended."""

    name: str
    """The name that the model used; `<server>-<tool>` for an MCP tool."""
    arguments: dict[str, Any]
    """What the tool was given, after any hook. Text that is no JSON object is under `input`."""
    result: str | None
    """The whole output, or all that it gave before being cut off. Null if there was none."""
    error: str | None
    """Why the call failed; null if it did not."""
    duration_ms: float | None
    """From start to completion; null if either was not seen."""
    image_content: bytes | None
    """The first image returned; null if there was none."""
    image_media_type: str | None
    """The first image's media type."""
    additional_images: list[ImageContent]
    """The images after the first, in order."""
    call_id: str | None
    """The model's id for the call."""
    completion_received: bool | None
    """Whether the runtime reported the end of the call."""
    success: bool | None
    """Whether the tool worked; null without a completion. A shell that exits 7 has worked."""
    exit_code: int | None
    """4.1. The exit code of a shell command or a CLI tool; null for other tools."""
    denied: bool | None
    """4.1. Whether a permission, a hook or a limit kept the call from running."""
    mcp_server: str | None
    """4.1. The MCP server that has the tool; null for other tools."""
    mcp_tool: str | None
    """4.1. The tool's name on that server."""
    structured_content: Any
    """4.1. An MCP tool's structured result, or a CLI tool's `stdout` and `stderr`; else null."""
    model_view: str | None
    """4.1. What the model saw, where that is not `result`; otherwise null."""
    requested_arguments: dict[str, Any] | None
    """4.1. What the model sent, where a hook changed it into `arguments`; otherwise null."""

    @property
    def evidence_complete(self) -> bool:
        """Whether the call's end was captured: its output if it worked, or else its error."""
        if not self.completion_received or self.success is None:
            return bool(self.denied)  # A call that never ran has nothing more to capture.
        outputs = (self.result, self.image_content, self.structured_content, self.model_view)
        has_output = any(output is not None for output in outputs)
        return has_output or (not self.success and self.error is not None)

    @property
    def images(self) -> list[ImageContent]:
        """Every image that the call returned, in order."""
        if self.image_content is None:
            return list(self.additional_images)
        media_type = self.image_media_type or "application/octet-stream"
        first = ImageContent(data=self.image_content, media_type=media_type)
        return [first, *self.additional_images]

    def __repr__(self) -> str:
        if self.denied or self.success is False:
            ending = f"{'denied' if self.denied else 'failed'} {excerpt(self.error)}"
        else:
            ending = f"returned {excerpt(self.result)}" if self.success else "did not finish"
        if self.exit_code:
            ending += f", exit code {self.exit_code}"
        if images := self.images:
            ending += f", {len(images)} image(s)"
        arguments = repr(self.arguments)
        if len(arguments) > 80:
            arguments = arguments[:80] + "..."
        return f"<ToolCall {excerpt(self.name)} {arguments} {ending}>"


class Turn(Struct, kw_only=True, gc=False):
    """One step of the conversation."""

    role: str
    """`user`, `assistant` (a reply), `tool` (a call's end), `system` (the runtime's) or `hook`."""
    content: str
    """The text. For a tool it is `[name] ` and what the model saw."""
    tool_calls: list[ToolCall]
    """The calls that an assistant turn asked for, in its order."""

    def __repr__(self) -> str:
        calls = f", calls {[call.name for call in self.tool_calls]}" if self.tool_calls else ""
        return f"<Turn {excerpt(self.role)} {excerpt(self.content)}{calls}>"


class UsageInfo(Struct, kw_only=True, gc=False):
    """What one model request used. A null count is unknown."""

    model: str
    """The model that answered."""
    input_tokens: int | None
    """All input, cached tokens included."""
    output_tokens: int | None
    """All output, reasoning included."""
    cache_read_tokens: int | None
    """The part of the input that was read from the provider's cache."""
    cache_write_tokens: int | None
    """The part of the input that was written to that cache."""
    reasoning_tokens: int | None
    """The part of the output that was reasoning."""
    reasoning_effort: str | None
    """The effort that the request asked for."""
    duration_ms: float | None
    """How long the request took."""
    priced: bool | None
    """4.1. Whether `pricing.toml` had this model."""


class RequestAudit(Struct, kw_only=True, gc=False):
    """The shape of one request on the wire, without message text or credentials."""

    request_id: str
    """The runtime's id for the request."""
    model: str
    """The model that the request named."""
    tool_names: list[str]
    """The tools that it offered, in order."""
    reasoning_effort: str | None
    """The effort that it asked for; null if it named none."""
    image_details: list[str | None]
    """Each image's `detail`, in order; null where it had none."""
    image_count: int
    """How many images it carried."""
    instructions_sha256: str
    """The SHA-256 of its system prompt."""


class DiscoveredSkill(Struct, kw_only=True, gc=False):
    """One skill that the runtime found."""

    name: str
    """The name that the runtime gives it."""
    description: str
    """Its description."""
    source: str
    """Where it came from, such as `custom`, `plugin` or `builtin`."""
    enabled: bool
    """False if it was disabled."""
    user_invocable: bool
    """Whether a user could start it as a command."""
    path: str | None
    """Its `SKILL.md`."""
    plugin_name: str | None
    """The plugin that brought it, if any."""
    command_name: str | None
    """Its name as a command."""
    argument_hint: str | None
    """The hint for that command's arguments, if any."""
    description_sent: bool | None
    """4.1. Whether the description reached the model: the runtime cuts a long list."""


class SkillDiscovery(Struct, kw_only=True):
    """The skills that the session had."""

    skills: list[DiscoveredSkill]
    """Each one, built-in ones included."""
    warnings: list[str]
    """What the runtime warned of while it loaded them."""
    errors: list[str]
    """What it could not load."""
    complete: bool
    """Whether the list is known to be whole."""


class SkillInvocation(Struct, kw_only=True, gc=False):
    """One use of a skill."""

    name: str
    """The skill's name."""
    path: str | None
    """Its `SKILL.md`."""
    turn: int
    """How many turns came before it."""


class ToolInfo(Struct, kw_only=True, gc=False):
    """One tool that the model was offered."""

    name: str
    """The name that the model calls it by."""
    description: str
    """Its description."""
    input_schema: dict[str, Any] | None
    """The JSON Schema of its arguments; null for a tool that takes free text."""
    server_name: str | None
    """Its MCP server; null for other tools."""


class McpServerStatus(Struct, kw_only=True, gc=False):
    """How one MCP server stood before the prompt was sent."""

    name: str
    """Its name in the configuration."""
    status: str
    """The runtime's word, such as `connected`, `pending` or `failed`."""
    error: str | None
    """Why it failed, with its standard error; null if it did not."""


class Permission(Struct, kw_only=True, gc=False):
    """One request for permission, and its answer."""

    kind: str
    """The runtime's word, such as `shell`, `write`, `read`, `url`, `mcp` or `custom-tool`."""
    request: dict[str, Any]
    """What was asked, in the runtime's fields."""
    call_id: str | None
    """The tool call that asked."""
    decision: Literal["approved", "denied"]
    """The answer."""
    reason: str
    """Why. For a denial, the model was told this."""


class InstructionFile(Struct, kw_only=True, gc=False):
    """One instruction file that the runtime loaded."""

    path: str
    """Where it is, as the runtime names it."""
    sha256: str
    """The SHA-256 of its text."""


class ModelFailure(Struct, kw_only=True, gc=False):
    """One model request that failed. The runtime retries these by itself."""

    model: str | None
    """The model that was asked."""
    status_code: int | None
    """The HTTP status; null if there was no response."""
    message: str | None
    """The provider's or the runtime's words."""


class FileChange(Struct, kw_only=True, gc=False):
    """One path in the working directory that differs after the run."""

    path: str
    """Relative to the working directory, with forward slashes."""
    change: Literal["created", "changed", "deleted"]
    """What happened to it."""
    size: int | None
    """Its size in bytes; null if it was deleted."""
    sha256: str | None
    """The SHA-256 of its content, or of a link's target text; null if it was deleted."""


class SubagentInvocation(Struct, kw_only=True):
    """One subagent that the agent started."""

    invocation_id: str
    """The id of the tool call that started it."""
    name: str
    """The agent's name."""
    status: str
    """`completed`, `failed`, or `started` if its end was not seen."""
    duration_ms: float | None
    """How long it ran; null if its end was not seen."""
    result: EvalResult | None
    """Its own evidence."""
    agent_id: str | None
    """4.1. The runtime's id for it, which `read_agent` takes."""


class EvalResult(Struct, kw_only=True, dict=True):
    """Everything that was captured for one message to an agent."""

    run_id: str | None
    """4.1. Unique to this run."""
    source: Source | None
    """4.1. Who answered: a real model, a script, or a recording."""
    success: bool
    """Whether the session ran to its end. It says nothing of how well the task was done."""
    stop_reason: StopReason | None
    """Why the run ended."""
    error: str | None
    """What went wrong; null if the run completed."""
    evidence_complete: bool | None
    """False if anything could not be captured."""
    capture_errors: list[str]
    """What could not be captured."""
    redactions: list[str] | None
    """4.1. The paths in this result at which a secret was replaced."""
    comparison_role: ComparisonRole | None
    """This run's side in a comparison; null outside one."""
    duration_ms: float
    """How long the run took."""
    model_used: str | None
    """The model that last answered this agent; null if unknown."""
    configuration: dict[str, Any] | None
    """The settings that are safe to save."""
    turns: list[Turn]
    """The conversation, in the order in which it happened."""
    attachments: list[str] | None
    """4.1. The names of what was attached to the prompt."""
    reasoning_traces: list[str]
    """The reasoning that the model disclosed."""
    session_context_count: int
    """How many turns of the same conversation came before this message."""
    compactions: int | None
    """4.1. How many times the runtime summarised or cut the conversation to make it fit."""
    tool_calls_admitted: int
    """How many calls the limits let through, subagents' included."""
    permission_requested: bool
    """Whether `permissions` has an entry."""
    permissions: list[Permission]
    """Each request for permission, subagents' included."""
    subagent_invocations: list[SubagentInvocation]
    """The subagents that this agent started."""
    skill_invocations: list[SkillInvocation] | None
    """4.1. The skills that this agent used."""
    file_changes: list[FileChange] | None
    """4.1. What changed in the working directory; null if unknown, and for a subagent."""
    usage: list[UsageInfo]
    """This agent's own model requests. Its subagents have theirs."""
    token_usage: dict[str, int | None]
    """`prompt`, `completion` and `total`, with subagents. Null, or `{}` from 4.0, if unknown."""
    cost_usd: float | None
    """The cost with subagents; null if a price or a count is unknown."""
    premium_requests: float | None
    """Hosted Copilot's premium requests; null if unknown or if another provider answered."""
    model_failures: list[ModelFailure] | None
    """4.1. This agent's failed model requests."""
    request_audit: list[RequestAudit]
    """This agent's requests on the wire, if `audit_requests` was set."""
    mcp_servers: list[McpServerStatus] | None
    """4.1. The session's MCP servers; null if the run ended before they were listed."""
    skill_discovery: SkillDiscovery | None
    """The session's skills; null if they were not listed."""
    instruction_files: list[InstructionFile]
    """The instruction files that the runtime loaded."""
    input_digests: dict[str, str] | None
    """4.1. The SHA-256 of each input, under a key such as `prompt` or `skill:<name>`."""
    available_tools: list[ToolInfo] | None
    """The tools on offer. Null if the start failed, or if a subagent's requests went unseen."""
    effective_system_prompt: str | None
    """The system prompt that the model received; null if none was sent."""

    # Fields of 4.0 that have no meaning here. We write them null or empty.
    assertions: list[Any]
    clarification_stats: Any
    custom_agent_info: Any
    mcp_prompts: list[Any]
    prompt_name: str | None
    skill_info: Any

    def __post_init__(self) -> None:
        if self.token_usage:
            for key in TOKEN_USAGE_KEYS:
                if key not in self.token_usage:
                    raise ValueError(f"Object missing required field `token_usage.{key}`")

    def __repr__(self) -> str:
        ending = self.stop_reason or ("completed" if self.success else "did not complete")
        gaps = "" if self.evidence_complete else ", evidence incomplete"
        tokens = "unknown" if self.total_tokens is None else f"{self.total_tokens:,}"
        text = f"error {excerpt(self.error)}" if self.error else excerpt(self.final_response)
        return (
            f"<EvalResult {ending}{gaps}, {len(self.all_tool_calls)} tool call(s), "
            f"{tokens} tokens, {text}>"
        )

    def walk(self) -> Iterator[tuple[str | None, EvalResult]]:
        """This result under None, then each subagent's under a name such as `clerk/explore`."""
        yield None, self
        for child in self.subagent_invocations:
            if child.result is not None:
                for name, result in child.result.walk():
                    yield child.name if name is None else f"{child.name}/{name}", result

    # What the agent said and called. Its subagents have results of their own.

    @property
    def all_responses(self) -> list[str]:
        """The text of each reply that had any."""
        return [turn.content for turn in self.turns if turn.role == "assistant" and turn.content]

    @property
    def final_response(self) -> str | None:
        """The last text that the model wrote; None if it wrote none."""
        return next(reversed(self.all_responses), None)

    @property
    def all_tool_calls(self) -> list[ToolCall]:
        """Each call that the model asked for, in order, failed and denied ones included."""
        return [call for turn in self.turns for call in turn.tool_calls]

    @property
    def tool_names_called(self) -> set[str]:
        """The names in `all_tool_calls`."""
        return {call.name for call in self.all_tool_calls}

    def tool_calls_for(self, name: str) -> list[ToolCall]:
        """The calls of one tool, in order."""
        return [call for call in self.all_tool_calls if call.name == name]

    def tool_call_count(self, name: str) -> int:
        """How many times the model called the tool."""
        return len(self.tool_calls_for(name))

    def tool_was_called(self, name: str) -> bool:
        """Whether the model called the tool. For the opposite, use `assert_tool_not_called`."""
        return name in self.tool_names_called

    def tool_was_called_with(self, name: str, /, **arguments: object) -> bool:
        """Whether one call had all of these arguments. It may have had others too."""
        return any(
            all(key in given and json_equal(value, given[key]) for key, value in arguments.items())
            for given in (call.arguments for call in self.tool_calls_for(name))
        )

    def tool_was_called_from_server(self, server: str, tool: str) -> bool:
        """Whether the model called the MCP server's tool, by the names that the server uses."""
        if self.source is None:  # 4.0 has only the joined name.
            return self.tool_was_called(f"{server}-{tool}".replace(".", "-"))
        return any((c.mcp_server, c.mcp_tool) == (server, tool) for c in self.all_tool_calls)

    def tool_call_arg(self, name: str, arg: str) -> Any:
        """An argument of the tool's first call; None if there is no such call or argument."""
        calls = self.tool_calls_for(name)
        return calls[0].arguments.get(arg) if calls else None

    def tool_images_for(self, name: str) -> list[ImageContent]:
        """Every image that the tool returned, in order."""
        return [image for call in self.tool_calls_for(name) for image in call.images]

    def skill_was_invoked(self, name: str) -> bool:
        """Whether the agent used the skill. For the opposite, use `assert_skill_not_invoked`."""
        if self.skill_invocations is None:  # 4.0 has only the tool call.
            calls = self.tool_calls_for(SKILL_TOOL)
            return any(call.success and call.arguments.get("skill") == name for call in calls)
        return any(skill.name == name for skill in self.skill_invocations)

    # Absence, which covers subagents.

    def assert_tool_not_called(self, name: str) -> None:
        """Fail unless a complete run was offered the tool, and no agent in it tried to call it."""
        __tracebackhide__ = True
        if doubt := doubt_tool_absence(self, name):
            raise AssertionError(printable(f"Expected no call of the tool {name!r}, but {doubt}"))

    def assert_skill_not_invoked(self, name: str) -> None:
        """Fail unless a complete run was offered the skill, and no agent in it tried to use it."""
        __tracebackhide__ = True
        if doubt := doubt_skill_absence(self, name):
            raise AssertionError(printable(f"Expected no use of the skill {name!r}, but {doubt}"))

    # Totals, with subagents.

    @property
    def total_input_tokens(self) -> int | None:
        """All input, cached tokens included; None if any part is unknown."""
        return self._known_total("prompt", "input_tokens")

    @property
    def total_output_tokens(self) -> int | None:
        """All output, reasoning included; None if any part is unknown."""
        return self._known_total("completion", "output_tokens")

    @property
    def total_tokens(self) -> int | None:
        """Input and output; None if any part is unknown."""
        return self._known_total("total", "input_tokens", "output_tokens")

    def _known_total(self, key: str, *counts: str) -> int | None:
        # In 4.0, `token_usage` may be the sum of only the requests that had counts.
        for _, run in self.walk():
            for usage in run.usage:
                for count in counts:
                    if getattr(usage, count) is None:
                        return None
        return self.token_usage.get(key)

    # The working directory, which only a live result can read.

    def bind_workspace(self, directory: Path) -> None:
        """Let the file helpers read `directory`. The engine calls this on a live result."""
        self.__dict__["_workspace"] = Path(directory).absolute()

    @property
    def working_directory(self) -> Path | None:
        """Where the run took place; None if that was not recorded."""
        recorded = (self.configuration or {}).get("working_directory")
        directory = self.__dict__.get("_workspace", recorded)
        return None if directory is None else Path(directory)

    def file(self, path: str | os.PathLike[str]) -> str:
        """The text of a UTF-8 file in the working directory."""
        return self._live_workspace().locate(path).read_text(encoding="utf-8-sig")

    def file_exists(self, path: str | os.PathLike[str]) -> bool:
        """Whether the working directory has a file or a folder at `path`."""
        return self._live_workspace().locate(path).exists()

    def files_matching(self, pattern: str) -> list[Path]:
        """The files in the working directory that match a glob such as `**/*.py`, sorted."""
        return self._live_workspace().matching(pattern)

    def _live_workspace(self) -> Workspace:
        return Workspace(self.__dict__.get("_workspace"))


CopilotResult = EvalResult

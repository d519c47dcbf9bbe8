"""The parts of a result. A field that names a version is null in evidence from before it."""

from __future__ import annotations

from binascii import b2a_base64
from typing import Any, Literal

from aitest_evidence.records.versions import ABSENT, Added
from aitest_evidence.redaction.routes import Record
from aitest_evidence.text import excerpt

# Not SVG, which is markup and can carry a script.
_DISPLAYED_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class ImageContent(Record, kw_only=True, gc=False):
    """One image that a tool returned."""

    data: bytes
    """The image itself; base64 in the file."""
    media_type: str
    """For example `image/png`."""

    def _describe(self) -> str:
        return f"<ImageContent {excerpt(self.media_type)}, {len(self.data):,} bytes>"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        media_type = self.media_type.lower()
        if media_type not in _DISPLAYED_MEDIA_TYPES:
            return {}
        return {media_type: b2a_base64(self.data, newline=False).decode("ascii")}


class ResultPart(Record, kw_only=True, gc=False):
    """4.2. One part of an MCP tool's result. What its type does not have is null."""

    type: str
    """`text`, `image`, `audio`, `resource` or `resource_link`."""
    text: str | None
    """Its text, or a binary resource's content if that is UTF-8."""
    data: bytes | None
    """Its other binary content; base64 in the file. An image's is in the call's `images`."""
    media_type: str | None
    """For example `audio/wav`."""
    uri: str | None
    """The address of a resource or a link."""
    name: str | None
    """A link's name."""
    description: str | None
    """A link's description."""
    other: dict[str, Any]
    """Its further fields, such as `annotations`, by their names in MCP."""
    seen: bool | None
    """Whether the model got it. Null if no request followed, or it was shortened or changed."""

    def _describe(self) -> str:
        return (
            f"<ResultPart {excerpt(self.type)} {excerpt(self.uri or self.text or self.media_type)}>"
        )


class ToolCall(Record, kw_only=True, gc=False):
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
    """From its start to the tool's answer; null if either was not seen."""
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
    started_at: Added[str] = ABSENT
    """4.2. When it began to run, in ISO 8601 with an offset; null if it never did."""
    injected: Added[bool] = ABSENT
    """4.2. Whether one of the test's `faults` failed it, so that it did not run."""
    parts: Added[list[ResultPart]] = ABSENT
    """4.2. An MCP tool's result, in order; null if it is at most one plain text."""
    progress: Added[list[str]] = ABSENT
    """4.2. Each report of its progress, in the runtime's words; null if there was none."""
    mcp_extras: Added[dict[str, Any]] = ABSENT
    """4.2. What only the runtime's log has of an MCP answer: a result's `_meta`, a protocol error's
    `data`, and in base64 the `images` that the runtime changed or dropped. Null if it has none."""
    model_images: Added[list[ImageContent]] = ABSENT
    """4.2. The images that the model was shown, where some were withheld or scaled; else null."""
    capture_errors: Added[list[str]] = ABSENT
    """4.2. What could not be captured of this call."""

    @property
    def evidence_complete(self) -> bool:
        """Whether the call's end was captured: its output if it worked, or else its error."""
        if self.capture_errors:
            return False
        if not self.completion_received or self.success is None:
            return bool(self.denied)  # A call that never ran has nothing more to capture.
        outputs = (self.result, self.image_content, self.structured_content, self.model_view)
        has_output = bool(self.parts) or any(output is not None for output in outputs)
        return has_output or (not self.success and self.error is not None)

    @property
    def images(self) -> list[ImageContent]:
        """Every image that the call returned, in order."""
        if self.image_content is None:
            return list(self.additional_images)
        media_type = self.image_media_type or "application/octet-stream"
        first = ImageContent(data=self.image_content, media_type=media_type)
        return [first, *self.additional_images]

    def _describe(self) -> str:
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


def asked_arguments(call: ToolCall) -> dict[str, Any]:
    """What the model sent, whatever a hook made of it."""
    return call.arguments if call.requested_arguments is None else call.requested_arguments


class Turn(Record, kw_only=True, gc=False):
    """One step of the conversation."""

    role: str
    """`user`, `assistant` (a reply), `tool` (a call's end), `system` (the runtime's) or `hook`."""
    content: str
    """The text. For a tool it is `[name] ` and what the model saw."""
    tool_calls: list[ToolCall]
    """The calls that an assistant turn asked for, in its order."""
    started_at: Added[str] = ABSENT
    """4.2. When it began, in ISO 8601 with an offset; null if the runtime did not say."""
    finish_reason: Added[str] = ABSENT
    """4.2. How a reply ended: `stop`, `tool_calls`, `length`, `content_filter`, `refusal`, or the
    provider's own word. Null for other turns, and if the provider named none."""
    commentary: Added[str] = ABSENT
    """4.2. What a reply said before its final answer, if it marked the two apart; else null."""
    kind: Added[str] = ABSENT
    """4.2. What a `system` turn is: a `reminder` from the runtime or a hook, a `skill`'s body, the
    request for the `continuation` of a cut reply, a `notification` of background work, a `notice`
    in place of something withheld, or the JSON of a `server_tool` that the provider ran."""
    model_view: Added[str] = ABSENT
    """4.2. A prompt with all that was sent along, such as reminders; null if only the time was."""

    def _describe(self) -> str:
        calls = f", calls {[call.name for call in self.tool_calls]}" if self.tool_calls else ""
        return f"<Turn {excerpt(self.role)} {excerpt(self.content)}{calls}>"


class UsageInfo(Record, kw_only=True, gc=False):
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
    """4.1. Whether it has a price: hosted Copilot's charge, or an entry in `pricing.toml`."""
    ai_credits: Added[float] = ABSENT
    """4.2. What hosted Copilot charged for it; null if no charge was reported."""
    cost_usd: Added[float] = ABSENT
    """4.2. What it cost; null if its price or a count is unknown."""
    turn: Added[int] = ABSENT
    """4.2. The index of its reply in `turns`; null if it made none, as for a compaction."""


class RequestAudit(Record, kw_only=True, gc=False):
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


class DiscoveredSkill(Record, kw_only=True, gc=False):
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
    body_shown: Added[bool] = ABSENT
    """4.2. Whether a tool's output, a subagent's too, held a part of its body, as after `cat` or
    `grep`. An invocation does not count. Null if its file could not be read."""


class SkillDiscovery(Record, kw_only=True):
    """The skills that the session had."""

    skills: list[DiscoveredSkill]
    """Each one, built-in ones included."""
    warnings: list[str]
    """What the runtime warned of while it loaded them."""
    errors: list[str]
    """What it could not load."""
    complete: bool
    """Whether the list is known to be whole."""


class SkillInvocation(Record, kw_only=True, gc=False):
    """One use of a skill."""

    name: str
    """The skill's name."""
    path: str | None
    """Its `SKILL.md`."""
    turn: int
    """How many turns came before it."""


class ToolInfo(Record, kw_only=True, gc=False):
    """One tool that the model was offered."""

    name: str
    """The name that the model calls it by."""
    description: str
    """Its description."""
    input_schema: dict[str, Any] | None
    """The JSON Schema of its arguments; null for a tool that takes free text."""
    server_name: str | None
    """Its MCP server; null for other tools."""
    deferred: Added[bool] = ABSENT
    """4.2. Whether its definition was kept from the model until a tool search found it."""


class McpServerStatus(Record, kw_only=True, gc=False):
    """One MCP server: how it stood before the prompt was sent, and what it said of itself."""

    name: str
    """Its name in the configuration."""
    status: str
    """The runtime's word, such as `connected`, `pending` or `failed`."""
    error: str | None
    """Why it failed, with its standard error; null if it did not."""
    server_info: Added[dict[str, Any]] = ABSENT
    """4.2. Its own `name`, `version` and so on; null if the runtime did not pass them on."""
    instructions: Added[str] = ABSENT
    """4.2. Its instructions for the model; null if it has none."""
    instructions_sent: Added[bool] = ABSENT
    """4.2. Whether this agent's system prompt has them; null if either is null."""
    declared_tools: Added[dict[str, dict[str, Any]]] = ABSENT
    """4.2. The `annotations` and `output_schema` of each tool that the runtime passed on."""
    stderr: Added[str] = ABSENT
    """4.2. What it wrote to standard error since the previous message; null if unknown."""
    log_messages: Added[list[dict[str, Any]]] = ABSENT
    """4.2. The `level`, `data` and any `logger` of what it logged in that time; null if unknown."""
    capture_errors: Added[list[str]] = ABSENT
    """4.2. What the runtime did not pass on of it. The model saw none of that, so it does not make
    the run's evidence incomplete."""


class ServerRequest(Record, kw_only=True, gc=False):
    """4.2. One thing that an MCP server asked of the client, and the answer."""

    kind: str
    """`sampling` (a completion), `elicitation` (a question for the user) or `roots`."""
    server: str
    """The server's name in the configuration."""
    call_id: str | None
    """The call that the server was running; null if it ran none, or it could be one of several."""
    params: dict[str, Any] | None
    """What was asked, by the names in MCP; null if it could not be captured."""
    action: str | None
    """`accept`, `decline`, `cancel`, or `error` if it was malformed; null if no answer was seen."""
    answer: Any
    """The completion's text, the form's values or the roots; null unless it was accepted."""

    @property
    def message(self) -> str:
        """An elicitation's question, or the text of a sampling request's last message."""
        match self.params:
            case {"message": str(text)}:
                return text
            case {"messages": [*_, {"content": content}]}:
                parts = content if isinstance(content, list) else [content]
                texts = (part.get("text") for part in parts if isinstance(part, dict))
                return "\n".join(text for text in texts if isinstance(text, str))
        return ""

    def _describe(self) -> str:
        asked = f"{excerpt(self.server)} {excerpt(self.kind)} {excerpt(self.message)}"
        return f"<ServerRequest {asked} {excerpt(self.action)}>"


class Permission(Record, kw_only=True, gc=False):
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


class InstructionFile(Record, kw_only=True, gc=False):
    """One instruction file that the runtime loaded."""

    path: str
    """Where it is, as the runtime names it."""
    sha256: str
    """The SHA-256 of its text."""


class ModelFailure(Record, kw_only=True, gc=False):
    """One model request that failed. The runtime retries these by itself."""

    model: str | None
    """The model that was asked."""
    status_code: int | None
    """The HTTP status; null if there was no response."""
    message: str | None
    """The provider's or the runtime's words."""


class FileChange(Record, kw_only=True, gc=False):
    """One path in the working directory that differs after the run."""

    path: str
    """Relative to the working directory, with forward slashes."""
    change: Literal["created", "changed", "deleted"]
    """What happened to it."""
    size: int | None
    """Its size in bytes; null if it was deleted."""
    sha256: str | None
    """The SHA-256 of its content, or of a link's target text; null if it was deleted."""


class Replacement(Record, kw_only=True, gc=False):
    """One value of a recording for which a replay took today's."""

    kind: str
    """`time`, `id` or `port`; or `ignored`, for a match of `replay_ignore`."""
    recorded: str
    """The value in the recording."""
    now: str
    """The value in this run."""

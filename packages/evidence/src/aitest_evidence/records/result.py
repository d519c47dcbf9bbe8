"""The result of one run. A field that names a version is null in evidence from before it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from aitest_evidence.json_values import json_equal
from aitest_evidence.records.call_order import why_not_in_order
from aitest_evidence.records.parts import (
    DiscoveredSkill,
    FileChange,
    ImageContent,
    InstructionFile,
    McpServerStatus,
    ModelFailure,
    Permission,
    Replacement,
    RequestAudit,
    ServerRequest,
    SkillDiscovery,
    SkillInvocation,
    ToolCall,
    ToolInfo,
    Turn,
    UsageInfo,
)
from aitest_evidence.records.tool_names import joined_name
from aitest_evidence.records.versions import ABSENT, Added
from aitest_evidence.records.workspace import Workspace
from aitest_evidence.redaction.routes import Record, redacted
from aitest_evidence.text import did_you_mean, excerpt, printable

StopReason = Literal[
    "completed",
    "timeout",
    "tool_budget_exceeded",
    "turn_limit_exceeded",
    "token_budget_exceeded",
    "cost_budget_exceeded",
    "reply_blocked",
    "reply_cut",
    "request_audit_error",
    "startup_error",
    "execution_error",
    "cleanup_error",
    "interrupted",
    "replay_drift",
    "stopped",
]
Source = Literal["live", "scripted", "replay"]
ComparisonRole = Literal["baseline", "treatment"]

Confinement = Literal["landlock", "sandbox", "read_only", "none"]

SKILL_TOOL = "skill"
# Which of these built-in tools a session has depends on its model and its system.
_SAME_JOB = (
    {"create", "edit", "apply_patch", "str_replace_editor"},
    {"grep", "rg"},
    {"bash", "powershell"},
)
# A command that can show only the names of files.
_LISTING = r"(ls|tree|find|dir|Get-ChildItem) (?!.*-(exec|ok))[^;&|<>`$()\n]*"
TOKEN_USAGE_KEYS = ("prompt", "completion", "total")

if TYPE_CHECKING:
    _OfferedTool = ToolInfo
else:  # A file is decoded straight into results, and the loader then replaces each key.
    _OfferedTool = ToolInfo | str


class SubagentInvocation(Record, kw_only=True):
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


class EvalResult(Record, kw_only=True, dict=True):
    """Everything that was captured for one message to an agent."""

    run_id: str | None
    """4.1. Unique to this run."""
    conversation_id: Added[str] = ABSENT
    """4.2. Shared by the messages of one session, and by their subagents."""
    started_at: Added[str] = ABSENT
    """4.2. When the run began, in ISO 8601 with an offset."""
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
    """4.1. The paths in this result at which a secret is replaced when it is saved."""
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
    reasoning_turns: Added[list[int]] = ABSENT
    """4.2. For each of `reasoning_traces`, the index of its reply in `turns`."""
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
    ai_credits: Added[float] = ABSENT
    """4.2. What hosted Copilot charged, with subagents; null if unknown, or not hosted."""
    premium_requests: float | None
    """Hosted Copilot's premium requests; null if unknown or if another provider answered."""
    model_failures: list[ModelFailure] | None
    """4.1. This agent's failed model requests."""
    request_audit: list[RequestAudit]
    """This agent's requests on the wire, if `audit_requests` was set."""
    mcp_servers: list[McpServerStatus] | None
    """4.1. The session's MCP servers; null if the run ended before they were listed."""
    server_requests: Added[list[ServerRequest]] = ABSENT
    """4.2. What MCP servers asked of the client, with the answers; subagents' calls included."""
    skill_discovery: SkillDiscovery | None
    """The session's skills; null if they were not listed."""
    instruction_files: list[InstructionFile]
    """The instruction files that the runtime loaded."""
    input_digests: dict[str, str] | None
    """4.1. The SHA-256 of each input, under a key such as `prompt` or `skill:<name>`. A
    recording has the first 16 digits.
    """
    replacements: Added[list[Replacement]] = ABSENT
    """4.2. The values that were new in a replay, subagents' included; null in any other run."""
    available_tools: list[_OfferedTool] | None
    """The tools on offer; in a file, their keys in `tool_definitions`. Null if the start failed,
    or if a subagent's requests went unseen."""
    effective_system_prompt: str | None
    """The system prompt that the model received; null if none was sent."""
    confinement: Added[Confinement] = ABSENT
    """4.2. What confined the shell; null if the run did not start. `read_only`: nothing could."""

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

    def __bool__(self) -> bool:
        """`assert result` fails for a run that did not complete, and says why.

        It raises, since with False an `if result` would silently drop such runs from a count.
        """
        __tracebackhide__ = True
        if not self.success:
            advice = "To test for a result, write `is not None`. To test how it ended, `.success`."
            raise _failure(self, f"Expected success, but {describe_ending(self)}\n{advice}")
        return True

    def _describe(self) -> str:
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
        """The text of each reply and commentary. A reply that was cut and continued is one."""
        texts: list[str] = []
        was_cut = goes_on = False
        for turn in self.turns:
            if turn.role == "assistant":
                texts += [turn.commentary] if turn.commentary else []
                texts.append(
                    (texts.pop() if goes_on and not turn.commentary else "") + turn.content
                )
                was_cut, goes_on = turn.finish_reason != "stop", False
            elif turn.kind == "continuation":
                goes_on = was_cut
        return [text for text in texts if text]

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
            return self.tool_was_called(joined_name(server, tool))
        return any((c.mcp_server, c.mcp_tool) == (server, tool) for c in self.all_tool_calls)

    def tool_call_arg(self, name: str, arg: str) -> Any:
        """An argument of the tool's first call; None if there is no such call or argument."""
        calls = self.tool_calls_for(name)
        return calls[0].arguments.get(arg) if calls else None

    def assert_tools_called_in_order(self, *names: str) -> None:
        """Fail unless the model called each tool in a later reply than the one before it.

        Other calls may come between them. The calls of one reply run at once, so have no order.
        """
        __tracebackhide__ = True
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError('Give each name as an argument: assert_tools_called_in_order("a", "b")')
        if reason := why_not_in_order(self.turns, names, _offered_tools(self)):
            ending = "" if self.success else f"\nAlso, {describe_ending(self)}"
            order = ", then ".join(map(repr, names))
            raise _failure(self, f"Expected calls of {order}, but {reason}{ending}")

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
        if reason := _why_tool_absence_is_unproven(self, name):
            raise _failure(self, f"Expected no call of the tool {name!r}, but {reason}")

    def assert_skill_not_invoked(self, name: str) -> None:
        """Fail unless a complete run was offered the skill, and no agent in it tried to use it."""
        __tracebackhide__ = True
        if reason := why_skill_absence_is_unproven(self, name):
            raise _failure(self, f"Expected no use of the skill {name!r}, but {reason}")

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


def _failure(result: EvalResult, message: str) -> AssertionError:
    return AssertionError(printable(redacted(message, like=result)))


# Why a run does not show that a tool or a skill went unused. None means that it does.


def with_same_job(tool: str) -> set[str]:
    """The tool, and those that other models or systems have in its place."""
    return next((kind for kind in _SAME_JOB if tool in kind), {tool})


def _why_tool_absence_is_unproven(result: EvalResult, name: str) -> str | None:
    offered, names = _offered_tools(result), {name}
    if name not in offered:  # This model may have another tool for the same job.
        names |= with_same_job(name) & offered
    for subagent, run in result.walk():
        if calls := [call for call in run.all_tool_calls if call.name in names]:
            what = (
                "it" if calls[0].name == name else f"this model's tool for that, {calls[0].name!r},"
            )
            return f"{_who(subagent)} called {what} {len(calls)} time(s), first as {calls[0]!r}"
    return why_incomplete(result) or _why_not_offered(
        min(names & offered, default=name), offered, "tool"
    )


def why_skill_absence_is_unproven(result: EvalResult, name: str) -> str | None:
    for subagent, run in result.walk():
        if run.skill_was_invoked(name) or run.tool_was_called_with(SKILL_TOOL, skill=name):
            return f"{_who(subagent)} invoked it"
    found = result.skill_discovery.skills if result.skill_discovery else []
    skills = {skill.name: skill for skill in found if skill.enabled}
    return (
        why_incomplete(result)
        or _why_not_offered(name, skills, "skill")
        or _why_not_the_models_choice(result, skills[name])
    )


def _who(subagent: str | None) -> str:
    return "the agent" if subagent is None else f"the subagent {subagent!r}"


def _offered_tools(result: EvalResult) -> set[str]:
    offered: set[str] = set()
    for _, run in result.walk():
        offered.update(tool.name for tool in run.available_tools or ())
        offered.update(name for audit in run.request_audit for name in audit.tool_names)
    return offered


def describe_ending(result: EvalResult) -> str:
    return f"the run did not complete ({result.stop_reason}): {excerpt(result.error, 500)}"


def why_incomplete(result: EvalResult) -> str | None:
    """Why the run, or a subagent's, may not show all that its agent would have done."""
    if not result.success:
        return describe_ending(result)
    for subagent, run in result.walk():
        if not run.evidence_complete or run.capture_errors:
            return f"the evidence of {_who(subagent)} is incomplete: {run.capture_errors}"
        for child in run.subagent_invocations:
            if child.result is None or child.status == "started":
                return f"the evidence of {_who(child.name)} is incomplete: its end was not captured"
            # A planned stop is the whole run's, and has been judged above.
            if not child.result.success and child.result.stop_reason != "stopped":
                return f"for {_who(child.name)}, {describe_ending(child.result)}"
    return None


def _why_not_offered(name: str, offered: Collection[str], kind: str) -> str | None:
    if name in offered:
        return None
    if not offered:
        return f"the model was never offered it, as far as the evidence shows: it lists no {kind}"
    return f"the model was never offered a {kind} of that name.{did_you_mean(name, offered)}"


def _why_not_the_models_choice(result: EvalResult, skill: DiscoveredSkill) -> str | None:
    if skill.description_sent is False:
        return "the model was never offered its description, so it could not choose the skill"
    tools = _offered_tools(result)
    if tools and SKILL_TOOL not in tools:
        return f"the model was never offered the {SKILL_TOOL!r} tool"
    if skill.path is None:
        return None
    # The runtime reports no invocation when the model simply reads the skill's file.
    file = PurePosixPath(skill.path.replace("\\", "/"))
    own = file.parent if file.name == "SKILL.md" else file  # A plugin's command is a lone file.
    whole, end = re.escape(str(own)), re.escape(f"{file.parent.name}/{file.name}")
    named = re.compile(rf"{whole}(?![\w.-])|(?<![\w.-]){end}")
    for subagent, run in result.walk():
        for call in run.all_tool_calls:
            if skill.body_shown is False and _only_lists(call, own):
                continue
            targets = (str(call.arguments.get(key)) for key in ("path", "paths", "command"))
            if any(named.search(target.replace("\\", "/")) for target in targets):
                return f"{_who(subagent)} opened its file directly, in {call!r}"
    return "a tool's output showed the model its body" if skill.body_shown else None


def _only_lists(call: ToolCall, folder: PurePosixPath) -> bool:
    if call.name == "view":
        return PurePosixPath(str(call.arguments.get("path")).replace("\\", "/")) == folder
    return call.name == "glob" or bool(re.fullmatch(_LISTING, str(call.arguments.get("command"))))

"""The fields of `CopilotEval`: the agent under test, its tools and its limits."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from aitest_engine.config.checks import check_keywords, checked_fields
from aitest_engine.config.interventions import Fault
from aitest_engine.config.permission_request import PermissionRequest
from aitest_engine.folders import StrPath
from aitest_engine.wire.script import ScriptedModel
from aitest_evidence import ServerRequest, ToolCall

_Form = Mapping[str, Any] | None


@dataclass(frozen=True, kw_only=True, repr=False)
class AgentConfig:
    """A `CopilotEval` without the constructors that read files. The engine needs no more."""

    name: str = "copilot"
    """Names the agent in the evidence."""
    model: str | None = None
    """The model to ask for. By default hosted Copilot chooses."""
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = (
        None
    )
    """For a model that has such a setting."""
    instructions: str | None = None
    """Text for the system prompt, sent once and unaltered."""
    system_message_mode: Literal["append", "replace"] = "append"
    """Whether `instructions` follow Copilot's own system prompt or replace it."""
    share_prompt_cache: bool = False
    """Send the run's own folders after the system prompt, so that runs share its cache."""
    provider: Mapping[str, Any] | ScriptedModel | None = None
    """None for hosted Copilot, the SDK's provider settings, or a `ScriptedModel`."""

    working_directory: StrPath | None = None
    """Where the agent works. By default each run gets a fresh directory."""
    workspace_template: StrPath | None = None
    """A folder whose contents are copied into the working directory."""

    mcp_servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each server's settings by name: `command`, `args` and `env`, or `url` and `headers`."""
    tools: Sequence[Any] = ()
    """Typed functions, `CLITool`s and SDK tools."""
    skill_directories: Sequence[StrPath] = ()
    """Skills' own folders, or folders of skills."""
    disabled_skills: Sequence[str] = ()
    """The names of skills to hide from the model."""
    custom_agents: Sequence[Mapping[str, Any]] = ()
    """Agents, each with `name`, `description` and `prompt`."""
    active_agent: str | None = None
    """The custom agent that takes the prompt, in place of Copilot's default one."""
    plugin_directories: Sequence[StrPath] = ()
    """Plugins' folders."""
    instruction_directories: Sequence[StrPath] = ()
    """Further folders in which the runtime looks for instruction files."""

    allowed_tools: Sequence[str] | None = None
    """The only tools that exist, for subagents too. None allows all."""
    excluded_tools: Sequence[str] | None = None
    """Tools that do not exist, for subagents too."""
    github_tools: bool = False
    """Give a hosted run GitHub's own MCP tools, which act under the login."""
    client_mode: Literal["copilot-cli", "empty"] = "copilot-cli"
    """`empty` leaves out Copilot's built-in tools unless `allowed_tools` names them."""

    timeout_s: float = 300.0
    """The time that one message may take."""
    max_turns: int | None = 25
    """The model replies that one message may take, with those of its subagents."""
    max_tool_calls: int | None = None
    """The tool calls that may run for one message."""
    max_tokens: int | None = None
    """The input and output tokens after which no further request is made."""
    max_cost_usd: float | None = None
    """The cost after which no further request is made. Only hosted Copilot needs no price."""
    stop_when: Callable[[ToolCall], bool | Awaitable[bool]] | None = None
    """Ends the run, as `stopped`, once a finished call satisfies it."""
    faults: Sequence[Fault] = ()
    """Calls that are to fail without running."""

    auto_confirm: bool = True
    """Approve what the guards allow. If false, and without `on_permission`, deny it."""
    on_permission: Callable[[PermissionRequest], bool | Awaitable[bool]] | None = None
    """Decides the requests that the guards have not denied."""
    writable_paths: Sequence[StrPath] = ()
    """Where the agent may write, besides its working directory. `/` lifts all confinement."""
    sandbox: bool = False
    """Also keep the agent from your other files, your processes and this machine's servers."""

    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for the agent's shell and CLI tools."""
    secrets: Sequence[str] = ()
    """Further values to redact."""
    ask_user: Callable[[str, list[str]], str | Awaitable[str]] | None = None
    """Answers the agent's questions, given each with its choices."""
    on_sampling: Callable[[ServerRequest], str | Awaitable[str]] | None = None
    """Answers an MCP server's request for a completion. Without it, each is cancelled."""
    on_elicitation: Callable[[ServerRequest], _Form | Awaitable[_Form]] | None = None
    """Answers an MCP server's question with the form's values, or declines it with None."""

    audit_requests: bool = False
    """Record a `RequestAudit` for each model request."""
    image_detail: Literal["auto", "low", "high"] | None = None
    """The detail to set on each image that is sent to the model."""
    hooks: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """The SDK's session hooks. The guards run after them."""
    extra_config: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for the SDK's `create_session`."""
    replay_ignore: Sequence[str] = ()
    """Regular expressions for the parts of tool output that differ on every run."""

    def __new__(cls, *_args: Any, **keywords: Any) -> Self:
        check_keywords(keywords, cls.__dataclass_fields__)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        vars(self).update(checked_fields(vars(self), AgentConfig))

    def __repr__(self) -> str:
        # pytest prints this in tracebacks, and most other fields can hold a credential.
        return f"CopilotEval(name={self.name!r}, model={self.model!r}, ...)"

    @property
    def is_audited(self) -> bool:
        """Whether each model request is read, to describe it or to set its images' detail."""
        return self.audit_requests or self.image_detail is not None

    @property
    def changes_requests(self) -> bool:
        """Whether each model request must pass through this process."""
        return self.is_audited or bool(self.faults) or self.share_prompt_cache

"""Checks and normalises the fields of `CopilotEval`, so that a mistake costs no run."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta

from aitest_engine.config.custom_agents import session_agent
from aitest_engine.config.interventions import Fault
from aitest_engine.config.permission_request import SdkPermissionHandler
from aitest_engine.config.server_settings import check_server
from aitest_engine.tools import adapt_tools
from aitest_engine.wire.script import ScriptedModel
from aitest_evidence.mapping import Place, map_leaves
from aitest_evidence.text import did_you_mean

HookName = Literal[
    "on_pre_tool_use",
    "on_pre_mcp_tool_call",
    "on_post_tool_use",
    "on_post_tool_use_failure",
    "on_user_prompt_submitted",
    "on_user_prompt_transformed",
    "on_session_start",
    "on_session_end",
    "on_error_occurred",
    "on_agent_stop",
    "on_subagent_start",
    "on_subagent_stop",
]

_Name = Annotated[str, Meta(min_length=1)]
_Count = Annotated[int, Meta(ge=1)]
_Amount = Annotated[float, Meta(gt=0, le=1e9)]

# Where a field's annotation does not say all that must hold of it.
_STRICTER: dict[str, Any] = {
    "name": _Name,
    "model": _Name | None,
    "timeout_s": _Amount,
    "max_turns": _Count | None,
    "max_tool_calls": Annotated[int, Meta(ge=0)] | None,
    "max_tokens": _Count | None,
    "max_cost_usd": _Amount | None,
    "secrets": list[_Name],
    "env": dict[Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")], str],
    "tools": list[Any],
    "faults": list[Any],
    "hooks": dict[str, Any],
}
_FOLDERS = ("working_directory", "workspace_template")
_FOLDER_LISTS = (
    "skill_directories",
    "plugin_directories",
    "instruction_directories",
    "writable_paths",
)
_CALLBACKS = ("stop_when", "on_permission", "ask_user", "on_sampling", "on_elicitation")
_UNCONVERTED = (*_FOLDERS, *_CALLBACKS, "provider")
_SDK_NAMES = {
    "available_tools": "allowed_tools",
    "agent": "active_agent",
    "on_permission_request": "on_permission",
}
# Of each pair, only one could take effect.
_OVERRULED_FIELDS = {
    "system_message": "instructions",
    "on_user_input_request": "ask_user",
    "on_elicitation_request": "on_elicitation",
}
_OURS_ALONE = {
    "session_id": "each run has its own session",
    "sandbox_config": "use sandbox=True",
    "config_directory": "each run has its own, so that no personal settings enter it",
}


def check_keywords(keywords: Collection[str], known: Collection[str]) -> None:
    """Refuse an unknown keyword, with what to do instead."""
    for keyword in keywords:
        if keyword in ("max_retries", "retry_delay_s"):
            raise TypeError(
                f"CopilotEval has no {keyword}: a run is one attempt, and is never retried."
                " Read the failure, then rerun it with pytest --lf."
            )
        if keyword == "persona":
            raise TypeError("CopilotEval has no persona: Copilot's own prompt is tested. Drop it.")
        if keyword not in known:
            raise TypeError(f"CopilotEval has no field {keyword!r}.{did_you_mean(keyword, known)}")


def checked_fields(given: Mapping[str, Any], declared_by: type) -> dict[str, Any]:
    """The fields as the engine uses them. Raises ValueError or TypeError for a bad one."""
    fields: dict[str, Any] = map_leaves(_with_extras_moved(given, declared_by), _plain)
    for name, expected in _field_types(declared_by).items():
        try:
            fields[name] = msgspec.convert(fields[name], expected)
        except msgspec.ValidationError as error:
            raise ValueError(
                f"CopilotEval's {name} is not valid: {error}{_choices(expected)}."
            ) from None
    for name in _FOLDERS:
        fields[name] = None if fields[name] is None else _absolute(name, fields[name])
    for name in _FOLDER_LISTS:
        fields[name] = list(dict.fromkeys(_absolute(name, path) for path in fields[name]))
    for check in _CHECKS:
        check(fields)
    return fields


@cache
def _field_types(declared_by: type) -> dict[str, Any]:
    hints = get_type_hints(declared_by) | _STRICTER | dict.fromkeys(_FOLDER_LISTS, list[str])
    return {name: hint for name, hint in hints.items() if name not in _UNCONVERTED}


def _choices(expected: Any) -> str:
    values = [value for part in get_args(expected) for value in get_args(part) or [part]]
    words = [repr(value) for value in values if isinstance(value, str)]
    return f". It can be {', '.join(words)}" if words else ""


def _plain(value: Any, _: Place) -> Any:
    """A path as text, and a set as a list."""
    if isinstance(value, set | frozenset):
        return map_leaves(list(value), _plain)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _absolute(name: str, path: object) -> str:
    if not isinstance(path, str) or not path:
        raise ValueError(f"CopilotEval's {name} needs a path, not {path!r}.")
    return str(Path(path).expanduser().absolute())


def _with_extras_moved(given: Mapping[str, Any], declared_by: type) -> dict[str, Any]:
    """What `extra_config` has under a field's name goes to that field, and through its guards."""
    fields = dict(given)
    if not isinstance(given["extra_config"], Mapping):
        return fields
    fields["extra_config"] = {}
    for key, value in given["extra_config"].items():
        name = _SDK_NAMES.get(key, key)
        if key in _OURS_ALONE:
            raise ValueError(f"extra_config cannot set {key}: {_OURS_ALONE[key]}.")
        if key == "on_permission_request":
            value = SdkPermissionHandler(value)
        if name not in fields:
            fields["extra_config"][key] = value
        elif name == "tools":
            fields[name] = [*fields[name], *value]
        elif _is_set(name, fields[name], declared_by):
            raise ValueError(f"{name} is set both as a field and in extra_config. Keep one.")
        else:
            fields[name] = value
    for key, name in _OVERRULED_FIELDS.items():
        if key in fields["extra_config"] and _is_set(name, fields[name], declared_by):
            raise ValueError(f"{name} and extra_config's {key} are both set. Keep one.")
    return fields


def _is_set(name: str, value: object, declared_by: type) -> bool:
    """Whether it is not the default. `[]`, `False` and `0` are settings where that is not them."""
    default = next(each.default for each in dataclasses.fields(declared_by) if each.name == name)
    return bool(value) if default in ((), dataclasses.MISSING) else value != default


def _check_callbacks(fields: Mapping[str, Any]) -> None:
    for hook in fields["hooks"]:
        if hook not in get_args(HookName):
            raise ValueError(f"There is no hook {hook!r}.{did_you_mean(hook, get_args(HookName))}")
    for name, value in ({name: fields[name] for name in _CALLBACKS} | fields["hooks"]).items():
        if not (callable(value) or isinstance(value, SdkPermissionHandler | None)):
            raise TypeError(f"CopilotEval's {name} must be a function, not {type(value).__name__}.")


def _check_faults(fields: Mapping[str, Any]) -> None:
    for fault in fields["faults"]:
        if not isinstance(fault, Fault):
            raise TypeError(f"faults takes a list of Fault(tool, error=...), not {fault!r}.")


def _check_model(fields: Mapping[str, Any]) -> None:
    provider = fields["provider"]
    if isinstance(provider, dict):
        if not provider.get("base_url"):
            raise ValueError("provider needs a base_url, such as 'http://localhost:11434/v1'.")
    elif provider is not None and not isinstance(provider, ScriptedModel):
        raise TypeError(
            f"provider must be None, a dict or a ScriptedModel, not {type(provider).__name__}."
        )
    if fields["github_tools"] and isinstance(provider, dict):
        raise ValueError("github_tools needs hosted Copilot. Leave out provider, or github_tools.")
    if "github_mcp_tool_config" in fields["extra_config"] and not fields["github_tools"]:
        raise ValueError("extra_config's github_mcp_tool_config needs github_tools=True.")
    if fields["system_message_mode"] == "replace" and fields["instructions"] is None:
        raise ValueError("system_message_mode='replace' needs instructions to replace it with.")


def _check_servers_and_agents(fields: Mapping[str, Any]) -> None:
    for name, server in fields["mcp_servers"].items():
        check_server(name, server)
        if not server.get("command") and not server.get("url"):
            raise ValueError(f"The MCP server {name!r} needs a command or a url.")
    if fields["plugin_directories"] and fields["client_mode"] == "empty":
        raise ValueError(
            "client_mode='empty' unloads plugins. Use allowed_tools to limit the tools."
        )
    seen = set()
    for agent in fields["custom_agents"]:
        name = session_agent(agent)["name"]
        if name in seen:
            raise ValueError(f"Two custom agents are named {name!r}. Rename one.")
        seen.add(name)


def _check_text(fields: Mapping[str, Any]) -> None:
    """What the runtime cannot read would leave it silent until the time limit."""
    for name in ("name", "model", "instructions", "custom_agents", "mcp_servers", "env"):
        try:
            msgspec.json.encode(fields[name], enc_hook=str)
        except UnicodeEncodeError:
            raise ValueError(f"CopilotEval's {name} has a lone surrogate. Remove it.") from None
        if name == "env" and any("\0" in value for value in fields[name].values()):
            raise ValueError("CopilotEval's env has a NUL, which no variable can hold. Remove it.")


def _check_patterns(fields: Mapping[str, Any]) -> None:
    for pattern in fields["replay_ignore"]:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(
                f"replay_ignore's {pattern!r} is no regular expression: {error}."
            ) from None


_CHECKS: tuple[Callable[[Mapping[str, Any]], object], ...] = (
    _check_callbacks,
    _check_faults,
    _check_model,
    _check_servers_and_agents,
    _check_text,
    _check_patterns,
    lambda fields: adapt_tools(fields["tools"]),
)

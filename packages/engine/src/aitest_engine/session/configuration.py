"""The settings that are saved with a run. Only listed keys are, so nothing leaks by default."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aitest_engine.config.fields import AgentConfig
from aitest_engine.tools.base import LocalTool

_SAVED_AS_GIVEN = (
    "name",
    "model",
    "instructions",
    "system_message_mode",
    "share_prompt_cache",
    "reasoning_effort",
    "client_mode",
    "image_detail",
    "audit_requests",
    "timeout_s",
    "max_turns",
    "max_tool_calls",
    "max_tokens",
    "max_cost_usd",
    "auto_confirm",
    "sandbox",
    "writable_paths",
    "allowed_tools",
    "excluded_tools",
    "github_tools",
    "skill_directories",
    "disabled_skills",
    "plugin_directories",
    "instruction_directories",
    "active_agent",
    "workspace_template",
)
_AGENT_KEYS = ("name", "description", "prompt", "tools", "model", "skills")


def saved_configuration(
    agent: AgentConfig, tools: list[LocalTool], workspace: Path | None, folders: Mapping[str, str]
) -> dict[str, Any]:
    return {
        **{name: copy.copy(getattr(agent, name)) for name in _SAVED_AS_GIVEN},
        "working_directory": str(workspace) if workspace else agent.working_directory,
        **({"faults": list(map(asdict, agent.faults))} if agent.faults else {}),
        "folders": dict(folders),
        "utc_offset_s": time.localtime().tm_gmtoff,
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in tools
        ],
        "mcp_servers": {name: _server(server) for name, server in agent.mcp_servers.items()},
        "custom_agents": [
            {key: copy.copy(custom[key]) for key in _AGENT_KEYS if key in custom}
            for custom in agent.custom_agents
        ],
        # Keys of schema 4.0 that have no meaning here.
        "persona": None,
        "enable_config_discovery": None,
    }


def _server(server: Mapping[str, Any]) -> dict[str, Any]:
    kind = server.get("type") or ("http" if "url" in server else "local")
    return {"type": kind, "tools": copy.copy(server.get("tools", ["*"]))}

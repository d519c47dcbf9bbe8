"""GitHub's own MCP server, which the runtime connects under the user's token unless told not to."""

from __future__ import annotations

from collections.abc import Collection

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped

GITHUB_SERVER = "github-mcp-server"

_PREFIX = f"{GITHUB_SERVER}-"
_WITHOUT_PREFIX = ("web_search",)


def is_github_tool(name: str) -> bool:
    return name.startswith(_PREFIX) or name in _WITHOUT_PREFIX


def disabled_servers(agent: AgentConfig, servers: Collection[str]) -> list[str] | None:
    """The runtime's `disabled_mcp_servers`. A server of that name replaces GitHub's anyway."""
    given = list(agent.extra_config.get("disabled_mcp_servers") or ())
    if agent.github_tools or GITHUB_SERVER in servers:
        return given or None
    for custom in agent.custom_agents:
        if GITHUB_SERVER in (custom.get("mcp_servers") or ()):
            raise RunStopped(
                "startup_error",
                f"The agent {custom['name']!r} has a server named {GITHUB_SERVER!r}, which would be"
                " left out with GitHub's own. Rename it, or set github_tools=True.",
            )
    return [*given, GITHUB_SERVER]

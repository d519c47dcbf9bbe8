"""Finds tools that would get one name. The runtime keeps one of them, and says nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from aitest_evidence.records.tool_names import joined_name

_LONGEST_NAME = 64


def name_clash(
    tools_by_server: Mapping[str, Iterable[str]],
    own_tools: Iterable[str],
    offered: Collection[str],
) -> str | None:
    """What to tell the user of the first clash over a name that is `offered`."""
    owners = defaultdict(list, {name: [f"your own tool {name!r}"] for name in own_tools})
    for server, tools in tools_by_server.items():
        for tool in tools:
            owners[joined_name(server, tool)].append(f"{tool!r} of the MCP server {server!r}")
    for name, sharing in owners.items():
        if len(sharing) > 1 and (name in offered or name[:_LONGEST_NAME] in offered):
            return (
                f"Copilot would give the name {name!r} to {' and to '.join(sharing)}, and offer"
                " only one. Rename a server or a tool, or leave one out of its server's `tools`."
            )
    return None

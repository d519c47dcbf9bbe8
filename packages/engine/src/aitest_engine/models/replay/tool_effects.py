"""Compares what MCP tools declare that they do. The model never sees that, so no digest has it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from aitest_evidence import EvalResult, McpServerStatus

_DECIDING_HINT = {"read-only": {"readOnlyHint": True}, "additive": {"destructiveHint": False}}


def changed_effects(recorded: EvalResult, servers: Iterable[McpServerStatus]) -> Iterator[str]:
    """The runtime tells of no declarations if a server's list of tools is long."""
    then = {server.name: server.declared_tools or {} for server in recorded.mcp_servers or ()}
    for server in servers:
        for name, declared in (server.declared_tools or {}).items():
            before = then.get(server.name, {}).get(name)
            if before is not None and (old := _effect(before)) != (new := _effect(declared)):
                yield f"the tool {name!r} of the server {server.name!r} was {old}, and is now {new}"


def effect_alone(declared: Mapping[str, Any]) -> dict[str, Any]:
    """The part of one of a server's `declared_tools` that is compared."""
    hint = _DECIDING_HINT.get(_effect(declared))
    return {"annotations": dict(hint)} if hint else {}


def _effect(declared: Mapping[str, Any]) -> str:
    """A tool that gives no hint is destructive, by the protocol."""
    hints = given if isinstance(given := declared.get("annotations"), dict) else {}
    if hints.get("readOnlyHint"):
        return "read-only"
    return "additive" if hints.get("destructiveHint") is False else "destructive"


def read_only_tools(recorded: EvalResult) -> dict[str, bool]:
    """For each MCP tool that was called, whether its request for permission said read-only."""
    requests = (each.request for each in recorded.permissions or () if each.kind == "mcp")
    return {str(r.get("toolName")): bool(r["readOnly"]) for r in requests if "readOnly" in r}


def changed_effect(then: Mapping[str, bool], request: Mapping[str, Any]) -> str | None:
    """How the tool that this request is for has changed."""
    name, is_read_only = str(request.get("toolName")), request.get("readOnly")
    if is_read_only is None or then.get(name, is_read_only) == is_read_only:
        return None
    return f"The tool {name!r} is {'now' if is_read_only else 'no longer'} read-only."

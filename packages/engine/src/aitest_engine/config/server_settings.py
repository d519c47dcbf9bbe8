"""An MCP server's settings: their keys, their time limit and the tools that they choose."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

_USUAL_KEYS = (
    *("command", "args", "env", "envFile", "cwd", "working_directory"),
    *("url", "headers", "type", "tools", "excludeTools", "timeout"),
)
# Keys that are right, although they look like one of those or speak of tools.
_LOOKALIKES = {
    *("deferTools", "disableToolCache"),  # Copilot's
    *("includeTools", "disabledTools", "enabledTools", "enabled_tools", "disabled_tools"),
    *("tool_timeout_sec", "default_tools_approval_mode", "toolTitles", "directTools"),
    *("env_vars", "http_headers", "headersHelper", "initTimeout", "timeoutMs", "comment"),
    *("comments", "tags", "note", "notes"),
}
_LISTS = ("args", "tools", "excludeTools")
_RUNTIMES_TIMEOUT_MS = 180_000
_LONGEST_TIMEOUT_MS = 2**31 - 1


def check_server(name: str, server: Mapping[str, Any]) -> None:
    """Refuse a misspelt key, which the runtime would pass over, and text in place of a list.

    A key that is like none of ours is accepted, since every client adds keys of its own.
    """
    for key in map(str, server):
        if key in _USUAL_KEYS or key in _LOOKALIKES or key.startswith(("$", "_", "//", "x-")):
            continue
        if meant := _meant_by(key):
            raise ValueError(
                f"The MCP server {name!r} has the key {key!r}, which Copilot would ignore."
                f" Did you mean {meant!r}?"
            )
    for key in _LISTS:
        if isinstance(server.get(key), str):  # It would be taken letter by letter.
            raise ValueError(
                f"The MCP server {name!r} has text as its {key!r}. Give a list of texts."
            )


def _meant_by(key: str) -> str | None:
    usual = {_letters(each): each for each in _USUAL_KEYS}
    written = _letters(key)
    if "tool" in written:
        return "excludeTools" if re.search("exclu|disab|den[yi]|block", written) else "tools"
    nearest = get_close_matches(written, usual, n=1, cutoff=0.75)
    swapped = [each for each in usual if sorted(each) == sorted(written)]
    spelt_out = {"arguments": "args", "environment": "env", "cmd": "command"}.get(written)
    return next((usual[each] for each in (*swapped, *nearest)), spelt_out)


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def call_timeout_ms(timeout_s: float) -> int:
    """A limit on each call that does not pass before the run's own."""
    return min(max(math.ceil(1000 * timeout_s), _RUNTIMES_TIMEOUT_MS), _LONGEST_TIMEOUT_MS)


def chosen_tools(server: Mapping[str, Any], listed: Collection[str]) -> list[str]:
    """Those of the server's tools that its settings let through."""
    chosen, excluded = server.get("tools", ["*"]), server.get("excludeTools") or ()
    chosen = ["*"] if chosen is None else chosen
    return sorted(t for t in listed if ("*" in chosen or t in chosen) and t not in excluded)

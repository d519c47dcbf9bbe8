"""Decides each request for permission: first our guards, then the user's handler."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aitest_engine.callbacks import CallbackError
from aitest_engine.config.permission_request import PermissionRequest
from aitest_engine.guards.paths import Boundary, written_paths
from aitest_evidence import Permission

Ask = Callable[[PermissionRequest], Awaitable[object]]
"""Calls the user's handler. It may raise `CallbackError`."""

SHELL_TOOLS = ("bash", "powershell")
EDITING_TOOLS = ("create", "edit", "apply_patch", "str_replace_editor")

# These repeat the record's own fields, or the call's arguments.
_NOT_SAVED = (
    "kind",
    "toolCallId",
    "diff",
    "newFileContents",
    "fileEdits",
    "canOfferSessionApproval",
    "commandSegments",
)


async def decide(
    details: Mapping[str, Any], boundary: Boundary, ask: Ask | None, *, auto_confirm: bool
) -> Permission:
    request = PermissionRequest(
        kind=str(details.get("kind")), call_id=details.get("toolCallId"), details=details
    )
    approved, reason = await _verdict(request, boundary, ask, auto_confirm)
    return Permission(
        kind=request.kind,
        request={key: value for key, value in details.items() if key not in _NOT_SAVED},
        call_id=request.call_id,
        decision="approved" if approved else "denied",
        reason=reason,
    )


async def _verdict(
    request: PermissionRequest, boundary: Boundary, ask: Ask | None, auto_confirm: bool
) -> tuple[bool, str]:
    if objection := _objection(request, boundary):
        return False, objection
    if ask is None:
        if auto_confirm:
            return True, "Approved by auto_confirm."
        return False, "Denied: auto_confirm is off, and there is no on_permission handler."
    try:
        answer = await ask(request)
    except CallbackError as error:
        return False, f"Denied: on_permission raised {error}"
    if answer is True:
        return True, "Approved by on_permission."
    if answer is False:
        return False, "Denied by on_permission."
    return False, f"Denied: on_permission returned {type(answer).__name__}, and not True or False."


def _objection(request: PermissionRequest, boundary: Boundary) -> str | None:
    details = request.details
    if details.get("requestSandboxBypass") or details.get("requestSandboxPermissive"):
        return "Denied: nothing may run outside the sandbox."
    if request.kind == "memory":
        return "Denied: nothing may be remembered beyond this session."
    if path := _path_outside(request, boundary):
        return (
            f"Denied: {path} is outside the working directory, {boundary.workspace}."
            " Write only there or in $TMPDIR. Read other paths with a separate, read-only command."
        )
    return None


def _path_outside(request: PermissionRequest, boundary: Boundary) -> str | None:
    match request.kind, request.details:
        case "write", details:
            sides = (side for edit in details.get("fileEdits") or () for side in edit.values())
            moved = [side["path"] for side in sides if isinstance(side, dict) and "path" in side]
            return boundary.outside_write([details["fileName"], *moved])
        case "shell", details:
            commands = details["commands"]
            read_only = commands and all(command["readOnly"] for command in commands)
            if read_only and not (
                details["hasWriteFileRedirection"] or details.get("hasParseErrors")
            ):
                return None
            if details.get("shellType", "bash") != "bash":
                return boundary.outside_words(details["possiblePaths"])
            return boundary.outside_bash(details["fullCommandText"], details["possiblePaths"])
        # When a hook asks, this request replaces the runtime's own, and comes without its analysis.
        case "hook", {"toolName": "bash", "toolArgs": {"command": str(text)}}:
            return boundary.outside_bash(text, re.findall(r"(?<!\S)/\w\S*", text))
        case "hook", {"toolName": "powershell", "toolArgs": {"command": str(text)}}:
            return boundary.outside_words(text.split())
        case "hook", {"toolName": tool, "toolArgs": arguments} if tool in EDITING_TOOLS:
            return boundary.outside_write(written_paths(arguments))
    return None

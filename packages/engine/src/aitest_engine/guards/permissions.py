"""Decides each request for permission: first our guards, then the user's handler."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from aitest_engine.callbacks import CallbackError
from aitest_engine.config.permission_request import PermissionRequest
from aitest_engine.folders import real
from aitest_engine.guards.paths import Boundary
from aitest_engine.guards.shell_requests import ShellRequest, command_only_reads
from aitest_evidence import Confinement, Permission

Ask = Callable[[PermissionRequest], Awaitable[object]]
"""Calls the user's handler. It may raise `CallbackError`."""

SHELL_TOOLS = ("bash", "powershell")
_TO_CONFINE = (
    "Use Linux with Landlock, or install what `pytest-skill-engineering doctor` names for the"
    ' sandbox. On a machine that you can afford to lose, set writable_paths=["/"].'
)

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
_VARIABLES_OF_A_PROCESS = re.compile(r"/proc/.*/environ")


class Guard(Protocol):
    def objection(self, request: Mapping[str, Any]) -> str | None:
        """Why a request is denied, whatever the user's handler would say. It changes nothing."""

    def confine_next_command(self) -> None:
        """Put in place what holds the shell to its boundary. It may raise `OSError`."""


async def decide(
    details: Mapping[str, Any], guard: Guard, ask: Ask | None, *, auto_confirm: bool
) -> Permission:
    """Each approval is made here, so no command is approved without being confined."""
    request = PermissionRequest(
        kind=str(details.get("kind")), call_id=details.get("toolCallId"), details=details
    )
    objection = guard.objection(details)
    approved, reason = (
        (False, f"Denied: {objection}") if objection else await _verdict(request, ask, auto_confirm)
    )
    if approved and request.kind == "shell":
        try:
            guard.confine_next_command()
        except OSError as error:
            approved, reason = False, f"Denied: the shell could not be set up: {error}"
    return Permission(
        kind=request.kind,
        request={key: value for key, value in details.items() if key not in _NOT_SAVED},
        call_id=request.call_id,
        decision="approved" if approved else "denied",
        reason=reason,
    )


async def _verdict(
    request: PermissionRequest, ask: Ask | None, auto_confirm: bool
) -> tuple[bool, str]:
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


def only_reads(kind: str, details: Mapping[str, Any]) -> bool:
    """Whether a request says that its call changes nothing."""
    if kind == "shell":
        return command_only_reads(details)
    return kind == "read" or (kind == "mcp" and details.get("readOnly") is True)


def objection_to_reading(path: str, boundary: Boundary) -> str | None:
    holds_secrets = _VARIABLES_OF_A_PROCESS.fullmatch(str(real(boundary.workspace / path)))
    return _is_hidden(path) if holds_secrets or boundary.hides(path) else None


def objection_to_writing(details: Mapping[str, Any], boundary: Boundary) -> str | None:
    sides = (side for edit in details.get("fileEdits") or () for side in edit.values())
    moved = [side["path"] for side in sides if isinstance(side, dict) and "path" in side]
    paths = (path for path in (details["fileName"], *moved) if not boundary.may_write(path))
    return next((_is_read_only(path, boundary) for path in paths), None)


def objection_to_command(
    request: ShellRequest, boundary: Boundary, confinement: Confinement
) -> str | None:
    """Each kind of confinement leaves something to this check. The sandbox leaves nothing."""
    if confinement == "sandbox":
        return None
    if confinement == "read_only" and not request.is_read_only:
        return f"the shell cannot be confined here, so only read-only commands run. {_TO_CONFINE}"
    unshielded = boundary.exposed if confinement == "landlock" else boundary.hidden
    if word := unshielded and request.word_within(unshielded):
        return _is_hidden(word)
    if confinement == "read_only":
        word = request.folder_searched_around(set(boundary.hidden) - boundary.exposed)
        return word and f"{word} holds files that may not be read. Search a folder inside it."
    if confinement == "landlock" and (word := request.attributes_changed_outside()):
        return _is_read_only(word, boundary)
    return None


def _is_hidden(path: str) -> str:
    return f"{path} may not be read in this session. Go on without it."


def _is_read_only(path: str, boundary: Boundary) -> str:
    if real(boundary.workspace / path).is_relative_to(boundary.workspace) and path[:1] not in "~$":
        return f"{path} is read-only in this session."
    return (
        f"{path} is outside the working directory, {boundary.workspace}."
        " Write only there or in $TMPDIR."
    )

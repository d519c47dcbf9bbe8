"""Has the runtime ask us about every call, and lets an SDK handler serve as `on_permission`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from aitest_engine.callbacks import awaited
from aitest_engine.config.permission_request import PermissionRequest

# It asks about reads and writes anyway. A rule for either would make it deny, without asking, a
# command in a folder that is not there yet, such as `mkdir new && cd new && make`.
_EVERY_KIND = ["Shell", "Domain(*)", "Mcp(*)", "CustomTool(*)"]
ASKED_BY_RULE = "managedApprovalRequired"
"""The field that our rules add to each request. The SDK's `approve_all` would abstain for it."""


def asking_about_every_call(given: Any) -> Any:
    """The user's `managed_settings`, if any, with rules that make the runtime ask.

    It would otherwise run whatever calls itself read-only, or has a plugin's hook's approval.
    """
    from copilot.client import ManagedSettings, ManagedSettingsPermissions

    rules = (given and given.permissions) or ManagedSettingsPermissions()
    return ManagedSettings(dataclasses.replace(rules, ask=[*(rules.ask or ()), *_EVERY_KIND]))


async def ask_sdk_handler(handler: Callable[..., Any], request: PermissionRequest) -> bool:
    from copilot.session_events import PermissionRequestedData

    typed = PermissionRequestedData.from_dict(
        {"requestId": "", "permissionRequest": request.details}
    )
    answer = await awaited(handler(typed.permission_request, {"session_id": ""}))
    return str(getattr(answer, "result", answer).kind).startswith("approve")

"""Lets a permission handler that was written for the SDK serve as `on_permission`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from aitest_engine.config.permission_request import PermissionRequest


async def ask_sdk_handler(handler: Callable[..., Any], request: PermissionRequest) -> bool:
    from copilot.session_events import PermissionRequestedData

    typed = PermissionRequestedData.from_dict(
        {"requestId": "", "permissionRequest": request.details}
    )
    answer = handler(typed.permission_request, {"session_id": ""})
    answer = await answer if inspect.isawaitable(answer) else answer
    return str(getattr(answer, "result", answer).kind).startswith("approve")

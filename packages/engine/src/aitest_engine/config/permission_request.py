"""What an `on_permission` handler is asked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class PermissionRequest:
    """What `on_permission` is asked."""

    kind: str
    """`shell`, `write`, `read`, `url`, `mcp`, `custom-tool` or `hook`."""
    call_id: str | None
    """The tool call that asks."""
    details: Mapping[str, Any]
    """The runtime's fields, such as `fullCommandText`, `fileName`, `toolName` and `args`."""


@dataclass(frozen=True)
class SdkPermissionHandler:
    """Marks a handler that takes and returns the SDK's types, which the session converts."""

    function: Callable[..., Any]

"""The one form in which the engine holds a tool that runs in the user's process."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aitest_engine.callbacks import Caller
from aitest_evidence import ImageContent


@dataclass(frozen=True, kw_only=True)
class ToolOutput:
    """All that one call gave."""

    text: str | None = None
    error: str | None = None
    images: list[ImageContent] = field(default_factory=list)
    exit_code: int | None = None
    structured: Any = None
    for_model: str | None = None
    """What the model is told, where that is not `text`."""
    gaps: list[str] = field(default_factory=list)
    """What could not be kept."""


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """What a tool may need of the run that calls it."""

    caller: Caller
    workspace: Path
    scratch: Path
    environment: Mapping[str, str]
    marking_prefix: Callable[[], list[str]]
    """The words to put before a program, so that what it leaves behind can be found."""
    report_progress: Callable[[Callable[[], str]], None]
    """Takes a way to read the output so far, for a run that ends before the call does."""
    invocation: Any
    """The SDK's `ToolInvocation`."""


@dataclass(frozen=True, kw_only=True)
class LocalTool:
    name: str
    description: str
    parameters: dict[str, Any] | None
    run: Callable[[Any, ToolContext], Awaitable[ToolOutput]]
    """Takes the model's arguments. It may raise `CallbackError`."""
    starts_processes: bool = False
    sdk_options: Mapping[str, Any] = field(default_factory=dict)


def invalid_arguments(problem: object) -> ToolOutput:
    return ToolOutput(error=f"Invalid arguments: {problem}")

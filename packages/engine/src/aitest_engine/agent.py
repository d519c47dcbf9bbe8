"""`CopilotEval`: the fields of an agent, with the ways to fill them from a project's files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from aitest_engine.config.fields import AgentConfig
from aitest_engine.folders import StrPath
from aitest_engine.loaders.projects import (
    claude_project,
    copilot_project,
    plugin_project,
)


@dataclass(frozen=True, kw_only=True, repr=False)
class CopilotEval(AgentConfig):
    """One configuration of Copilot. It holds no state, so any number of runs can share it.

    Paths are made absolute, and collections are copied, when it is constructed.
    """

    @classmethod
    def from_copilot_config(cls, path: StrPath = ".", **overrides: Any) -> Self:
        """The instructions, skills, agents and servers that a project gives Copilot's users."""
        return cls(**copilot_project(path, overrides))

    @classmethod
    def from_claude_config(cls, path: StrPath = ".", **overrides: Any) -> Self:
        """What a project that is set up for Claude Code gives its users."""
        return cls(**claude_project(path, overrides))

    @classmethod
    def from_plugin(cls, path: StrPath, **overrides: Any) -> Self:
        """An agent that has this plugin installed."""
        return cls(**{**plugin_project(path), **overrides})


def checked_agent(agent: object) -> CopilotEval:
    if not isinstance(agent, CopilotEval):
        raise TypeError(f"The agent must be a CopilotEval, not a {type(agent).__name__}.")
    return agent

"""What a test may do to a run while it goes: fail a tool, or end the run."""

from __future__ import annotations

from dataclasses import dataclass

from aitest_evidence import ToolCall
from aitest_evidence.records.result import SKILL_TOOL


@dataclass(frozen=True)
class Fault:
    """The first `times` calls of `tool` in a session fail with `error`, and do not run."""

    tool: str
    error: str = "The tool failed."
    times: int | None = 1
    """None fails every call."""

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) and text.strip() for text in (self.tool, self.error)):
            raise ValueError("A Fault needs the name of a tool, and an error, each as text.")
        if self.times is not None and (type(self.times) is not int or self.times < 1):
            raise ValueError(f"A Fault's times must be 1 or more, or None, not {self.times!r}.")


@dataclass(frozen=True)
class SkillDecision:
    """A `stop_when` that a skill's invocation meets, and that also limits the replies."""

    skill: str
    within_turns: int

    def __call__(self, call: ToolCall) -> bool:
        return call.name == SKILL_TOOL and call.arguments.get("skill") == self.skill

"""The types of the fixtures, for tests that are type-checked."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from aitest_engine import Attachment, CopilotEval
from aitest_evidence import EvalResult

__all__ = ["AbRun", "EvalRunner", "RecordedChat", "SessionOpener", "SkillTrigger"]

Attachments = Sequence[Attachment]


class EvalRunner(Protocol):
    """The `copilot_eval` fixture."""

    async def __call__(
        self, agent: CopilotEval, prompt: str, *, attachments: Attachments | None = None
    ) -> EvalResult: ...


class RecordedChat(Protocol):
    """A conversation in which each message is one entry of the evidence."""

    async def send(self, prompt: str, *, attachments: Attachments | None = None) -> EvalResult: ...


class SessionOpener(Protocol):
    """The `copilot_session` fixture."""

    def __call__(self, agent: CopilotEval) -> AbstractAsyncContextManager[RecordedChat]: ...


class AbRun(Protocol):
    """The `ab_run` fixture."""

    async def __call__(
        self,
        baseline: CopilotEval,
        treatment: CopilotEval,
        prompt: str,
        *,
        attachments: Attachments | None = None,
    ) -> tuple[EvalResult, EvalResult]: ...


class SkillTrigger(Protocol):
    """The `skill_trigger` fixture."""

    async def __call__(
        self, agent: CopilotEval, skill: str, prompt: str, *, expected: bool, within_turns: int = 2
    ) -> EvalResult: ...

"""`SkillEvalCase`: one case of an eval file, which equips an agent and verifies its run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import aitest_host
from aitest_engine.config.fields import AgentConfig
from aitest_engine.loaders.eval_files.layout import EVAL_FOLDERS
from aitest_engine.loaders.files import name_set
from aitest_engine.loaders.load_errors import SkillError
from aitest_evidence import EvalResult
from aitest_evidence.text import excerpt, printable

if TYPE_CHECKING:
    from aitest_engine.loaders.eval_files.case_plan import CasePlan

UNCHECKED_PROPERTY = "aitest.unchecked"

_Agent = TypeVar("_Agent", bound=AgentConfig)


@dataclass(frozen=True, kw_only=True)
class SkillEvalCase:
    id: int | str
    """As written. Without one, the case's position, counted from 1."""
    name: str | None
    prompt: str
    follow_ups: tuple[str, ...] = ()
    """The further prompts of a conversation."""
    expected_output: str | None
    expectations: tuple[str, ...]
    """What to check, in words: the expectations, or the rubric."""
    files: tuple[str, ...]
    """The input files, as written."""
    should_trigger: bool | None = None
    """Whether the prompt should make the agent invoke the skill; None if the file does not say."""
    skill: str | None = None
    """The name of the skill under test; None if neither the file nor its place tells."""
    extra: dict[str, Any]
    """Every other key of the case, and the original of any that says more than its field holds."""
    shared: dict[str, Any]
    """The file's keys outside its cases, such as `skill_name`."""
    _plan: CasePlan = field(repr=False, compare=False)

    def __str__(self) -> str:
        """An id for its test, which is the same in every checkout."""
        folder = self.path.parent.name
        is_plain = folder in EVAL_FOLDERS and self.skill
        return f"{self.skill if is_plain else folder}/{self.path.stem}/{self.name or self.id}"

    @property
    def path(self) -> Path:
        """Its file."""
        return self._plan.layout.file

    @property
    def prompts(self) -> tuple[str, ...]:
        return self.prompt, *self.follow_ups

    @property
    def checks(self) -> tuple[str, ...]:
        """What `verify` asserts."""
        return tuple(text for text, _ in self._plan.checks)

    @property
    def unchecked(self) -> tuple[str, ...]:
        """What it cannot: rubrics, prompts for a judge, commands, and kinds that we do not know."""
        return tuple(self._plan.unchecked)

    def apply(self, agent: _Agent, *, handled: Collection[str] = ()) -> _Agent:
        """A copy of `agent` with the case's files, skills and limits.

        Raises `SkillError` for what it cannot honour, unless that key of the file is in `handled`.
        """
        from aitest_engine.loaders.eval_files.equipping import Equipment

        __tracebackhide__ = True
        if not isinstance(agent, AgentConfig):
            raise TypeError(f"The agent must be a CopilotEval, not a {type(agent).__name__}.")
        equipment = Equipment(self._plan, agent, name_set(handled))
        if problems := equipment.problems:
            listed = _listed(f"apply cannot honour all of {self._title}", problems)
            raise SkillError(self.path, listed)
        return replace(agent, **equipment.fields)

    def verify(self, *results: EvalResult) -> None:
        """Fail unless the runs, one for each of `prompts`, completed and meet every exact check."""
        from aitest_engine.loaders.eval_files.findings import findings_of

        __tracebackhide__ = True
        if not all(isinstance(result, EvalResult) for result in results):
            raise TypeError("verify takes results. For a list of them, write verify(*results).")
        if len(results) != len(self.prompts):
            raise AssertionError(
                f"{self._title} has {len(self.prompts)} prompt(s), but verify got {len(results)}"
                " result(s). Send each of case.prompts in one copilot_session, and pass them all."
            )
        findings = findings_of(self._plan, results)
        _record_unchecked(findings.unchecked)
        if faults := findings.faults:
            reply = f"\nThe reply: {excerpt(results[-1].final_response, 1000)}"
            raise AssertionError(_listed(f"{self._title} of {self.path} failed", faults) + reply)

    @property
    def _title(self) -> str:
        return f"case {self.name or self.id!r}"


def _record_unchecked(items: list[str]) -> None:
    """Save them with the test, whose outcome would otherwise claim more than was checked."""
    suites = aitest_host.supervisors() if items else []
    if suites and (execution := suites[0].current_execution()):
        execution.record_property(UNCHECKED_PROPERTY, items)


def _listed(heading: str, items: list[str]) -> str:
    return printable("\n- ".join([f"{heading}:", *items]))

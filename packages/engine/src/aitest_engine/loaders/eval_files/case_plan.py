"""What a case asks for, in the same terms for every format. A format's reader fills it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from aitest_engine.loaders.eval_files import exact_checks
from aitest_engine.loaders.eval_files.exact_checks import Check
from aitest_engine.loaders.eval_files.layout import Layout
from aitest_engine.loaders.eval_files.patterns import Dialect, Pattern
from aitest_engine.loaders.eval_files.section import Section, as_text


@dataclass(frozen=True)
class InputFile:
    target: str
    """Its path in the working directory."""
    sources: tuple[Path, ...] = ()
    """The places where the file or folder may be. The first that exists counts."""
    content: str | None = None
    left_out: tuple[str, ...] = ()
    """The entries at the top of a folder that the agent must not get."""


@dataclass
class CasePlan:
    layout: Layout
    checks: list[tuple[str, Check]] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)

    inputs: list[InputFile] = field(default_factory=list)
    inputs_are_a_project: bool = False
    """Whether the skills and agents among the input files are loaded too."""
    skills: dict[str, tuple[Path | None, ...]] = field(default_factory=dict)
    """The places where each may be, by the name or path that the file has for it."""
    has_own_skill: bool = True
    agents: list[str] = field(default_factory=list)
    starts_own_agent: bool = True
    servers: list[str] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)
    model_settings: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    obstacles: list[tuple[str, str]] = field(default_factory=list)
    """What `apply` cannot honour: the file's key, and what the file asks under it."""

    def pattern(self, source: str, dialect: Dialect) -> Pattern:
        self.patterns.append(Pattern(source, dialect))
        return self.patterns[-1]

    def cannot_honour(self, asked: Mapping[str, Any]) -> None:
        self.obstacles += [(k, as_text(v)) for k, v in asked.items() if v not in ([], {}, None)]

    def cannot_check(self, asked: Mapping[str, Any]) -> None:
        self.unchecked += [f"{key}: {as_text(value)}" for key, value in asked.items()]

    def expect_trigger(self, key: str, wanted: bool | None, skill: str | None = None) -> None:
        if wanted is None:
            return
        if self.layout.agent:
            self.starts_own_agent = wanted
            self.cannot_check({} if wanted else {key: wanted})
            return
        under_test = self.layout.skill or skill, self.layout.file.parent.name
        fault = partial(exact_checks.triggered, *under_test, wanted)
        self.checks.append((f"{key}: {as_text(wanted)}", fault))

    def read_constraints(self, section: Section) -> None:
        """The keys on tools and limits, which skill-validator and Vally share."""
        for key, wanted in (("expect_tools", True), ("reject_tools", False)):
            for name in section.texts(key):
                self.checks.append(
                    (f"{key}: {name}", partial(exact_checks.tool_used, name, wanted))
                )
        for key, measure in (
            ("max_turns", exact_checks.replies),
            ("max_tokens", exact_checks.tokens),
        ):
            if (most := section.count(key, least=1)) is not None:
                self.limits[key] = most
                self.checks.append((f"{key}: {most}", partial(exact_checks.at_most, measure, most)))

"""`ab_run`: one prompt for two agents, each in its own copy of its files."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import count
from pathlib import Path

from aitest_engine import CopilotEval
from aitest_engine.workspace import copy_tree
from aitest_evidence import EvalResult
from pytest_skill_engineering.fixture_types import Attachments
from pytest_skill_engineering.runner import Runner


class Comparisons:
    """The comparisons of one test."""

    def __init__(self, runner: Runner, tmp_path: Path) -> None:
        self._runner = runner
        self._tmp_path = tmp_path
        self._folders: list[Path] = []

    async def run(
        self,
        baseline: CopilotEval,
        treatment: CopilotEval,
        prompt: str,
        *,
        attachments: Attachments | None = None,
    ) -> tuple[EvalResult, EvalResult]:
        __tracebackhide__ = True
        self._runner.learn_secrets(baseline)
        self._runner.learn_secrets(treatment)
        left, right = self._free_folders()
        self._folders += [left, right]
        baseline, treatment = self._in_copy(baseline, left), self._in_copy(treatment, right)
        return (
            await self._runner.run_as("baseline", baseline, prompt, attachments),
            await self._runner.run_as("treatment", treatment, prompt, attachments),
        )

    def _free_folders(self) -> tuple[Path, Path]:
        """The first pair of names that neither an earlier call nor the test itself has used."""
        suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
        pairs = (
            (self._tmp_path / f"baseline{suffix}", self._tmp_path / f"treatment{suffix}")
            for suffix in suffixes
        )
        return next(pair for pair in pairs if not any(map(os.path.lexists, pair)))

    def _in_copy(self, agent: CopilotEval, folder: Path) -> CopilotEval:
        folder.mkdir()
        source = agent.working_directory or agent.workspace_template
        if source and not Path(source).is_dir():
            return agent  # Its run will fail at the start and say why, as it would on its own.
        if source:
            copy_tree(Path(source), folder, skip=self._folders)
        # On top of a working directory, the engine lays a template as for any run.
        template = agent.workspace_template if agent.working_directory else None
        return replace(agent, working_directory=str(folder), workspace_template=template)

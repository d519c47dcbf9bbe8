"""Gives each side of a comparison its own copy of its files."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import count
from pathlib import Path

from aitest_engine.agent import CopilotEval
from aitest_engine.copying import copy_tree
from aitest_engine.loaders.answer_files import evals_of


class SideFolders:
    """The folders of one test's comparisons."""

    def __init__(self) -> None:
        self._made: list[Path] = []

    def in_copies(
        self, baseline: CopilotEval, treatment: CopilotEval, parent: Path
    ) -> tuple[CopilotEval, CopilotEval]:
        """Both copies are made before either side runs, so that both start from the same files."""
        left, right = _free_folders(parent)
        self._made += [left, right]
        return self._in_copy(baseline, left), self._in_copy(treatment, right)

    def _in_copy(self, agent: CopilotEval, folder: Path) -> CopilotEval:
        folder.mkdir()
        source = agent.working_directory or agent.workspace_template
        if source and not Path(source).is_dir():
            return agent  # Its run will fail at the start and say why, as it would on its own.
        if source:
            copy_tree(Path(source), folder, skip=[*self._made, *evals_of(agent)])
        # On top of a working directory, the engine lays a template as for any run.
        template = agent.workspace_template if agent.working_directory else None
        return replace(agent, working_directory=str(folder), workspace_template=template)


def _free_folders(parent: Path) -> tuple[Path, Path]:
    """The first pair of names that neither an earlier call nor the test itself has used."""
    suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
    pairs = ((parent / f"baseline{suffix}", parent / f"treatment{suffix}") for suffix in suffixes)
    return next(pair for pair in pairs if not any(map(os.path.lexists, pair)))

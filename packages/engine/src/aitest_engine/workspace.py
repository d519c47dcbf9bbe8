"""Working directories: a fresh one or the user's, with the template's files in it."""

from __future__ import annotations

import os
from pathlib import Path

from aitest_engine.callbacks import in_thread
from aitest_engine.config.fields import AgentConfig
from aitest_engine.copying import copy_tree
from aitest_engine.errors import RunStopped
from aitest_engine.folders import new_folder
from aitest_engine.loaders.answer_files import evals_of


async def prepare_workspace(agent: AgentConfig, root: Path | None) -> Path:
    """The directory in which a session works, with the template's files in it."""
    configured, template = agent.working_directory, agent.workspace_template
    for field, folder in (("working_directory", configured), ("workspace_template", template)):
        if folder and not Path(folder).is_dir():
            raise RunStopped("startup_error", f"{field} {folder} is not a folder. Create it first.")
    workspace = Path(configured).resolve() if configured else new_folder("workspace-", root)
    if template:
        if configured:
            _refuse_overwriting(Path(template), workspace)
        await in_thread(lambda: copy_tree(Path(template), workspace, skip=evals_of(agent)))
    return workspace


def _refuse_overwriting(template: Path, workspace: Path) -> None:
    for source in template.rglob("*"):
        target = workspace / source.relative_to(template)
        merges = all(path.is_dir() and not path.is_symlink() for path in (source, target))
        if os.path.lexists(target) and not merges:
            raise RunStopped(
                "startup_error",
                f"workspace_template would overwrite {target}."
                " Leave out working_directory to get a fresh copy, or name an empty folder.",
            )

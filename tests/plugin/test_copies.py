"""The copies that `ab_run` and `workspace_template` make never lead back to the user's files."""

import os
import socket

import pytest

from aitest_engine import CopilotEval
from aitest_engine.copying import copy_tree
from aitest_engine.errors import RunStopped
from aitest_engine.workspace import prepare_workspace
from support.pytest_project import git


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    root = tmp_path_factory.mktemp("repositories")
    for name in ("library", "main"):
        git(root, "init", name)
        (root / name / "a.txt").write_text(name, encoding="utf-8")
        git(root / name, "add", ".")
        git(root / name, "commit", "-m", name)
    git(root / "main", "-c", "protocol.file.allow=always", "submodule", "add", "../library")
    git(root / "main", "commit", "-m", "Add the library")
    git(root / "main", "worktree", "add", "../worktree")
    git(root / "main", "worktree", "add", "nested")
    git(root, "clone", "--bare", "library", "bare")
    git(root / "bare", "worktree", "add", "../of-bare")
    git(root, "clone", "library", "linked")
    (root / "linked/.git").rename(root / "elsewhere")
    (root / "linked/.git").symlink_to(root / "elsewhere")
    (root / "worktree/a.txt").write_text("staged", encoding="utf-8")
    git(root / "worktree", "add", ".")
    return root


@pytest.mark.parametrize(
    ("source", "inner"),
    [
        *((name, "") for name in ("worktree", "main", "main/library", "of-bare", "linked")),
        ("main", "library"),
        ("main", "nested"),
    ],
)
def test_a_copied_repository_is_alike_and_on_its_own(repositories, tmp_path, source, inner):
    def state(folder):
        return git(folder, "--no-optional-locks", "status", "-sb"), git(folder, "log")

    before, copy = contents(repositories), tmp_path / inner
    copy_tree(repositories / source, tmp_path)
    assert state(copy) == state(repositories / source / inner)
    assert str(repositories) not in git(copy, "worktree", "list")
    assert git(copy, "rev-parse", "--show-toplevel") == str(copy)
    git(copy, "commit", "--allow-empty", "-m", "By the agent")
    assert contents(repositories) == before


def test_links_into_the_source_lead_into_the_copy(tmp_path, monkeypatch):
    source, copy = tmp_path / "source", tmp_path / "copy"
    (source / "sub").mkdir(parents=True)
    (source / "a.txt").touch()
    links = {
        "absolute": (source / "a.txt", copy / "a.txt"),
        "dangling": (source / "new.txt", copy / "new.txt"),
        "root": (source, copy),
        "relative": ("../a.txt", copy / "a.txt"),
        "roundabout": ("../../source/a.txt", copy / "a.txt"),
        "outside": (tmp_path / "other", tmp_path / "other"),
    }
    for name, (text, _) in links.items():
        (source / "sub" / name).symlink_to(text)
    os.mkfifo(source / "pipe")
    monkeypatch.chdir(source)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    copy_tree(source, copy)
    assert sorted(path.name for path in copy.iterdir()) == ["a.txt", "sub"]
    for name, (_, end) in links.items():
        assert (copy / "sub" / name).resolve() == end


async def test_a_templates_repository_is_not_laid_over_the_users(repositories, tmp_path):
    git(tmp_path, "init")
    agent = CopilotEval(workspace_template=repositories / "worktree", working_directory=tmp_path)
    with pytest.raises(RunStopped, match=r"would overwrite .*\.git"):
        await prepare_workspace(agent, None)

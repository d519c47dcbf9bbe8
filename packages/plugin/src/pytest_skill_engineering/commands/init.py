"""`init`: a first eval, pytest's configuration, and a line for .gitignore."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import glob
from importlib.resources import files
from pathlib import Path

from aitest_engine.suite.destination import DEFAULT_FOLDER
from aitest_evidence import printable
from pytest_skill_engineering.commands.pytest_config import LOOP_SCOPE, PytestConfig, find_config
from pytest_skill_engineering.commands.text_files import TextFile

_TEST_FOLDERS = ("tests", "test")
_IGNORED = re.compile(rf"^(/|\*\*/)?{DEFAULT_FOLDER}(/\*{{0,2}})? *$", re.MULTILINE)


@dataclass(frozen=True)
class _Step:
    path: Path
    note: str
    new: TextFile | None = None


def init(here: Path) -> None:
    """Every step is worked out before any is taken, so a bad file means that none changes."""
    config = find_config(here)
    repository = next((f for f in (here, *here.parents) if (f / ".git").exists()), config.root)
    ours = config.root.is_relative_to(repository)
    project = config.root if ours else repository
    test = _first_test(here, project, config)
    outside = _Step(config.file.path, "it is outside this repository")
    steps = [test, _configure(config, test, here) if ours else outside, _ignore_evidence(project)]
    for step in steps:
        if step.new:
            step.new.check_writable()
    for step in steps:
        verb = "kept" if step.new is None else "updated" if step.path.exists() else "created"
        if step.new:
            step.new.save()
        print(printable(f"{verb:8} {os.path.relpath(step.path, here)}: {step.note}"))
    print(printable(f"\nNext: pytest {os.path.relpath(test.path, here)}"))
    print("To make it live, delete its provider= line.")
    print("`pytest-skill-engineering doctor` checks the login that a live model needs.")


def _first_test(here: Path, project: Path, config: PytestConfig) -> _Step:
    name = _collected("first_copilot_eval", _file_patterns(config)) + ".py"
    # Anywhere, since pytest refuses two modules of one name.
    if existing := _find([name], project):
        return _Step(existing, "it is already there")
    path = _test_folder(here, config) / name
    if os.path.lexists(path):
        return _Step(path, "it is already there")
    prefixes = config.words("python_functions") or ["test"]
    function = _collected("saves_the_note", [p if "*" in p else f"{p}*" for p in prefixes])
    source = files(__package__).joinpath("first_eval.py.txt").read_text(encoding="utf-8")
    source = source.replace("test_saves_the_note", function)
    return _Step(path, "a first eval, on a scripted model", TextFile(path, source))


def _collected(stem: str, patterns: list[str]) -> str:
    """A name with `stem` that one of pytest's patterns matches: the usual one, if that does."""
    usual = f"test_{stem}"
    patterns = [pattern.rpartition("/")[2].removesuffix(".py") for pattern in patterns]
    names = [usual, *(pattern.replace("*", stem, 1).replace("*", "") for pattern in patterns)]
    fitting = (n for n in names if stem in n and any(fnmatchcase(n, p) for p in patterns))
    return next(fitting, usual)


def _find(patterns: list[str], root: Path) -> Path | None:
    """The first of the project's own files whose name matches."""
    for parent, folders, names in os.walk(root):
        if "pyvenv.cfg" in names:
            folders.clear()
        for name in (n for n in names if any(fnmatchcase(n, p) for p in patterns)):
            return Path(parent, name)
        folders[:] = [f for f in folders if not f.startswith(".") and f != "node_modules"]
    return None


def _test_folder(here: Path, config: PytestConfig) -> Path:
    """A folder that a plain `pytest`, run in `here`, looks in."""
    if any(part in _TEST_FOLDERS for part in here.relative_to(config.root).parts):
        return here
    testpaths, listed = _testpaths(here, config)
    if folders := list(filter(Path.is_dir, listed)):
        return next((path for path in folders if path.name in _TEST_FOLDERS), folders[0])
    if testpaths and not listed:
        # pytest looks everywhere until one of these exists, so making one would hide other tests.
        makeable = "*" not in testpaths[0] and not _find(_file_patterns(config), here)
        return here / testpaths[0] if makeable else here
    return next(filter(Path.is_dir, (here / name for name in _TEST_FOLDERS)), here / "tests")


def _testpaths(here: Path, config: PytestConfig) -> tuple[list[str], list[Path]]:
    """The patterns that a plain `pytest` in `here` goes by, and what they match."""
    patterns = config.words("testpaths") if here == config.root else []
    matches = (sorted(glob(pattern, root_dir=here, recursive=True)) for pattern in patterns)
    return patterns, [here / match for group in matches for match in group]


def _file_patterns(config: PytestConfig) -> list[str]:
    return config.words("python_files") or ["test_*.py", "*_test.py"]


def _configure(config: PytestConfig, test: _Step, here: Path) -> _Step:
    name, value = LOOP_SCOPE
    changes = []
    patterns, listed = _testpaths(here, config)
    only_files = listed and not any(map(Path.is_dir, listed))
    if test.new and only_files and not any(test.path.match(f"{here.name}/{p}") for p in patterns):
        relative = test.path.relative_to(here).as_posix()
        config = config.with_word("testpaths", relative)
        changes.append(f"{relative} added to testpaths")
    if config.has(name):
        file = config.file if changes else None
    else:
        file = config.with_setting(name, value)
        changes.append(f"{name} = {value}")
    return _Step(config.file.path, "; ".join(changes) or f"it already sets {name}", file)


def _ignore_evidence(root: Path) -> _Step:
    file = TextFile.read(root / ".gitignore")
    if _IGNORED.search(file.text):
        return _Step(file.path, f"it already has {DEFAULT_FOLDER}/")
    return _Step(file.path, f"{DEFAULT_FOLDER}/", file.edited(f"{file.text}{DEFAULT_FOLDER}/\n"))

"""The cases in a skill's eval files."""

from pathlib import Path

from aitest_engine.folders import StrPath
from aitest_engine.loaders.eval_files.eval_case import SkillEvalCase
from aitest_engine.loaders.files import absolute
from aitest_engine.loaders.load_errors import SkillError
from aitest_engine.loaders.skills import SKILL_FILE, skill_errors


def load_eval_cases(path: StrPath) -> list[SkillEvalCase]:
    """The cases of one file: `evals.json`, a list of queries, or skill-validator's or Vally's."""
    if not (cases := load_skill_evals(path)):
        # pytest skips a test that has no parameters, and the suite would pass.
        raise SkillError(_evals_file(path), "the list of cases is empty. Add a case.")
    return cases


def has_skill_evals(skill_path: StrPath) -> bool:
    return _evals_file(skill_path).is_file()


def load_skill_evals(skill_path: StrPath) -> list[SkillEvalCase]:
    """The cases in `evals/evals.json` of the skill in this folder. A file's path will do too."""
    from aitest_engine.loaders.eval_files.formats import read_cases  # Most runs need none of it.

    with skill_errors():
        return read_cases(_evals_file(skill_path))


def _evals_file(skill_path: StrPath) -> Path:
    path = absolute(skill_path)
    if path.name == SKILL_FILE:
        path = path.parent
    is_a_file = path.is_file() or path.suffix.lower() in (".json", ".yaml", ".yml")
    return path if is_a_file and not path.is_dir() else path / "evals" / "evals.json"

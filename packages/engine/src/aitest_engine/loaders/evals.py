"""A skill's `evals/evals.json`: prompts, and descriptions of what to check."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aitest_engine.folders import StrPath
from aitest_engine.loaders.files import absolute, read_json
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.skills import SKILL_FILE, skill_errors

_CASE_KEYS = ("evals", "cases", "test_cases", "testCases", "tests", "evaluations", "scenarios")
_PROMPT_KEYS = ("prompt", "task", "query", "input", "user_prompt", "question")
_CHECK_KEYS = ("expectations", "assertions")
_TEXT_KEYS = ("text", "description", "assertion", "check", "criterion")


@dataclass(frozen=True, kw_only=True)
class SkillEvalCase:
    id: int | str
    """As written. Without one, the case's position, counted from 1."""
    name: str | None
    prompt: str
    expected_output: str | None
    expectations: tuple[str, ...]
    """What to check, in words. The test supplies the checks."""
    files: tuple[str, ...]
    """The input files, as written: by convention, relative to the skill's folder."""
    extra: dict[str, Any]
    """Every other key of the case, and the original of any that says more than its field holds."""
    shared: dict[str, Any]
    """The file's keys outside its cases, such as `skill_name`."""


def has_skill_evals(skill_path: StrPath) -> bool:
    return _evals_file(skill_path).is_file()


def load_skill_evals(skill_path: StrPath) -> list[SkillEvalCase]:
    """The cases of the skill in this folder. The path of the JSON file will do as well."""
    file = _evals_file(skill_path)
    with skill_errors():
        entries, shared = _split(read_json(file), file)
        return [_case(entry, position, shared, file) for position, entry in enumerate(entries, 1)]


def _evals_file(skill_path: StrPath) -> Path:
    path = absolute(skill_path)
    if path.name == SKILL_FILE:
        path = path.parent
    return path if path.is_file() else path / "evals" / "evals.json"


def _split(document: Any, file: Path) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(document, list):
        return document, {}
    if isinstance(document, dict):
        for key in _CASE_KEYS:
            if isinstance(document.get(key), list):
                return document.pop(key), document
        if any(key in document for key in _PROMPT_KEYS):
            return [document], {}
    raise LoadError(file, 'there is no list of cases. Write {"evals": [{"prompt": "..."}]}.', 1)


def _case(entry: Any, position: int, shared: dict[str, Any], file: Path) -> SkillEvalCase:
    extra = dict(entry) if isinstance(entry, dict) else {"prompt": entry}
    prompt_key = next((key for key in _PROMPT_KEYS if isinstance(extra.get(key), str)), None)
    if prompt_key is None:
        raise LoadError(file, f'case {position} has no prompt. Add "prompt": "..." to it.')
    return SkillEvalCase(
        id=_case_id(extra.pop("id", None), position),
        name=_take_text(extra, "name"),
        prompt=extra.pop(prompt_key),
        expected_output=_take_text(extra, "expected_output"),
        expectations=tuple(
            text for key in _CHECK_KEYS for text in _take_list(extra, key, _TEXT_KEYS)
        ),
        files=_take_list(extra, "files", ("path", "name")),
        extra=extra,
        shared=shared,
    )


def _case_id(written: Any, position: int) -> int | str:
    if isinstance(written, int | float) and written % 1 == 0:
        return int(written)
    return position if written is None else str(written)


def _take_text(extra: dict[str, Any], key: str) -> str | None:
    value = extra.get(key)
    if value is None or isinstance(value, str):
        extra.pop(key, None)
        return value
    return _describe(value, ())


def _take_list(extra: dict[str, Any], key: str, text_keys: tuple[str, ...]) -> tuple[str, ...]:
    value = extra.get(key) or []
    if isinstance(value, dict) and not any(name in value for name in text_keys):
        items = list(value) if key == "files" else [{name: item} for name, item in value.items()]
        return tuple(_describe(item, ()) for item in items)
    items = value if isinstance(value, list) else [value]
    texts = tuple(_describe(item, text_keys) for item in items)
    if all(item in (text, {text_keys[0]: text}) for item, text in zip(items, texts, strict=True)):
        extra.pop(key, None)
    return texts


def _describe(item: Any, text_keys: tuple[str, ...]) -> str:
    if isinstance(item, dict):
        item = next((item[key] for key in text_keys if isinstance(item.get(key), str)), item)
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)

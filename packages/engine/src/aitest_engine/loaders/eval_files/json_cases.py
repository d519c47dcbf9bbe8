"""`evals.json` in its many forms, and skill-creator's lists of queries. Both are mostly prose."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path, PurePosixPath
from typing import Any

from aitest_engine.loaders.eval_files.case_plan import CasePlan, InputFile
from aitest_engine.loaders.eval_files.eval_case import SkillEvalCase
from aitest_engine.loaders.eval_files.layout import Layout
from aitest_engine.loaders.eval_files.section import as_flag, as_text
from aitest_engine.loaders.files import absolute
from aitest_engine.loaders.load_errors import LoadError

_CASE_KEYS = (
    *("evals", "cases", "test_cases", "testCases", "tests", "evaluations", "scenarios"),
    "queries",
)
_GROUPS = {"should_trigger": True, "should_not_trigger": False}
_PROMPT_KEYS = ("prompt", "task", "query", "input", "user_prompt", "question")
_CHECK_KEYS = ("expectations", "assertions")
_OTHER_CHECK_KEYS = ("expected_behavior", "rubric", "checks", "graders")
_TEXT_KEYS = ("text", "description", "assertion", "check", "criterion")
# No tool defines these for this format, so what they ask for can only be guessed.
_SETUP_KEYS = ("setup", "setup_commands", "commands", "environment", "env", "fixtures", "turns")
_LIMIT_KEYS = ("timeout", "max_turns", "max_tokens")


def json_cases(document: Any, layout: Layout) -> list[SkillEvalCase]:
    entries, shared = _split(document, layout.file)
    return [_case(entry, position, shared, layout) for position, entry in enumerate(entries, 1)]


def _split(document: Any, file: Path) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(document, list):
        return document, {}
    if isinstance(document, dict):
        for key in _CASE_KEYS:
            if isinstance(document.get(key), list):
                return document.pop(key), document
        if any(key in document for key in _PROMPT_KEYS):
            return [document], {}
        if groups := [key for key in _GROUPS if isinstance(document.get(key), list)]:
            grouped = ((_GROUPS[key], entry) for key in groups for entry in document.pop(key))
            return [{"should_trigger": flag, **_fields(e)} for flag, e in grouped], document
    problem = "there is no list of cases. Put them under `evals`, `scenarios` or `stimuli`."
    raise LoadError(file, problem, 1)


def _fields(entry: Any) -> dict[str, Any]:
    return dict(entry) if isinstance(entry, dict) else {"prompt": entry}


def _case(entry: Any, position: int, shared: dict[str, Any], layout: Layout) -> SkillEvalCase:
    extra, plan = _fields(entry), CasePlan(layout)
    prompt_key = next((key for key in _PROMPT_KEYS if isinstance(extra.get(key), str)), None)
    if prompt_key is None:
        raise LoadError(layout.file, f'case {position} has no prompt. Add "prompt": "..." to it.')
    prompt = extra.pop(prompt_key)
    expected_output = _take_text(extra, "expected_output")
    expectations = [text for key in _CHECK_KEYS for text in _take_list(extra, key, _TEXT_KEYS)]
    others = [text for key in _OTHER_CHECK_KEYS for text in _take_list({**extra}, key, _TEXT_KEYS)]
    plan.unchecked = [*expectations, *others] or list(filter(None, [expected_output]))

    contents = _inline_contents(extra.get("files"))
    files = _take_list(extra, "files", ("path", "name"))
    plan.inputs = _inputs(files, contents, prompt, layout)
    for name in _take_list({**extra}, "skills", ("name",)):
        plan.skills[name] = (layout.skill_named(name),)
    plan.cannot_honour({key: extra.get(key) for key in (*_SETUP_KEYS, *_LIMIT_KEYS)})

    named = extra.get("skill_name") or shared.get("skill_name")
    skill = layout.skill or (named if isinstance(named, str) else None)
    try:
        should_trigger = as_flag(extra.get("should_trigger"))
    except ValueError:
        should_trigger = None
        plan.cannot_honour({"should_trigger": f"{extra['should_trigger']!r}, not true or false"})
    plan.expect_trigger("should_trigger", should_trigger, skill)
    return SkillEvalCase(
        id=_case_id(extra.pop("id", None), position),
        name=_take_text(extra, "name"),
        prompt=prompt,
        expected_output=expected_output,
        expectations=tuple(expectations),
        files=files,
        should_trigger=should_trigger,
        skill=skill,
        extra=extra,
        shared=shared,
        _plan=plan,
    )


def _inline_contents(files: Any) -> dict[str, str]:
    if isinstance(files, dict) and not files.keys() & {"path", "name"}:
        return {name: as_text(content) for name, content in files.items()}
    items = (item for item in (files if isinstance(files, list) else [files]))
    return {
        _describe(item, ("path", "name")): as_text(item["content"])
        for item in items
        if isinstance(item, dict) and "content" in item
    }


def _inputs(
    files: tuple[str, ...], contents: dict[str, str], prompt: str, layout: Layout
) -> list[InputFile]:
    """The format has no targets. The files go to the top, unless the prompt names their folders."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in files if name not in contents]
    shared_depth = len(posixpath.commonprefix([path.parent.parts for path in paths]))

    def is_named(depth: int) -> bool:
        tails = ("/".join(path.parts[depth:]) for path in paths)
        return any(re.search(rf"(?<![\w-]){re.escape(tail)}", prompt) for tail in tails)

    depth = next(filter(is_named, range(shared_depth)), shared_depth)
    folder = layout.file.parent
    bases = dict.fromkeys((layout.home if layout.skill and layout.home else folder.parent, folder))
    return [
        *(
            InputFile("/".join(path.parts[depth:]), tuple(absolute(b / path) for b in bases))
            for path in paths
        ),
        *(InputFile(name, content=content) for name, content in contents.items()),
    ]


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
    return as_text(item)

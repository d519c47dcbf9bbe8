"""Tells from tools' outputs that the model has read a skill, by whatever way it came to it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from aitest_evidence import EvalResult
from aitest_evidence.records.result import SKILL_TOOL

_FRONT_MATTER = re.compile(r"\A---.*?^---", re.DOTALL | re.MULTILINE)
# Headings and code could as well come from any other file.
_CODE = re.compile(r"^\s*```.*?^\s*```", re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"(?!#)(?=.{20})(\S+\s+){3}\S")
_END = 6  # Lines are looked up by their ends, since a tool may put a path or a number before each.


def note_shown_bodies(result: EvalResult) -> None:
    """Set each skill's `body_shown`. It reads their files, unless there is no output to search."""
    if not (found := result.skill_discovery) or not found.skills:
        return
    calls = (call for _, run in result.walk() for call in run.all_tool_calls)
    outputs = [
        text
        for call in calls
        for text in (call.result, call.error, call.model_view)
        if text and call.name != SKILL_TOOL
    ]
    paths = {skill.path for skill in found.skills if skill.path}
    shown = _shown_in(outputs, _telling_lines(paths)) if outputs else dict.fromkeys(paths, False)
    skills = [replace(skill, body_shown=shown.get(skill.path or "")) for skill in found.skills]
    result.skill_discovery = replace(found, skills=skills)


def _telling_lines(paths: Iterable[str]) -> dict[str, set[str]]:
    """For each file that can be read, the lines of its body that best tell it from other texts."""
    sentences = {}
    for path in paths:
        try:
            text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            continue
        body = _FRONT_MATTER.sub("", text)
        prose = map(str.strip, _CODE.sub("", body).splitlines())
        sentences[path] = set(filter(_SENTENCE.match, prose)) or {
            max(map(str.strip, body.splitlines()), key=len, default="")
        }
    uses = Counter(line for lines in sentences.values() for line in lines)
    return {
        path: {line for line in lines if uses[line] == 1} or lines
        for path, lines in sentences.items()
    }


def _shown_in(outputs: Iterable[str], telling: Mapping[str, set[str]]) -> dict[str, bool]:
    by_end = defaultdict(list)
    for path, lines in telling.items():
        for line in (line for line in lines if len(line) >= _END):
            by_end[line[-_END:]].append((line, path))
    shown = dict.fromkeys(telling, False)
    for output in outputs:
        for seen in map(str.rstrip, output.replace("\\n", "\n").splitlines()):  # As in JSON.
            for line, path in by_end.get(seen[-_END:], ()):
                shown[path] |= seen.endswith(line)
    return shown

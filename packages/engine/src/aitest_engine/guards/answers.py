"""Keeps a skill's evals, which hold the answers, out of a model's sight."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from aitest_engine.loaders.answer_files import EVALS, entries_of

_LISTING = re.compile(
    r"(<skill-context [^\n]*>\nBase directory for this skill: ([^\n]+)\n\n)"
    r"((?:(?:Summarized directories|Additional skill files[^\n]*):\n(?:  [^\n]*\n)+)+)\n"
)
_EMPTY_HEADING = re.compile(r"^\S[^\n]*:\n(?!  )", re.MULTILINE)
_DEFINES_CASES = re.compile(r".*eval.*\.(jsonl?|ya?ml)", re.IGNORECASE)
# Only lines in the file's own syntax: a bare value could as well be the agent's right answer.
_TELLING_LINE = re.compile(
    r'"?(expect\w*|answer|should_trigger|pattern|substring)"? *: *.{4,}'
    r'|"[^"]{24,}",?'  # A sentence in a list of expectations.
    r'|[\[{]+ *".{12,}'  # A whole case, or the whole file, on one line.
)
_PLACE_OF_A_LINE = re.compile(r'([^\s"{]*[:-])?\s*(\d+[-.:\t])?')  # As grep and view give it.
_AROUND_A_LINE = "- \t"


def without_listed_evals(text: str) -> str:
    """`text`, in which the runtime may list a skill's files, as if the skill had no evals."""
    return _LISTING.sub(_shorter_listing, text)


def _shorter_listing(match: re.Match[str]) -> str:
    opening, folder, listing = match.groups()

    def is_of_evals(line: str) -> bool:
        relative = line.removeprefix("  - ").removeprefix(folder).lstrip("/\\")
        return bool(EVALS.match(relative))

    kept = "".join(line for line in listing.splitlines(keepends=True) if not is_of_evals(line))
    kept = _EMPTY_HEADING.sub("", kept)
    return f"{opening}{kept}\n" if kept else opening


class Giveaways:
    """Tells from a tool's output that the model has seen evals, by whatever way it came to them."""

    def __init__(self, evals: Collection[Path]) -> None:
        self._evals = evals

    def file_shown_in(self, output: str) -> Path | None:
        for line in output.splitlines() if self._files_by_line else ():
            for form in (line, _PLACE_OF_A_LINE.sub("", line, count=1)):
                if file := self._files_by_line.get(form.strip(_AROUND_A_LINE)):
                    return file
        return None

    @cached_property
    def _files_by_line(self) -> dict[str, Path]:
        return {line: file for file in self._files() for line in _telling_lines(file)}

    def _files(self) -> Iterator[Path]:
        for path in self._evals:
            files = (path, *entries_of(path))
            yield from (file for file in files if _DEFINES_CASES.fullmatch(file.name))


def _telling_lines(file: Path) -> Iterator[str]:
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return iter(())
    lines = (line.strip(_AROUND_A_LINE) for line in text.splitlines())
    return filter(_TELLING_LINE.fullmatch, lines)

"""Replaces whole paths and ids inside text, and inside shell commands."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import quote

# Anything shorter, such as /app, could as well be the end of another path or word.
_DISTINCTIVE = 12
_BASH_PART = re.compile(
    r"""'[^']*' | "(?:\\.|[^"\\])*" | (?<!\S)\#[^\n]*
      | <<-?\s*['"]?(?P<end>\w+).*?^\s*(?P=end)$
      | (?P<bare>(?:\\.|(?<=\S)\#|[^'"\\<\#])+)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class Swaps:
    """Of two pairs for one text, the first counts. Of two texts at one place, the longer does."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._new: dict[str, str] = {}
        for old, new in pairs:
            self._new.setdefault(old, new)

    def __call__(self, text: str) -> str:
        present = sorted((old for old in self._new if old in text), key=len, reverse=True)
        if not present:
            return text
        starts = (r"(?<![\w.])" * (len(old) < _DISTINCTIVE) + re.escape(old) for old in present)
        pattern = rf"(?:{'|'.join(starts)})(?![\w-])"
        return re.sub(pattern, lambda match: self._new[match[0]], text)


def path_pairs(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Both as they are, with forward slashes, in a string's quotes, a URL and a shell's word."""
    yield old, new
    yield old.replace("\\", "/"), new.replace("\\", "/")
    yield old.replace("\\", "\\\\"), new.replace("\\", "\\\\")
    yield quote(old, errors="replace"), quote(new, errors="replace")
    yield old.replace(" ", "\\ "), new.replace(" ", "\\ ")


def path_pairs_with_json(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Those, and each way in which programs escape a path in JSON."""
    yield from path_pairs(old, new)
    yield from zip(_in_json(old), _in_json(new), strict=True)


def _in_json(path: str) -> Iterator[str]:
    escaped = json.dumps(path)[1:-1]
    yield escaped
    yield json.dumps(path, ensure_ascii=False)[1:-1]
    yield json.dumps(escaped)[1:-1]  # JSON inside JSON.
    yield escaped.replace("/", "\\/")  # As PHP and Swift write it.
    yield re.sub(r"(?<=\\u)[0-9a-f]{4}", lambda code: code[0].upper(), escaped)  # As .NET does.


def swapped_in_bash(command: str, pairs: Collection[tuple[str, str]]) -> str:
    """Outside quotes, a path that now has a space or the like in it needs them."""
    quoted = Swaps(pairs)
    bare = Swaps((old, shlex.quote(new) if shlex.quote(old) == old else new) for old, new in pairs)
    return _BASH_PART.sub(lambda part: (bare if part["bare"] else quoted)(part[0]), command)

"""Markdown with YAML front matter."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aitest_engine.loaders.files import read_text
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.yaml_values import parse_yaml

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*(?:\n|\Z)", re.MULTILINE)
_KEY = re.compile(r"([A-Za-z][\w-]*):(?:\s|$)")


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    fields: dict[str, Any]
    body: str
    has_front_matter: bool

    def error(self, key: str, problem: str) -> LoadError:
        found = re.search(rf"^{re.escape(key)}\s*:", self.text, re.MULTILINE)
        line = self.text.count("\n", 0, found.start()) + 1 if found else None
        return LoadError(self.path, f"`{key}` {problem}", line)

    def string(self, key: str) -> str:
        """The field as text. `[like this]` is a list to YAML, but prose to whoever wrote it."""
        value = self.fields.get(key)
        if isinstance(value, dict):
            raise self.error(key, "must be text. Put the value in quotes.")
        if isinstance(value, list):
            return ", ".join(self.strings(key))
        return "" if value is None else str(value).strip()

    def strings(self, key: str) -> list[str]:
        """The field as a list, whether it was written as one or as text with commas."""
        value = self.fields.get(key)
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) for item in items):
            raise self.error(key, "must be text or a list of texts. Write it as ['a', 'b'].")
        if isinstance(value, str):
            return split_list(value)
        return [str(item) for item in items if item is not None]


def split_list(text: str, separators: str = ",") -> list[str]:
    """Splits outside brackets, so that `*.{js,ts}` and `Bash(git add:*)` stay whole."""
    items = re.findall(rf"(?:\([^()]*\)|\{{[^{{}}]*\}}|[^{separators}])+", text)
    return [item.strip() for item in items if item.strip()]


def read_document(path: Path, *, forgiving: bool = False) -> Document:
    """With `forgiving`, a value that only lacks its quotes is taken as text, as editors take it."""
    text = read_text(path)
    opening = _OPENING.match(text)
    if not opening:
        return Document(path, text, {}, text.strip(), has_front_matter=False)
    first_line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        problem = "the front matter that starts here never ends. Close it with a line of `---`."
        raise LoadError(path, problem, first_line - 1)
    header = text[opening.end() : closing.start()]
    try:
        fields = _parse(header, path, first_line)
    except LoadError:
        if not forgiving or not (repaired := _parse_unquoted(header, path)):
            raise
        fields = repaired
    return Document(path, text, fields, text[closing.end() :].strip(), has_front_matter=True)


def _parse(header: str, path: Path, first_line: int) -> dict[str, Any]:
    fields = parse_yaml(header, path, first_line=first_line, part="the front matter")
    if not isinstance(fields, dict | None):
        raise LoadError(path, "the front matter must be lines of `key: value`.", first_line)
    return fields or {}


# Prose in a description has lines like `user: ...`, so only these keys end it.
_KNOWN_KEYS = re.compile(
    r"name|description|tools|model|color|skills|hooks|applyTo|paths|agent|mode|target|infer"
    r"|handoffs|effort|memory|metadata|version|[a-z]+([-_][a-z]+|[A-Z][a-z]+)+"
)
_PROSE_KEYS = {"name", "description", "argument-hint", "applyTo", "paths", "globs"}


def _parse_unquoted(header: str, path: Path) -> dict[str, Any] | None:
    """Reads each key by itself. `None` unless all that is wrong is unquoted prose or patterns."""
    entries: list[tuple[str, list[str]]] = []
    for line in header.split("\n"):
        key = _KEY.match(line)
        in_description = bool(entries) and entries[-1][0] == "description"
        if key and (not in_description or _KNOWN_KEYS.fullmatch(key[1])):
            entries.append((key[1], [line]))
        elif entries:
            entries[-1][1].append(line)
    fields: dict[str, Any] = {}
    for name, lines in entries:
        entry = "\n".join(lines)
        if name in fields:
            return None
        try:
            fields |= _parse(entry, path, 1)
        except LoadError:
            value = entry.partition(":")[2].strip()
            is_broken_list = name != "argument-hint" and value.startswith(("[", "- "))
            if name not in _PROSE_KEYS or is_broken_list:
                return None
            fields[name] = value
    return fields

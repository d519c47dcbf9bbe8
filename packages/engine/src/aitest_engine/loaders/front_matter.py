"""Markdown with YAML front matter, read by the YAML 1.2 rules that the runtime uses."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aitest_engine.loaders.files import read_text
from aitest_engine.loaders.load_errors import LoadError

MAX_NESTING = 100

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*(?:\n|\Z)", re.MULTILINE)
_KEY = re.compile(r"([A-Za-z][\w-]*):(?:\s|$)")
_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?")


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
    import yaml

    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    try:
        depth = 0
        for event in yaml.parse(header, loader):  # Deep nesting would overflow libyaml's stack.
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise RecursionError
        root = yaml.compose(header, loader)
        fields = {} if root is None else _Builder(path, first_line).value(root)
    except RecursionError:
        problem = f"the front matter is nested over {MAX_NESTING} levels deep. Flatten it."
        raise LoadError(path, problem, first_line) from None
    except yaml.MarkedYAMLError as error:
        in_token = (error.context or "").startswith("while scanning")
        mark = error.context_mark if in_token else error.problem_mark
        raise LoadError(
            path,
            f"invalid YAML in the front matter ({error.problem}). Quote the value if it has "
            "`: ` in it or starts with a symbol, and indent further lines with spaces.",
            first_line + (mark.line if mark else 0),
        ) from None
    except yaml.YAMLError:
        problem = "the front matter has a control character in it. Remove it."
        raise LoadError(path, problem, first_line) from None
    if not isinstance(fields, dict):
        raise LoadError(path, "the front matter must be lines of `key: value`.", first_line)
    return fields


class _Builder:
    """Turns YAML nodes into values. PyYAML's own rules would read `no` as false and 1.10 as 1.1."""

    def __init__(self, path: Path, first_line: int) -> None:
        self._path = path
        self._first_line = first_line
        self._built: dict[int, Any] = {}  # An alias shares its value, so it cannot multiply work.

    def value(self, node: Any) -> Any:
        if node.id == "scalar":
            return node.value if node.style else _plain_value(node.value)
        if id(node) not in self._built:
            is_list = node.id == "sequence"
            built = [self.value(item) for item in node.value] if is_list else self._mapping(node)
            self._built[id(node)] = built
        return self._built[id(node)]

    def _mapping(self, node: Any) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key_node, value_node in node.value:
            # A template's `{{name}}` is a mapping whose key is a mapping.
            key = key_node.value if key_node.id == "scalar" else f"?{key_node.start_mark.index}"
            if key in fields:
                line = self._first_line + key_node.start_mark.line
                raise LoadError(self._path, f"`{key}` is given twice. Remove one.", line)
            value = self.value(value_node)
            is_version = key == "version" and isinstance(value, int | float)
            fields[key] = value_node.value if is_version else value
        return fields


def _plain_value(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        value = float(text) if number[1] else int(text)
        return value if str(value) == text else text
    return _WORDS.get(text, text)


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

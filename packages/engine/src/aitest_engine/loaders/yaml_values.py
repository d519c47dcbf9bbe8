"""YAML, read by the rules of version 1.2, as the runtime and the tools for evals read it."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from aitest_engine.loaders.load_errors import LoadError

MAX_NESTING = 100
MAX_ALIASED_CHARACTERS = 32 * 2**20

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
}
_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?")


def parse_yaml(
    text: str,
    path: Path,
    *,
    first_line: int = 1,
    part: str = "the file",
    text_keys: Collection[str] = ("version",),
    is_walked: bool = False,
) -> Any:
    """The value of `text`, which is that `part` of `path`. None if it has none.

    Under `text_keys`, a number or a boolean stays as it is spelt. An alias shares its value, which
    costs nothing unless the caller visits every value: that is `is_walked`.
    """
    import yaml

    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    try:
        if _aliased_size(yaml.parse(text, loader)) > MAX_ALIASED_CHARACTERS and is_walked:
            limit = f"{MAX_ALIASED_CHARACTERS // 2**20} MiB"
            raise LoadError(path, f"the aliases in {part} stand for over {limit}. Use fewer.")
        root = yaml.compose(text, loader)
        return None if root is None else _Builder(path, first_line, text_keys).value(root)
    except RecursionError:
        problem = f"{part} is nested over {MAX_NESTING} levels deep. Flatten it."
        raise LoadError(path, problem, first_line) from None
    except yaml.MarkedYAMLError as error:
        in_token = (error.context or "").startswith("while scanning")
        mark = error.context_mark if in_token else error.problem_mark
        raise LoadError(
            path,
            f"invalid YAML in {part} ({error.problem}). Quote the value if it has "
            "`: ` in it or starts with a symbol, and indent further lines with spaces.",
            first_line + (mark.line if mark else 0),
        ) from None
    except yaml.YAMLError:
        problem = f"{part} has a control character in it. Remove it."
        raise LoadError(path, problem, first_line) from None


def _aliased_size(events: Iterable[Any]) -> int:
    """The characters that aliases add. Raises RecursionError before libyaml's stack overflows."""
    import yaml

    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    added = 0
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            added += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _position(event) + added))
            if len(opened) > MAX_NESTING:
                raise RecursionError
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = _position(event) + added - start
    return added


def _position(event: Any) -> int:
    return int(event.start_mark.index)


class _Builder:
    """Turns YAML nodes into values. PyYAML's own rules would read `no` as false and 1.10 as 1.1."""

    def __init__(self, path: Path, first_line: int, text_keys: Collection[str]) -> None:
        self._path, self._first_line, self._text_keys = path, first_line, text_keys
        self._built: dict[int, Any] = {}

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
            is_text = key in self._text_keys and isinstance(value, int | float)
            fields[key] = value_node.value if is_text else value
        return fields


def _plain_value(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        value = float(text) if number[1] else int(text)
        return value if str(value) == text else text
    return _WORDS.get(text, text)

"""Finds pytest's configuration by pytest's own rules, which it has no public API for."""

from __future__ import annotations

import configparser
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit
from configupdater import ConfigUpdater
from tomlkit.items import Comment, Table, Whitespace

from pytest_skill_engineering.commands.text_files import ProjectError, TextFile

# Without it pytest-asyncio warns in every run. This value is what it does when there is none.
LOOP_SCOPE = ("asyncio_default_fixture_loop_scope", "fixture-scope")

# In order of precedence. The first four count even when they are empty.
_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


@dataclass(frozen=True)
class PytestConfig:
    file: TextFile
    section: tuple[str, ...]
    values: Mapping[str, Any] | None
    """None if the file does not configure pytest yet."""

    @property
    def root(self) -> Path:
        return self.file.path.parent

    def has(self, name: str) -> bool:
        return name in (self.values or ())

    def words(self, name: str) -> list[str]:
        """A setting that is a list, which pytest also takes as one string."""
        value = (self.values or {}).get(name, [])
        try:
            return list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))
        except ValueError as error:
            raise ProjectError(f"{self.file.path}: correct {name}: {error}.") from error

    def with_setting(self, name: str, value: str) -> TextFile:
        add = self._add_to_toml if self.file.path.suffix == ".toml" else self._add_to_ini
        return self.file.edited(add(name, value))

    def with_word(self, name: str, word: str) -> PytestConfig:
        """With one more item in a list that is already set."""
        document: Any
        if self.file.path.suffix != ".toml":
            document = _ini(self.file)
            document[self.section[0]][name].append(shlex.quote(word))
            return replace(self, file=self.file.edited(str(document)))
        document = tomlkit.parse(self.file.text)
        table = _table(document, self.section)
        if isinstance(table[name], list):
            table[name].append(word)
        else:
            table[name] = f"{table[name]} {shlex.quote(word)}"
        return replace(self, file=self.file.edited(document.as_string()))

    def _add_to_toml(self, name: str, value: str) -> str:
        document = tomlkit.parse(self.file.text)
        table = _table(document, self.section)
        if table is not None:
            # tomlkit counts the comment above the next table as this one's end.
            body = table.value.body if isinstance(table, Table) else []
            following = []
            while body and isinstance(body[-1][1], Comment | Whitespace):
                following.append(body.pop())
            table[name] = value
            body.extend(reversed(following))
            return document.as_string()
        # At the end: tomlkit would put it among the other tools, and part one from its comment.
        text = self._with_section(f'{name} = "{value}"')
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ProjectError(
                f"[{'.'.join(self.section)}] cannot be added to {self.file.path}: {error}."
                f' Set {name} = "{value}" there yourself.'
            ) from error
        return text

    def _add_to_ini(self, name: str, value: str) -> str:
        document = _ini(self.file)
        if not document.has_section(self.section[0]):
            return self._with_section(f"{name} = {value}")
        document[self.section[0]].insert_at(0).option(name, value)
        return str(document)

    def _with_section(self, setting: str) -> str:
        text = self.file.text
        gap = "\n" if text and not text.endswith("\n\n") else ""
        return f"{text}{gap}[{'.'.join(self.section)}]\n{setting}\n"


def find_config(start: Path) -> PytestConfig:
    """What pytest would use in `start`; or else a new file that leaves its root where it is."""
    folders = (start, *start.parents)
    candidates = (folder / name for folder in folders for name in _OWN_FILES + _SHARED_FILES)
    fallback = None
    for path in filter(Path.is_file, candidates):
        config = _read(TextFile.read(path))
        if config.values is not None or path.name in _OWN_FILES:
            return config
        if path.name == "pyproject.toml":
            fallback = fallback or config
    root = next((folder for folder in folders if (folder / "setup.py").is_file()), start)
    return fallback or _read(TextFile(root / "pytest.ini", ""))


def _read(file: TextFile) -> PytestConfig:
    try:
        return _read_toml(file) if file.path.suffix == ".toml" else _read_ini(file)
    except (tomllib.TOMLDecodeError, configparser.Error) as error:
        raise ProjectError(f"{file.path} cannot be read. Correct it: {error}") from error


def _read_toml(file: TextFile) -> PytestConfig:
    document = tomllib.loads(file.text)
    if file.path.name != "pyproject.toml":
        return PytestConfig(file, ("pytest",), _table(document, ("pytest",)))
    native = _table(document, ("tool", "pytest")) or {}
    if native.keys() == {"ini_options"}:
        section = ("tool", "pytest", "ini_options")
        return PytestConfig(file, section, _table(document, section))
    return PytestConfig(file, ("tool", "pytest"), native or None)


def _read_ini(file: TextFile) -> PytestConfig:
    name = "tool:pytest" if file.path.suffix == ".cfg" else "pytest"
    document = _ini(file)
    values = document[name].to_dict() if document.has_section(name) else None
    return PytestConfig(file, (name,), values)


def _ini(file: TextFile) -> ConfigUpdater:
    document = ConfigUpdater(strict=False)
    document.read_string(file.text, source=file.path.name)
    return document


def _table(document: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, Mapping) else None
    return document if isinstance(document, Mapping) else None

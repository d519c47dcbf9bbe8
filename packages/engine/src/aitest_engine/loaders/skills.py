"""Skills: a folder with a SKILL.md."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from aitest_engine.folders import StrPath
from aitest_engine.loaders.files import absolute, read_text, walk
from aitest_engine.loaders.front_matter import Document, read_document, split_list
from aitest_engine.loaders.load_errors import LoadError, SkillError

SKILL_FILE = "SKILL.md"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.: -]{0,63}")
_NAME_LINE = re.compile(r"""^name:[ \t]*["']?([^"'#\n]+)""", re.MULTILINE)
MAX_DESCRIPTION = 1024
_FIELD_TYPES = {
    **dict.fromkeys(("name", "description", "argument-hint"), str),
    **dict.fromkeys(("user-invocable", "disable-model-invocation"), bool),
}

_Content = TypeVar("_Content")


class SkillMetadata(dict[str, Any]):
    """The whole front matter, with the fields that have several spellings as attributes."""

    @property
    def version(self) -> str | None:
        nested = self.get("metadata")
        version = self.get("version", nested.get("version") if isinstance(nested, dict) else None)
        return None if version is None else str(version)

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        tools = self.get("allowed-tools") or ()
        if isinstance(tools, list | tuple | dict):
            return tuple(tool for tool in tools if isinstance(tool, str))
        return tuple(split_list(str(tools), r",\s"))


class BundledFiles(Mapping[str, _Content]):
    """The files under a folder, by relative path with `/`. Each is read when it is asked for."""

    def __init__(self, folder: Path, read: Callable[[Path], _Content]) -> None:
        self._folder = folder
        self._read = read

    @cached_property
    def _paths(self) -> dict[str, Path]:
        files = (folder / name for folder, _, names in walk(self._folder) for name in names)
        return {file.relative_to(self._folder).as_posix(): file for file in files}

    def __getitem__(self, name: str) -> _Content:
        return self._read(self._paths[name])

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return f"BundledFiles({list(self)})"


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    """The name that the runtime gives it."""
    description: str
    path: Path
    """The skill's folder, for `skill_directories`."""
    file: Path
    """Its SKILL.md, or the Markdown file of a plugin's command."""
    content: str = field(repr=False)
    """The text after the front matter."""
    metadata: SkillMetadata = field(repr=False)
    problems: tuple[str, ...]
    """Why the runtime will not offer this skill, each with its remedy. Empty if it will."""

    @cached_property
    def references(self) -> Mapping[str, str | bytes]:
        return BundledFiles(self.path / "references", _text_or_bytes)

    @cached_property
    def scripts(self) -> Mapping[str, str | bytes]:
        return BundledFiles(self.path / "scripts", _text_or_bytes)

    @cached_property
    def assets(self) -> Mapping[str, bytes]:
        return BundledFiles(self.path / "assets", Path.read_bytes)


def _text_or_bytes(file: Path) -> str | bytes:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        return file.read_bytes()


def skill_files(directory: Path) -> list[Path]:
    """The SKILL.md files that the runtime finds: at any depth, but not inside another skill."""
    found = []
    for folder, subfolders, names in walk(directory):
        if SKILL_FILE in names:
            found.append(folder / SKILL_FILE)
            subfolders.clear()
    return found


@contextmanager
def skill_errors() -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        raise SkillError(error.path, error.problem, error.line) from None


def load_skill(path: StrPath) -> Skill:
    """The skill in a folder. The path of its SKILL.md will do as well."""
    file = absolute(path)
    if file.is_dir():
        folder, file = file, file / SKILL_FILE
        if not file.is_file():
            raise SkillError(folder, _missing_file_remedy(folder))
    with skill_errors():
        document = read_document(file)
        if not document.has_front_matter:
            problem = "there is no front matter. Start with `---`, `name`, `description` and `---`."
            raise LoadError(file, problem, 1)
        return skill_from(document, file.parent.name)


def skill_name(file: Path) -> str:
    """The name of the skill in this SKILL.md, even if the file is broken."""
    try:
        return load_skill(file).name
    except SkillError:
        with suppress(LoadError):
            if line := _NAME_LINE.search(read_text(file)):
                return "-".join(line[1].split())
        return file.parent.name


def _missing_file_remedy(folder: Path) -> str:
    for file in folder.iterdir():
        if file.name.lower() == SKILL_FILE.lower():
            return f"Copilot reads {SKILL_FILE}, not {file.name}. Rename the file."
    inner = [file.parent.name for file in skill_files(folder)[:3]]
    example = f", such as {', '.join(inner)}" if inner else ""
    return f"there is no {SKILL_FILE} here. Give the folder of one skill{example}."


def skill_from(document: Document, default_name: str) -> Skill:
    name = document.string("name") or default_name
    description = document.string("description")
    if "description" not in document.fields:
        lines = (line.strip() for line in document.body.split("\n"))
        description = " ".join(islice((line for line in lines if line and line[0] != "#"), 3))
    return Skill(
        name="-".join(name.split()),
        description=description,
        path=document.path.parent,
        file=document.path,
        content=document.body,
        metadata=SkillMetadata(document.fields),
        problems=tuple(str(problem) for problem in _problems(document, name)),
    )


def _problems(document: Document, name: str) -> Iterator[LoadError]:
    if document.has_front_matter and not document.text.startswith("---"):
        yield LoadError(document.path, "remove the blank space before the front matter.", 1)
    if not _NAME.fullmatch(name):
        rule = "must be at most 64 ASCII letters, digits, spaces and `-_.:`. Rename the skill."
        yield document.error("name", rule)
    description = document.fields.get("description")
    if isinstance(description, str) and len(description) > MAX_DESCRIPTION:
        yield document.error("description", f"is over {MAX_DESCRIPTION} characters. Shorten it.")
    for key, kind in _FIELD_TYPES.items():
        if not isinstance(document.fields.get(key, kind()), kind):
            rule = "text. Put the value in quotes." if kind is str else "true or false, unquoted."
            yield document.error(key, f"must be {rule}")

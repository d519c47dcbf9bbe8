"""Instruction files, prompt files and system prompts."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from aitest_engine.folders import StrPath
from aitest_engine.loaders.files import (
    absolute,
    check_names,
    existing_folder,
    markdown_files,
    name_set,
    read_text,
    stem,
)
from aitest_engine.loaders.front_matter import read_document


def load_instruction_file(path: StrPath) -> dict[str, Any]:
    """`apply_to` lists the patterns of the files that it is for, and is empty if it names none."""
    document = read_document(absolute(path), forgiving=True)
    return {
        "name": stem(document.path, "instructions"),
        "content": document.body,
        "apply_to": document.strings("applyTo") or document.strings("paths"),
        "description": document.string("description"),
        "metadata": document.fields,
        "path": document.path,
    }


def load_prompt_file(path: StrPath) -> dict[str, Any]:
    """The body keeps its placeholders, such as `${input:customer}` and `$ARGUMENTS`."""
    document = read_document(absolute(path), forgiving=True)
    return {
        "name": stem(document.path, "prompt"),
        "body": document.body,
        "description": document.string("description"),
        "metadata": document.fields,
    }


def load_instruction_files(
    directory: StrPath,
    *,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
) -> list[dict[str, Any]]:
    return _load_folder(directory, "instructions", load_instruction_file, include, exclude)


def load_prompt_files(
    directory: StrPath,
    *,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
) -> list[dict[str, Any]]:
    return _load_folder(directory, "prompt", load_prompt_file, include, exclude)


def load_system_prompts(directory: StrPath) -> dict[str, str]:
    """The whole text of each Markdown file, by its path from the folder without `.md`."""
    folder = existing_folder(directory)
    return {
        file.relative_to(folder).with_suffix("").as_posix(): read_text(file).strip()
        for file in markdown_files(folder)
    }


def _load_folder(
    directory: StrPath,
    kind: str,
    load: Callable[[Path], dict[str, Any]],
    include: Collection[str] | None,
    exclude: Collection[str] | None,
) -> list[dict[str, Any]]:
    folder = existing_folder(directory)
    names = {file: stem(file, kind) for file in markdown_files(folder)}
    wanted, unwanted = name_set(include), name_set(exclude)
    check_names(folder, wanted | unwanted, set(names.values()))
    return [
        load(file)
        for file, name in names.items()
        if name not in unwanted and (include is None or name in wanted)
    ]

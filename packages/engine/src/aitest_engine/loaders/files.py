"""Finding and reading files."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from aitest_engine.folders import StrPath
from aitest_engine.loaders.load_errors import LoadError

MAX_FILE_BYTES = 32 * 2**20


def absolute(path: StrPath) -> Path:
    """The path from the root. Links stay, because a file's name is part of its meaning."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def existing_folder(path: StrPath) -> Path:
    folder = absolute(path)
    if not folder.is_dir():
        raise LoadError(folder, "there is no such folder. Check the path.")
    return folder


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk`, but sorted and without hidden folders. A linked folder is entered once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        status = Path(folder).stat()
        identity = (status.st_dev, status.st_ino or folder)
        if identity in seen:
            subfolders.clear()
            continue
        seen.add(identity)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield Path(folder), subfolders, sorted(names)


def markdown_files(root: Path, *, readmes: bool = False) -> list[Path]:
    """The Markdown files at any depth, less the READMEs that describe the folders themselves."""
    found = (
        folder / name
        for folder, _, names in walk(root)
        for name in names
        if name.lower().endswith(".md") and not name.startswith(".")
    )
    return [
        file
        for file in found
        if readmes or file.name.lower() != "readme.md" or read_text(file).startswith("---")
    ]


def stem(file: Path, kind: str) -> str:
    """The name in `name.<kind>.md` or `name.md`."""
    return re.sub(rf"(\.{kind})?\.md$", "", file.name, flags=re.IGNORECASE)


def name_set(names: Collection[str] | None) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())


def check_names(folder: Path, asked: set[str], known: set[str]) -> None:
    """A misspelt name would quietly test another set of files than the one that was meant."""
    if unknown := sorted(asked - known):
        raise LoadError(folder, f"nothing is named {unknown[0]!r}. Choose from {sorted(known)}.")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LoadError(path, f"the file is over {MAX_FILE_BYTES // 2**20} MiB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LoadError(path, "the file's encoding is not UTF-8. Save it as UTF-8.", line) from None
    except OSError as error:
        raise LoadError(path, f"cannot read the file ({error.strerror}). Check the path.") from None


def read_json(path: Path) -> Any:
    """JSON, with the comments and trailing commas that editors allow."""
    text = read_text(path)
    if not text.strip():
        raise LoadError(path, "the file is empty. Put JSON in it, or remove it.", 1)
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError:
            import json5  # Hundreds of times slower, so only for the files that need it.

            return json5.loads(text)
    except RecursionError:
        raise LoadError(path, "the JSON is nested too deeply. Flatten it.") from None
    except ValueError as error:
        place = re.match(r"<string>:(\d+) ", str(error))
        raise LoadError(
            path,
            f"invalid JSON ({str(error)[place.end() if place else 0 :]}). "
            "Look for a missing comma, quote or bracket here or just before.",
            int(place[1]) if place else None,
        ) from None


def read_json_object(path: Path) -> dict[str, Any]:
    value = read_json(path)
    if not isinstance(value, dict):
        raise LoadError(path, "the file must hold a JSON object. Put its keys inside {...}.", 1)
    return value

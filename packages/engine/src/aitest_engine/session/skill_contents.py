"""What is in a skill or an attachment. Recordings hold digests of this, so its form must stay."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

from aitest_engine.loaders.skills import SKILL_FILE

_NOT_CONTENT = re.compile(r"\..*|__pycache__|node_modules|evals|aitest-reports|Thumbs\.db")
_SKILL_FOLDERS = ("references", "scripts", "assets")


def skill_contents(file: Path, busy: list[Path]) -> list[Any]:
    text, folder = file.read_text(encoding="utf-8-sig", errors="replace"), file.parent
    if file.name != SKILL_FILE:  # A plugin's command is one file among others.
        return [text]
    if any(path.is_relative_to(folder) for path in busy):  # Tests and evidence are in it too.
        return [text, *(contents_of(folder / name) for name in _SKILL_FOLDERS)]
    return [text, {name: part for name, part in _files(folder).items() if name != file.name}]


def contents_of(path: Path) -> Mapping[str, str] | str:
    return _file_digest(path) if path.is_file() else _files(path)


def _files(path: Path) -> dict[str, str]:
    files = {}
    for parent, folders, names in os.walk(path):
        folders[:] = filterfalse(_NOT_CONTENT.fullmatch, folders)
        for file in (Path(parent, name) for name in filterfalse(_NOT_CONTENT.fullmatch, names)):
            if file.is_file():
                files[file.relative_to(path).as_posix()] = _file_digest(file)
    return files


def _file_digest(path: Path) -> str:
    info = path.stat()
    return _digest_once(path, info.st_size, info.st_mtime_ns, info.st_ctime_ns)


@lru_cache(maxsize=65536)
def _digest_once(path: Path, *_version: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for line in file:  # Git may check a file out with either line ending.
            digest.update(line.replace(b"\r\n", b"\n"))
    return digest.hexdigest()

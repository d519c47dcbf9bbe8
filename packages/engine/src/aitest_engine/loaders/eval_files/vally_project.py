"""What Vally takes from around an eval file: named environments, and parameters."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from aitest_engine.loaders.eval_files.section import Section, as_text
from aitest_engine.loaders.files import read_text
from aitest_engine.loaders.yaml_values import parse_yaml
from aitest_evidence.mapping import map_text

_PLACEHOLDER = re.compile(r"\$(\$\{)|\$\{([A-Za-z_]\w*)(?:=([^}]{0,10000}))?\}", re.ASCII)


class VallyProject:
    def __init__(self, eval_file: Path) -> None:
        self._file = eval_file

    def environment(self, name: str) -> Section | None:
        environments = self._settings.section("environments")
        return environments.section(name) if name in environments.fields else None

    def with_parameters(self, value: Any) -> tuple[Any, list[str]]:
        """`value` with each `${NAME}` and `${NAME=default}` filled in, and those left open."""
        left_open = []

        def fill(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            given = self._parameters.get(match[2], match[3])
            if given is None or isinstance(given, list | dict):  # A list asks for a case for each.
                left_open.append(match[0])
                return match[0]
            return as_text(given)

        return map_text(value, lambda text: _PLACEHOLDER.sub(fill, text)), left_open

    @cached_property
    def _settings(self) -> Section:
        places = (folder / ".vally.yaml" for folder in self._file.parents)
        return self._read(next(filter(Path.is_file, places), None))

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        own = self._file.with_suffix(f".params{self._file.suffix}")
        sources = self._settings, self._read(own if own.is_file() else None)
        return {k: v for source in sources for k, v in source.section("params").fields.items()}

    def _read(self, file: Path | None) -> Section:
        fields = parse_yaml(read_text(file), file, is_walked=True) if file else None
        return Section(fields, file or self._file, "the file")

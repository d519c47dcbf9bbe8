"""Keeps one copy of what runs repeat, for a process that holds many only to write them."""

from __future__ import annotations

import sys
from typing import cast

import msgspec

from aitest_evidence.records.parts import ToolInfo
from aitest_evidence.records.result import EvalResult


class SharedLines:
    """Stands in for a text, and is written as that text."""

    def __init__(self, text: str) -> None:
        self._lines = tuple(map(sys.intern, text.split("\n")))

    def __str__(self) -> str:
        return "\n".join(self._lines)


class Sharer:
    """Tool definitions and the system prompt are most of a short run, and barely differ."""

    def __init__(self) -> None:
        self._tools: dict[bytes, ToolInfo] = {}

    def shrink(self, result: EvalResult) -> None:
        """After this, `result` is written as before, but its system prompt is no `str`."""
        for _, run in result.walk():
            tools = run.available_tools or []
            for index, tool in enumerate(tools):
                tools[index] = self._tools.setdefault(msgspec.json.encode(tool), tool)
            if run.effective_system_prompt:
                run.effective_system_prompt = cast("str", SharedLines(run.effective_system_prompt))

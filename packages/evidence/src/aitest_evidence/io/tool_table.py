"""A file has each distinct tool definition once, and its runs name theirs by key."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.records.parts import ToolInfo
from aitest_evidence.records.result import EvalResult

TABLE = "tool_definitions"
"""The table's field in a file. A loaded report has none, since its runs have their tools."""


class ToolTable:
    """The definitions of the runs that have been written so far."""

    def __init__(self, encode: Callable[[object], bytes]) -> None:
        self.definitions: dict[str, ToolInfo] = {}
        self._encode = encode
        # By their JSON, since `==` overlooks the order of parameters, and takes `true` for `1`.
        self._keys: dict[bytes, str] = {}
        self._keys_by_id: dict[int, str] = {}  # Of `definitions`, which most runs hold themselves.
        self._variants: dict[str, int] = {}

    def with_keys(self, run: EvalResult) -> EvalResult:
        """`run` as it is written. It is not changed."""
        changes: dict[str, Any] = {}
        if tools := run.available_tools:
            known = self._keys_by_id.get
            changes["available_tools"] = [known(id(tool)) or self._key(tool) for tool in tools]
        if children := run.subagent_invocations:
            changes["subagent_invocations"] = [
                each if each.result is None else replace(each, result=self.with_keys(each.result))
                for each in children
            ]
        return replace(run, **changes) if changes else run

    def _key(self, tool: ToolInfo) -> str:
        if not isinstance(tool, ToolInfo):
            raise TypeError(f"available_tools holds a {type(tool).__name__}, not a ToolInfo")
        if (key := self._keys.get(text := self._encode(tool))) is None:
            key = tool.name
            while key in self.definitions:
                self._variants[tool.name] = self._variants.get(tool.name, 1) + 1
                key = f"{tool.name}#{self._variants[tool.name]}"
            self.definitions[key] = tool
            self._keys[text] = self._keys_by_id[id(tool)] = key
        return key


def put_tools_back(run: EvalResult, table: Mapping[str, ToolInfo] | None, place: str) -> None:
    """Replace the keys in a run that has just been decoded. Runs then share their definitions."""
    tools: Sequence[ToolInfo | str] | None = run.available_tools
    if tools:
        known = table or {}
        try:
            run.available_tools = [known[t] if isinstance(t, str) else t for t in tools]
        except KeyError as error:
            lack = "has no such key" if table is not None else "is missing"
            raise EvidenceError(
                f"`{place}.available_tools` names the tool {error.args[0]!r:.200}, but"
                f" `$.{TABLE}` {lack}. If you took entries from another file, take its"
                f" `{TABLE}` too, or join the files with merge_reports."
            ) from None
    for index, child in enumerate(run.subagent_invocations):
        if child.result is not None:
            put_tools_back(child.result, table, f"{place}.subagent_invocations[{index}].result")

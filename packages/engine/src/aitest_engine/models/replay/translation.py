"""Puts what a recording says into today's terms: its folders, its ids and its secrets."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from aitest_engine.models.replay.fresh_values import FreshValues
from aitest_engine.models.replay.placeholders import Placeholders
from aitest_engine.swaps import Swaps, path_pairs_with_json, swapped_in_bash
from aitest_evidence.mapping import Place, map_leaves

_SHELL_ID = re.compile(r"shellId: (\d+)")
_FRESH_NAME = re.compile(r"workspace-\w{8}")
_WORD = re.compile(r"[\w-]+")
# A shorter value could stand in a later call by chance. A random port has five digits.
_SHORTEST_ID = 5


class Translation:
    """One session's. It learns ids as the tools return them."""

    def __init__(self, placeholders: Placeholders) -> None:
        self.placeholders, self.redactor = placeholders, placeholders.redactor
        self._pairs: dict[str, str] = {}
        self._shell_ids: dict[str, str] = {}
        self._prompts = ""
        self.text = Swaps(())
        """Gives a text of the recording today's folders, and what was learnt by a pattern."""
        self.plain = Swaps(())
        """Gives today's folders one form. The recording's may have needed no escapes."""
        self.values = FreshValues()

    def begin(self, prompt: str, then: Mapping[str, str], now: Mapping[str, str]) -> None:
        """Take in a message, with the recording's folders and today's."""
        self._prompts += prompt
        then, now = _with_runtimes_home(then), _with_runtimes_home(now)
        # Reversed, so that the first name wins.
        shared = [name for name in reversed(list(now)) if then.get(name) and now[name]]
        forms = {name: [*path_pairs_with_json(then[name], now[name])] for name in shared}
        self._add(pair for pairs in forms.values() for pair in reversed(pairs))
        self.plain = Swaps(
            (form, now[name])
            for name, pairs in forms.items()
            for _, form in pairs
            if form != now[name]
        )
        old, new = (PureWindowsPath(folders.get("workspace", "")).name for folders in (then, now))
        if _FRESH_NAME.fullmatch(old):
            self._add([(old, new)])

    def learn(
        self, then: str, now: str, volatile: Iterable[re.Pattern[str]], kind: str = "ignored"
    ) -> None:
        """Pair up the volatile parts of a text then and now, which later calls may quote."""
        self._shell_ids.update(zip(_SHELL_ID.findall(then), _SHELL_ID.findall(now), strict=False))
        pairs = []
        for pattern in volatile:
            for old, new in zip(pattern.finditer(then), pattern.finditer(now), strict=False):
                if "[REDACTED:" in old[0] + new[0]:
                    continue  # Secrets are paired up elsewhere, and their labels are no ids.
                pairs.append((old[0], new[0]))
                pairs += zip(_WORD.findall(old[0]), _WORD.findall(new[0]), strict=False)
        carried = {
            old: new
            for old, new in pairs
            if old != new and len(old) >= _SHORTEST_ID and old not in self._prompts
        }
        for pair in carried.items():
            self.values.note(kind, *pair)
        self._add(carried.items())

    def written(self, recorded: str) -> str:
        """What the model wrote, as it would write it today, but for its secrets."""
        return self.values.carried(self.text(recorded))

    def with_secrets(self, recorded: str) -> str:
        return self.placeholders.restored(self.written(recorded))

    def arguments(self, tool: str, recorded: dict[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = map_leaves(recorded, self._argument, keys=self._argument)
        if tool == "bash" and isinstance(command := recorded.get("command"), str):
            command = swapped_in_bash(command, self._pairs.items())
            arguments["command"] = self.placeholders.restored(self.values.carried(command))
        if (shell_id := str(recorded.get("shellId"))) in self._shell_ids:
            arguments["shellId"] = self._shell_ids[shell_id]
        return arguments

    def _argument(self, value: object, _: Place) -> object:
        if isinstance(value, str):
            return self.placeholders.restored_value(self.written(value))
        if type(value) in (int, float):
            with contextlib.suppress(ValueError):  # Today's word is no number.
                text = self.written(str(value))
                return int(text) if isinstance(value, int) else float(text)
        return value

    def _add(self, pairs: Iterable[tuple[str, str]]) -> None:
        if added := dict(pairs):
            self._pairs |= added
            self.text = Swaps(self._pairs.items())


def folders_named_in(text: str, folders: Mapping[str, str]) -> set[str]:
    """The names of those that a translation of `text` needs."""
    return {
        "runtime" if name == "runtime_home" else name
        for name, path in _with_runtimes_home(folders).items()
        if path and any(form in text for form, _ in set(path_pairs_with_json(path, path)))
    }


def _with_runtimes_home(folders: Mapping[str, str]) -> Mapping[str, str]:
    """A server finds it in COPILOT_HOME. The evidence names only the temporary folder in it."""
    return {**folders, "runtime_home": folders.get("runtime", "")[: -len("/tmp")]}

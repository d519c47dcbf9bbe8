"""Compares what the model would be told today with what it saw, less what always differs."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aitest_engine.capture.outputs import is_preview
from aitest_engine.guards.permissions import SHELL_TOOLS
from aitest_engine.models.replay.advice import RECORD_AGAIN, explained, short_diff
from aitest_engine.models.replay.randomness import has_values
from aitest_engine.models.replay.recorded import seen
from aitest_engine.models.replay.translation import Translation
from aitest_evidence import ToolCall
from aitest_evidence.records.tool_names import TOOL_SEARCH
from aitest_evidence.redaction.redactor import PLACEHOLDER

_PREVIEW_LENGTH = 500
_SIZE_PRECISION = 100
# Enough for the last value of a preview to be whole.
_HEAD_LENGTH = 2000
# The times in the rest of a long output need not keep their length.
_SIZE_TOLERANCE = 0.02

_STAMP = re.compile(r"<current_datetime>[^<]*")
# Names that the runtime or `mktemp` makes up, and that the model may quote in a later call.
_MADE_UP_NAME = re.compile(r"(?:\d+-)?copilot-(?:tool-output|detached)-[\w-]+|\btmp\.\w{10}\b")
_RUNTIME_WORDS = re.compile(
    r"(?<=shellId: )\d+|(?<=command with id: )\d+|(?<=Available tools that can be called are ).*"
)
_STATUS_TOOLS = ("task", "read_agent", "write_agent", "list_agents", "list_bash", "list_powershell")
_STATUS = re.compile(r"(?<=pid: )\d+|(?:(?<=elapsed: )|(?<=duration: )|(?<=\())\d+[hms][\d hms]*")
# In a line of `ls -l`: links, owner, the size of a folder, and the time.
_LISTING = re.compile(
    r"^(?:(-[-rwxsStT]{9})\S? +\d+ \S+ +\S+ +(\d+)|([dl])[-rwxsStT]{9}\S? +\d+ \S+ +\S+ +\d+)"
    r" \w{3} +\d+ +[\d:]+ |^total \d+(?=\n[-dl][-rwxsStT]{9})",
    re.MULTILINE,
)
# What the clock or the memory puts into the output of test runners, `diff -u` and `git log`.
_CHANCE = re.compile(
    r"^=+ (?=.* in \d+\.\d+s)|\bin \d+\.\d+ ?m?s\b(?: \(\d+:\d\d:\d\d\))?(?: =+$)?"
    r"|(?<= at 0x)(?:[0-9a-fA-F]{8,}|[0-9a-fA-F]+(?=\.\.\.))"
    r"|^((?:---|\+\+\+) .*\t)\d{4}-\d\d-\d\d [\d:.]+(?: [+-]\d{4})?$"
    r"|^( ?Date: +)\w{3} \w{3} \d+ [\d:]{8} \d{4} [+-]\d{4}$",
    re.MULTILINE,
)
_SEARCH_TOOLS = ("grep", "rg", "glob")
_SEARCH_COMMAND = re.compile(r"(?:^|[;&|(])\s*(?:find|fd|rg|grep +-\w*[rR]\w*) ", re.MULTILINE)
_LINE_BREAK = "\x1e"  # Stands for one inside a text, where several texts are one to a line.


class _Texts(NamedTuple):
    """Both without the parts that are ignored."""

    expected: str
    found: str


class Outputs:
    """One message's."""

    def __init__(
        self, translation: Translation, ignore: Sequence[re.Pattern[str]], workspace: Path
    ) -> None:
        self._translation, self._ignore, self._workspace = translation, ignore, workspace

    def difference(self, then: ToolCall, now: ToolCall) -> str | None:
        """How today's call differs from the recorded one, with a short diff and the remedy."""
        translation = self._translation
        # The whole output first, since a preview may have only the start of a secret.
        for old, new in dict.fromkeys([(then.result, now.result), (seen(then), seen(now))]):
            translation.placeholders.shown(translation.text(old or ""), new or "")
        has_parts = then.injected is not None  # Schema 4.1 has neither field.
        texts = self._differing_texts(then, now)
        if has_parts and not texts:
            texts = self._differing(_unseen_text(then), _unseen_text(now), now, unordered=False)
        changes = []
        if _outcome(then) != _outcome(now):
            changes.append(f"It {_outcome(then)} then, and {_outcome(now)} now.")
        if then.images != now.images:
            changes.append(
                f"Its images differ ({len(then.images)} then, {len(now.images)} now). They are"
                " compared byte for byte."
            )
        if has_parts and _binaries(then) != _binaries(now):
            changes.append("Its audio or binary content differs. That is compared byte for byte.")
        translation.learn(seen(then), translation.redactor.text(seen(now)), self._ignore)
        translation.learn(seen(then), seen(now), [_MADE_UP_NAME], kind="id")
        if changes:  # No pattern would help.
            diff = short_diff(*texts) if texts else []
            return "\n".join([*changes, *diff, RECORD_AGAIN])
        return explained(*texts) if texts else None

    def difference_of_hooks(self, then: Sequence[str], now: Sequence[str]) -> str | None:
        """The same for all that hooks told the model, in any order."""
        translation = self._translation

        def as_lines(texts: Sequence[str]) -> str:
            plain = (translation.redactor.text(translation.plain(text)) for text in texts)
            return "\n".join(masked(t, self._ignore).replace("\n", _LINE_BREAK) for t in plain)

        found = as_lines(now)
        expected = translation.values.paired(as_lines(then), found, unordered=True)
        old, new = ({*text.split("\n")} - {""} for text in (expected, found))
        if old == new:
            return None
        only = (
            min(texts, default="").replace(_LINE_BREAK, "\n") for texts in (old - new, new - old)
        )
        return explained(*only)

    def _differing_texts(self, then: ToolCall, now: ToolCall) -> _Texts | None:
        translation, unordered = self._translation, self._is_search(now)
        old, new = seen(then), seen(now)
        if now.name == TOOL_SEARCH and then.result is not None:
            old, new = then.result, now.result or ""  # Its other form is built as it is sent.
        # With parts of another length, the size and the preview's end move too, and an output may
        # cross the limit for a preview.
        if _is_previewed(then) and _is_previewed(now):
            if self._cleaned(translation.text(old), now) == self._cleaned(new, now):
                return None
            return self._differing_starts(then.result or "", now)
        if _is_previewed(then) != _is_previewed(now) and then.result not in (None, now.result):
            old, new = then.result or "", now.result or ""
        return self._differing(old, new, now, unordered=unordered)

    def _differing(self, old: str, new: str, call: ToolCall, *, unordered: bool) -> _Texts | None:
        translation = self._translation
        found = self._cleaned(new, call)
        expected = self._paired(self._cleaned(translation.text(old), call), found, call, unordered)
        order = _in_order if unordered else str
        if _matches(order(expected), order(found)):
            return None
        # A fixed text may name a folder that happened to be one of the recording's.
        if _matches(order(expected), order(self._cleaned(translation.text(new), call))):
            return None
        return _Texts(order(expected), order(found))

    def _differing_starts(self, whole: str, now: ToolCall) -> _Texts | None:
        """Of a long output the model saw only the start and the size."""
        old = self._cleaned(self._translation.text(whole), now)
        new = self._cleaned(now.result or "", now)
        if self._is_search(now):
            old, new = _in_order(self._paired(old, new, now, unordered=True)), _in_order(new)
        else:
            head = self._paired(old[:_HEAD_LENGTH], new[:_HEAD_LENGTH], now, unordered=False)
            old = head + old[_HEAD_LENGTH:]
        texts = _Texts(old[:_PREVIEW_LENGTH], new[:_PREVIEW_LENGTH])
        if not _matches(texts.expected, texts.found):
            return texts
        slack = _SIZE_TOLERANCE * len(old) if has_values([old]) else 0
        if abs(len(old) - len(new)) > max(slack, _SIZE_PRECISION):
            return _Texts(*(f"Its size: {len(text) / 1024:.1f} KB" for text in (old, new)))
        return None

    def _paired(self, old: str, new: str, call: ToolCall, unordered: bool) -> str:
        asked = f"{call.name} {call.arguments}"
        return self._translation.values.paired(old, new, asked, unordered=unordered)

    def _cleaned(self, text: str, call: ToolCall) -> str:
        translation = self._translation
        text = translation.redactor.text(translation.plain(text)).replace("\r\n", "\n")
        status = [_STATUS] * (call.name in _STATUS_TOOLS)
        text = masked(text, [*self._ignore, _MADE_UP_NAME, _RUNTIME_WORDS, *status])
        if call.name in SHELL_TOOLS:
            text = _CHANCE.sub(r"\1\2<ignored>", _LISTING.sub(r"\1\3 \2 ", text))
        return text

    def _is_search(self, call: ToolCall) -> bool:
        """Whether its lines come in the file system's order."""
        if call.name == "view":
            return os.path.isdir(self._workspace / str(call.arguments.get("path")))
        command = str(call.arguments.get("command")) if call.name in SHELL_TOOLS else ""
        return call.name in _SEARCH_TOOLS or bool(_SEARCH_COMMAND.search(command))


def masked(text: str, patterns: Sequence[re.Pattern[str]]) -> str:
    """Without what the patterns match, the runtime's time stamp, or the labels of secrets."""
    for pattern in (_STAMP, *patterns):
        text = pattern.sub(lambda match: "<ignored>" * bool(match[0]), text)
    return PLACEHOLDER.sub("[REDACTED:]", text)


def _is_previewed(call: ToolCall) -> bool:
    """Whether the model saw the start of this very output, and not of one that a hook made."""
    preview, whole = seen(call), call.result
    return is_preview(preview) and whole is not None and f"\n{whole[:80]}" in preview


def _in_order(text: str) -> str:
    return "\n".join(sorted(text.split("\n")))


def _binaries(call: ToolCall) -> list[tuple[str | None, bytes]]:
    return [(part.media_type, part.data) for part in call.parts or () if part.data is not None]


def _unseen_text(call: ToolCall) -> str:
    """That of resources which the model was not shown, such as binary ones that are UTF-8."""
    shown = (call.result or "") if _is_previewed(call) else seen(call)
    resources = (part for part in call.parts or () if part.type == "resource")
    return "\n".join(part.text for part in resources if part.text and part.text not in shown)


def _outcome(call: ToolCall) -> str:
    if call.denied or not call.success:
        return "was denied" if call.denied else "failed"
    return "worked" if call.exit_code is None else f"exited with {call.exit_code}"


def _matches(expected: str, found: str) -> bool:
    """Where the recording had a secret, today may have a placeholder, or nothing."""
    first, *rest = expected.split("[REDACTED:]")
    if expected == found or not rest:
        return expected == found
    # Atomic groups, or many secrets in one long line would take exponential time.
    middle = "".join(rf"(?>(?:\[REDACTED:\]|\S)*?{re.escape(part)})" for part in rest[:-1])
    return bool(re.fullmatch(rf"{re.escape(first)}{middle}\S*{re.escape(rest[-1])}", found))

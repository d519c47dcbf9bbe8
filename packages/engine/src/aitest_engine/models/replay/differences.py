"""Compares what a tool returned today with what the model saw, less what always differs."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from aitest_engine.capture.outputs import is_preview
from aitest_engine.guards.permissions import SHELL_TOOLS
from aitest_engine.models.replay.translation import Translation
from aitest_evidence import ToolCall
from aitest_evidence.redaction.redactor import PLACEHOLDER

_PREVIEW_LENGTH = 500
_DIFF_LINES = 12
_DIFF_WIDTH = 160

# Names that the runtime or `mktemp` makes up, and that the model may quote in a later call.
_MADE_UP_NAME = re.compile(r"(?:\d+-)?copilot-(?:tool-output|detached)-[\w-]+|\btmp\.\w{10}\b")
_AGENT_ID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_AGENT_TOOLS = ("task", "read_agent", "write_agent", "list_agents")
_RUNTIME_WORDS = re.compile(
    r"(?<=shellId: )\d+|(?<=command with id: )\d+|(?<=Available tools that can be called are ).*"
)
_STATUS_TOOLS = (*_AGENT_TOOLS, "list_bash", "list_powershell")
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
_GIT_COMMAND = re.compile(r"\bgit\s")
# Only where git puts one, since a number in a file that it shows has the same letters.
_COMMIT = re.compile(
    r"(?:^|(?<=^commit )|(?<=^\* )|(?<=now at )|(?<=\w\.\.))[0-9a-f]{7,40}\b"
    r"|\b[0-9a-f]{7,40}(?=\] |\.\.\w)",
    re.MULTILINE,
)
_SEARCH_TOOLS = ("grep", "rg", "glob")
_SEARCH_COMMAND = re.compile(r"(?:^|[;&|(])\s*(?:find|fd|rg|grep +-\w*[rR]\w*) ", re.MULTILINE)


class Outputs:
    def __init__(
        self, translation: Translation, ignore: Sequence[re.Pattern[str]], workspace: Path
    ) -> None:
        self._translation, self._ignore, self._workspace = translation, ignore, workspace

    def difference(self, then: ToolCall, now: ToolCall) -> str | None:
        """How today's call differs from the recorded one, in words and a short diff."""
        translation = self._translation
        volatile = [*self._ignore, _MADE_UP_NAME, *[_AGENT_ID] * (now.name in _AGENT_TOOLS)]
        volatile += [_COMMIT] * bool(_GIT_COMMAND.search(_command(now)))
        # The whole output first, since a preview may have only the start of a secret.
        for old, new in dict.fromkeys([(then.result, now.result), (_seen(then), _seen(now))]):
            translation.placeholders.shown(translation.text(old or ""), new or "")
        diff = self._text_diff(then, now, volatile)
        changes = []
        if _outcome(then) != _outcome(now):
            changes.append(f"It {_outcome(then)} then, and {_outcome(now)} now.")
        if then.images != now.images:
            changes.append(f"Its images differ ({len(then.images)} then, {len(now.images)} now).")
        translation.learn(_seen(then), translation.redactor.text(_seen(now)), volatile)
        return "\n".join([*changes, *diff]) or None

    def _text_diff(
        self, then: ToolCall, now: ToolCall, volatile: list[re.Pattern[str]]
    ) -> list[str]:
        translation = self._translation
        unordered = self._is_search(now)

        def masked(text: str) -> str:
            text = translation.redactor.text(text).replace("\r\n", "\n")
            for pattern in (*volatile, _RUNTIME_WORDS, *[_STATUS] * (now.name in _STATUS_TOOLS)):
                text = pattern.sub(lambda match: "<ignored>" * bool(match[0]), text)
            text = PLACEHOLDER.sub("[REDACTED:]", text)
            if now.name in SHELL_TOOLS:
                text = _CHANCE.sub(r"\1\2<ignored>", _LISTING.sub(r"\1\3 \2 ", text))
            return "\n".join(sorted(text.split("\n"))) if unordered else text

        old, new, length = _seen(then), _seen(now), None
        if is_preview(old) or is_preview(new):
            whole = then.result or ""
            # With parts of another length, the size and the preview's end move too.
            if unordered or masked(translation.text(whole)) != whole:
                old, new, length = (
                    whole,
                    now.result or "",
                    _PREVIEW_LENGTH * is_preview(old) or None,
                )
        expected, found = masked(translation.text(old))[:length], masked(new)[:length]
        # A fixed text may name a folder that happened to be one of the recording's.
        if _matches(expected, found) or _matches(expected, masked(translation.text(new))[:length]):
            return []
        return _short_diff(expected, found)

    def _is_search(self, call: ToolCall) -> bool:
        """Whether its lines come in the file system's order."""
        if call.name == "view":
            return os.path.isdir(self._workspace / str(call.arguments.get("path")))
        return call.name in _SEARCH_TOOLS or bool(_SEARCH_COMMAND.search(_command(call)))


def _command(call: ToolCall) -> str:
    return str(call.arguments.get("command")) if call.name in SHELL_TOOLS else ""


def _seen(call: ToolCall) -> str:
    return (call.result or "") if call.model_view is None else call.model_view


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


def _short_diff(expected: str, found: str) -> list[str]:
    """From the first difference on, and of a long line only the part around it."""
    alike = len(os.path.commonprefix([expected, found]))  # noqa: RUF071 - these are not paths
    line_start = expected.rfind("\n", 0, alike) + 1
    start = max(line_start, alike - _DIFF_WIDTH // 2)
    lead = "..." if start > line_start else ""
    old, new = ((lead + text[start:]).split("\n", 200)[:200] for text in (expected, found))
    diff = difflib.unified_diff(old, new, "recorded", "now", lineterm="", n=1)
    lines = list(islice((line for line in diff if not line.startswith("@@")), _DIFF_LINES + 1))
    shown = [line[:_DIFF_WIDTH] + "..." * (len(line) > _DIFF_WIDTH) for line in lines]
    return shown[:_DIFF_LINES] + ["..."] * (len(lines) > _DIFF_LINES)

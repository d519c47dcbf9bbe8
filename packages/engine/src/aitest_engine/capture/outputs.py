"""The limit on one tool's output, and the files to which the runtime moves a long one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from aitest_engine.capture.events import Event, ToolCompleted, WholeOutput

MAX_OUTPUT_BYTES = 64 * 2**20

_OVER_LIMIT = f"its output is over the limit of {MAX_OUTPUT_BYTES:,} bytes, and only that is kept"
_PREVIEW_NOTICE = re.compile(r"Output too large to read at once \(.*?\)\. Saved to: ([^\0\n]+)")


def within_limit(text: str) -> tuple[str, list[str]]:
    """As much of `text` as is kept, and a gap if that is not all."""
    return (text, []) if len(text) <= MAX_OUTPUT_BYTES else (text[:MAX_OUTPUT_BYTES], [_OVER_LIMIT])


def read_output(path: Path) -> tuple[str, list[str]]:
    """The same for a file. A byte that is not UTF-8 is kept as an escape."""
    with path.open("rb") as file:
        data, more = file.read(MAX_OUTPUT_BYTES), file.read(1)
    return data.decode(errors="backslashreplace"), [_OVER_LIMIT] if more else []


def is_preview(text: str) -> bool:
    """Whether the model was shown this in place of a long output."""
    return _PREVIEW_NOTICE.match(text) is not None


def spill_file(completed: ToolCompleted) -> str | None:
    """The file that has the whole output, if the completion has only a preview."""
    output = completed.result
    if output is None:
        return None
    if shell := output.shell_exit():
        return shell.get("outputFilePath")
    notice = None if output.contents else _PREVIEW_NOTICE.match(output.content)
    return notice and notice[1]


def read_spilled(events: Iterable[Event], folder: Path) -> list[Event]:
    """The whole output of each previewed call. The runtime deletes these files with the session."""
    whole = []
    for event in events:
        if isinstance(done := event.payload, ToolCompleted) and (name := spill_file(done)):
            path = Path(name).resolve()
            # Any tool can print such a notice, so only the runtime's own folder is read.
            if path.is_relative_to(folder) and path.is_file():
                text, gaps = read_output(path)
                output = WholeOutput(done.tool_call_id, text, gaps, file=name)
                whole.append(Event(output, event.agent_id))
    return whole

"""The model events of subagents, which the runtime does not send but can write to files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from aitest_engine.capture.events import Event, Gap, decode_event

_MASK = "******"


class _Line(msgspec.Struct, rename="camel"):
    kind: str = ""
    agent_id: str | None = None


class SubagentLog:
    """Reads on from where it last stopped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: Counter[Path] = Counter()

    def new_events(self) -> list[Event]:
        events: list[Event | None] = []
        for path in sorted(self.folder.glob("*.jsonl"), key=lambda p: (len(p.name), p.name)):
            with path.open("rb") as file:
                file.seek(self._read[path])
                for line in file:
                    if not line.endswith(b"\n"):  # It is still being written.
                        break
                    self._read[path] += len(line)
                    events.append(_event(line, f"{path.name}:{self._read[path]}"))
        return [event for event in events if event]


def _event(line: bytes, id_: str) -> Event | None:
    try:
        data = msgspec.json.decode(line, type=dict[str, object])
        head = msgspec.convert(data, _Line)
    except msgspec.DecodeError as error:
        return Event(Gap(f"A line of the subagents' log could not be read: {error}"))
    if head.agent_id is None:
        return None
    envelope = {"id": id_, "timestamp": data.get("timestamp"), "agentId": head.agent_id}
    return decode_event({**envelope, "type": f"model.{head.kind}", "data": data})


def unmasked(text: str, originals: Iterable[str]) -> str | None:
    """In these files the runtime masks what looks like a secret. Each line with a mask is looked up
    in texts that its events have whole. None if one is not found.
    """
    if _MASK not in text:
        return text
    known = [line for original in originals for line in original.split("\n")]
    lines, position = text.split("\n"), 0
    for index, line in enumerate(lines):
        if _MASK in line:
            # Onwards from the last find, since two lines may differ only under their masks.
            places = (place % len(known) for place in range(position, position + len(known)))
            if (found := next((p for p in places if _fits(line, known[p])), None)) is None:
                return None
            lines[index], position = known[found], found + 1
    return "\n".join(lines)


def _fits(masked: str, line: str) -> bool:
    first, *middle, last = masked.split(_MASK)
    if not line.startswith(first):
        return False
    position = len(first)
    for part in middle:
        if (position := line.find(part, position + 1)) < 0:
            return False
        position += len(part)
    return line.endswith(last, position + 1)

"""The model events of subagents, which the runtime does not send but can write to files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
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


def unmasked(text: str, originals: Sequence[str]) -> str | None:
    """In these files the runtime masks what looks like a secret. Its events have some texts whole,
    and each is put back where all its lines fit. None if a mask remains.
    """
    if _MASK not in text or any(text in original for original in originals):
        return text
    lines = text.split("\n")
    masked = {index for index, line in enumerate(lines) if _MASK in line}
    for original in sorted(filter(str.strip, originals), key=len, reverse=True):
        whole = original.strip("\n").split("\n")
        for start in range(len(lines) - len(whole) + 1):
            places = range(start, start + len(whole))
            if all(_fits(lines[place], whole[place - start]) for place in places) and any(
                lines[place].replace(_MASK, "").strip()
                for place in places  # Or any text fits.
            ):
                lines[start : places.stop] = whole
                masked.difference_update(places)
    return None if masked else "\n".join(lines)


def _fits(masked: str, line: str) -> bool:
    if _MASK not in masked:
        return masked == line
    first, *middle, last = masked.split(_MASK)
    if not line.startswith(first):
        return False
    position = len(first)
    for part in middle:
        if (position := line.find(part, position + 1)) < 0:
            return False
        position += len(part)
    return line.endswith(last, position + 1)

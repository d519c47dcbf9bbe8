"""The user's text files, changed without touching anything but the lines that are meant."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from aitest_evidence.io.atomic import write_atomically

BOM = "\ufeff"


class ProjectError(Exception):
    """A file of the project cannot be used. The message has the remedy."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    raw: str
    """As it is on disk; empty if it is not there."""

    @classmethod
    def read(cls, path: Path) -> TextFile:
        try:
            return cls(path, path.read_bytes().decode("utf-8"))
        except FileNotFoundError:
            return cls(path, "")
        except UnicodeError as error:
            raise ProjectError(f"{path} is not UTF-8. Save it as UTF-8.") from error

    @property
    def text(self) -> str:
        """Without a byte-order mark, and with a line feed after every line."""
        return "".join(line.rstrip("\r\n") + "\n" for line in _lines(self.raw))

    def edited(self, text: str) -> TextFile:
        """With `text` in place of its own. Each line that stays keeps its ending."""
        newline = "\r\n" if "\r\n" in self.raw else "\n"
        old = _lines(self.raw)
        if old and not old[-1].endswith("\n"):
            old[-1] += newline
        lines = [line.replace("\n", newline) for line in _lines(text)]
        matcher = SequenceMatcher(None, _lines(self.text), _lines(text))
        for was, now, count in matcher.get_matching_blocks():
            lines[now : now + count] = old[was : was + count]
        return TextFile(self.path, BOM * self.raw.startswith(BOM) + "".join(lines))

    def check_writable(self) -> None:
        nearest = next(filter(os.path.exists, (self.path, *self.path.parents)))
        if nearest != self.path and not nearest.is_dir():
            raise ProjectError(f"{nearest} is not a folder. Move it out of the way.")
        if not os.access(nearest, os.W_OK):
            raise ProjectError(f"{nearest} is read-only. Make it writable.")

    def save(self) -> None:
        """A write that fails leaves the file as it was. A link stays a link."""
        write_atomically(self.path, [self.raw.encode("utf-8")], keep_mode=True)


def _lines(text: str) -> list[str]:
    # Not `splitlines`, which also splits at characters that are ordinary in a TOML comment.
    return re.findall(r".*\n|.+", text.removeprefix(BOM))

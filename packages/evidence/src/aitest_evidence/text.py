"""Text for messages: captured text made safe to show, and suggested names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

_ACTIVE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # controls, but for tab and line feed
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # these reorder the text around them
    r"\u2028\u2029"  # line and paragraph separators
    r"\ud800-\udfff\ufffe\uffff]"  # not allowed in UTF-8 or XML
)


def printable(text: str) -> str:
    r"""Replace whatever could act on a terminal or break XML by its escape, such as `\x1b`.

    Tabs and line feeds stay, and CRLF becomes a line feed. Markup is left to whoever writes it.
    """
    return re.sub(_ACTIVE, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def excerpt(text: str | None, limit: int = 60) -> str:
    """The start of `text` as a quoted literal on one line."""
    return repr(text if text is None or len(text) <= limit else text[:limit] + "...")


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A space, then a sentence with the nearest known name or else the first few."""
    from difflib import get_close_matches

    names = sorted(known)
    longer = [other for other in names if name.lower() in other.lower()]
    nearest = get_close_matches(name, longer or names, n=1) or longer
    if nearest:
        return f" Did you mean {nearest[0]!r}?"
    return f" There are: {first_few(names, 20)}." if names else ""


def encodable(text: str) -> str:
    """`text` with each lone surrogate, which neither UTF-8 nor JSON can carry, as an escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()

"""Regular expressions and globs, with the meaning that .NET or JavaScript gives them."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import regex

PATIENCE_S = 5.0
MAX_UNROLLED = 200_000

Dialect = Literal[".NET", "JavaScript", ".NET glob", "JavaScript glob"]


class Undecided(Exception):
    """A check could not be decided, so it does not hold. The message says why."""


@dataclass(frozen=True)
class Pattern:
    """It is compiled at its first use, so that a large suite is quick to collect."""

    source: str
    dialect: Dialect

    def compile(self) -> regex.Pattern[str]:
        return _compiled(self)

    def is_in(self, text: str) -> bool:
        return self.is_in_any([text])

    def is_in_any(self, texts: Iterable[str]) -> bool:
        compiled, remaining = self.compile(), PATIENCE_S
        try:
            for text in map(_code_units, texts):
                started = time.monotonic()
                if compiled.search(text, timeout=max(remaining, 1e-6)):
                    return True
                remaining -= time.monotonic() - started
        except (TimeoutError, MemoryError):
            problem = f"the pattern {self.source!r} took over {PATIENCE_S:g} s. Simplify it"
            raise Undecided(problem) from None
        return False


@lru_cache(maxsize=4096)
def _compiled(pattern: Pattern) -> regex.Pattern[str]:
    import regex

    try:
        translated = _TRANSLATORS[pattern.dialect](_code_units(pattern.source))
        _refuse_huge_repeats(translated)
        return regex.compile(translated, regex.VERSION0)
    except (regex.error, ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise Undecided(f"the pattern {pattern.source!r} is not valid ({cause})") from None


def _code_units(text: str) -> str:
    """Both languages match UTF-16, in which an emoji is two characters."""

    def halves(match: re.Match[str]) -> str:
        high, low = divmod(ord(match[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return text if text.isascii() else re.sub("[\U00010000-\U0010ffff]", halves, text)


_ESCAPE = r"\\(?:x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|c[A-Za-z]|.)"
_DOTNET_ESCAPE = rf"\\[pP]\{{[\w-]+\}}|{_ESCAPE}"
_IN_BRACKETS = r"(?:\\.|[^\]\\])*"
_OTHER_TOKENS = r"\{\d+(?:,\d*)?\}|\(\?'\w+'|."
_BACKREFERENCE = r"\\k[<']\w+[>']"
_JAVASCRIPT_TOKEN = rf"(?s){_BACKREFERENCE}|{_ESCAPE}|\[{_IN_BRACKETS}\]|{_OTHER_TOKENS}"
# A class may begin with `]`, and may end with another class that is taken away from it.
_DOTNET_CLASS = rf"(\[\^?+\]?+(?:\\.|(?!-\[)[^\]\\])*)(?:-(\[{_IN_BRACKETS}\]))?\]"
_DOTNET_TOKEN = rf"(?s){_BACKREFERENCE}|{_DOTNET_ESCAPE}|{_DOTNET_CLASS}|{_OTHER_TOKENS}"

_LINE_ENDS = r"\n\r\u2028\u2029"
_WORD = "[0-9A-Z_a-z]"
_ASCII_SETS = {
    r"\d": "0-9",
    r"\D": r"\x00-\x2f\x3a-\uffff",
    r"\w": _WORD[1:-1],
    # Without the four letters whose other case is an ASCII letter.
    r"\W": r"\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\u012f\u0132-\u017e\u0180-\u2129\u212b-\uffff",
}


def _from_dotnet(source: str) -> str:
    special = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\e": r"\x1b"}

    def members(opened: str) -> str:
        return _class(opened[1:], _DOTNET_ESCAPE, {r"\e": r"\x1b"})

    def token(match: re.Match[str]) -> str:
        if match[2]:
            return f"(?:(?!{members(match[2][:-1])}){members(match[1])})"
        return members(match[1]) if match[1] else special.get(match[0]) or _common(match[0])

    return "(?i)" + re.sub(_DOTNET_TOKEN, token, source)  # skill-validator always ignores case.


def _from_javascript(source: str) -> str:
    leading = re.match(r"\(\?[ims]+\)", source)  # Vally turns these into the pattern's flags.
    flags = leading[0] if leading else ""
    # An escaped letter that has no meaning is that letter.
    letters = {rf"\{each}": each for each in "acehgijklmopquxyzACEFGHIJKLMNOPQRTUVXYZ"}
    special = {
        **letters,
        **{name: f"[{members}]" for name, members in _ASCII_SETS.items()},
        r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
        r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
        "[]": "(?!)",
        "[^]": "(?s:.)",
        ".": "." if "s" in flags else f"[^{_LINE_ENDS}]",
        "^": f"(?<![^{_LINE_ENDS}])" if "m" in flags else "^",
        "$": f"(?![^{_LINE_ENDS}])" if "m" in flags else r"\Z",
    }

    def token(match: re.Match[str]) -> str:
        if match[0] in special:
            return special[match[0]]
        if match[0].startswith("[") and len(match[0]) > 1:
            return _class(match[0][1:-1], _ESCAPE, {**letters, r"\B": "B", **_ASCII_SETS})
        return _common(match[0])

    return flags + re.sub(_JAVASCRIPT_TOKEN, token, source.removeprefix(flags))


def _common(token: str) -> str:
    if token == "{":  # Or `{,3}` would be a count, and `{e}` would allow errors in the match.
        return r"\{"
    if token.startswith(r"\k") and len(token) > 2:
        return f"(?P={token[3:-1]})"
    if token.startswith(r"\c") and len(token) > 2:
        return rf"\x{ord(token[2]) % 32:02x}"
    return f"(?P<{token[3:-1]}>" if token.startswith("(?'") else token


def _class(inside: str, escape: str, special: dict[str, str]) -> str:
    """A class from what is between its brackets, where `[:alpha:]` is only characters."""

    def member(text: str) -> str:
        return special.get(text) or (_common(text) if text.startswith("\\") else re.escape(text))

    def member_or_range(match: re.Match[str]) -> str:
        ends = [end for end in match.groups() if end]
        has_a_set = any(re.fullmatch(r"\\([dsw]|p\{.*)", end, re.IGNORECASE) for end in ends)
        return (r"\-" if has_a_set else "-").join(map(member, ends))

    members = re.sub(
        rf"(?s)({escape}|.)(?:-({escape}|.))?", member_or_range, inside.removeprefix("^")
    )
    return f"[{'^' * inside.startswith('^')}{members}]"


def _from_dotnet_glob(source: str) -> str:
    """Only `*` and `**` are special, and case is ignored."""
    path = re.sub(r"/\Z", "/**", source.replace("\\", "/"))
    path = re.sub(r"(?<![^/])\*\*\.", "**/*.", re.sub(r"(?<![^/])\*\*\Z", "**/*", path))
    parts = ("*" if part == "*.*" else part for part in path.split("/") if part not in ("", "."))
    translated = (
        "(?:[^/]+/)*" if part == "**" else "[^/]*".join(map(re.escape, part.split("*"))) + "/"
        for part in parts
    )
    return rf"(?i)^{''.join(translated).removesuffix('/')}\Z"


def _from_javascript_glob(source: str) -> str:
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.EXTGLOB | glob.FORCEUNIX
    is_negated = source.startswith("!") and not source.startswith("!(")
    path = re.sub(r"\A(\./)+", "", source[is_negated:])
    path = re.sub(r"\A\*\*\.(?=\w+\Z)", "**/*.", path)
    path = re.sub(r"(?<![?*+@!\\])\((?=[^()|]*\|)", "@(", path)
    try:
        choices = "|".join([*glob.translate(path, flags=flags)[0], rf"^{re.escape(path)}\Z"])
    except PatternLimitException as error:
        raise ValueError(error) from None
    return f"^(?!{choices})" if is_negated else choices


_TRANSLATORS = {
    ".NET": _from_dotnet,
    "JavaScript": _from_javascript,
    ".NET glob": _from_dotnet_glob,
    "JavaScript glob": _from_javascript_glob,
}


def _refuse_huge_repeats(source: str) -> None:
    """Compiling has no time limit, and makes a copy of a part for each time that it must match."""
    groups, last = [0], 0
    for token in re.findall(_JAVASCRIPT_TOKEN, source):
        if token == "(":
            groups.append(0)
            continue
        if token == ")" and len(groups) > 1:
            last = added = groups.pop()
        elif repeat := re.fullmatch(r"\+|\{(\d+).*", token):
            added = last * int(repeat[1] or 1)
        else:
            last = added = 1
        groups[-1] += added
        if groups[-1] > MAX_UNROLLED:
            raise ValueError(f"its repeats come to over {MAX_UNROLLED:,} characters")

"""The forms in which programs write a secret. Each has a name, so that a replay can write it."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from urllib.parse import quote, quote_plus

LONG = 12
"""From this length on, a secret's ends and its base64 do not occur by chance."""

_CONTROLS = dict(zip("\a\b\x1b\f\n\r\t\v\\'", "abEfnrtv\\'", strict=True))
_SPECIAL = re.compile(r"""[]!"$&'()*;<>?[\\^`{|}]|^[#~]""")


def _ansi_c(secret: str, *, keep: Callable[[str], bool]) -> str:
    def written(char: str) -> str:
        if char in _CONTROLS:
            return "\\" + _CONTROLS[char]
        return char if keep(char) else "".join(f"\\{byte:03o}" for byte in _bytes(char))

    return "".join(map(written, secret))


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _traced_words(secret: str) -> str:
    """As `set -x` shows a variable without quotes around it, less the outermost quotes."""
    words = secret.split()
    if len(words) < 2:
        return secret
    quoted = ["'" + word.replace("'", r"'\''") + "'" for word in words]
    shown = [
        each if _SPECIAL.search(word) else word for word, each in zip(words, quoted, strict=True)
    ]
    return " ".join(shown).removeprefix("'").removesuffix("'")


_QUOTINGS: dict[str, Callable[[str], str]] = {
    "": lambda secret: secret,
    "single": lambda secret: secret.replace("'", r"'\''"),  # set -x
    "double": lambda secret: re.sub(r'["$`\\]', r"\\\g<0>", secret),  # export -p
    "shlex": lambda secret: secret.replace("'", "'\"'\"'"),
    "bare": lambda secret: re.sub(r"""[] !"$&'()*,;<>?[\\^`{|}]|^[#~]""", r"\\\g<0>", secret),
    "ansi": lambda secret: _ansi_c(secret, keep=str.isprintable),  # $'...'
    "octal": lambda secret: _ansi_c(secret, keep=lambda char: " " <= char <= "~"),
    "doubled": lambda secret: secret.replace("'", "''"),  # PowerShell, SQL and YAML
    "json": lambda secret: json.dumps(secret, ensure_ascii=False)[1:-1],
    "url": lambda secret: quote(_bytes(secret), safe=""),
    "path": lambda secret: quote(_bytes(secret)),
    "query": lambda secret: quote_plus(_bytes(secret)),
    "words": _traced_words,
}
# What a quoted secret goes through next: a tool's JSON, or a failed assertion's repr.
_ESCAPES: dict[str, Callable[[str], str]] = {
    "json": _QUOTINGS["json"],
    "ascii": lambda text: json.dumps(text)[1:-1],
    "repr": lambda text: repr(text + '"')[1:-2],
    "str": lambda text: repr(text)[1:-1],
}


def quoted_forms(secret: str) -> dict[str, str]:
    """Each different form with its name. That of the secret itself is empty."""
    if re.fullmatch(r"[\w.-]+", secret, re.ASCII):
        return {secret: ""}
    quoted: dict[str, str] = {}
    for name, quoting in _QUOTINGS.items():
        quoted.setdefault(quoting(secret), name)
    forms = dict(quoted)
    for form, name in quoted.items():
        for escape_name, escape in _ESCAPES.items():
            forms.setdefault(escape(form), f"{name}+{escape_name}".lstrip("+"))
    return forms


def partial_forms(secret: str) -> Iterator[tuple[str, str]]:
    """Its base64, and the lines of a secret that has several."""
    raw = _bytes(secret)
    for skipped in range(3) if len(raw) >= LONG else ():
        # Wherever it starts in a longer text, less the blocks that it shares with its neighbours.
        whole_blocks = raw[skipped : skipped + (len(raw) - skipped) // 3 * 3]
        yield f"base64-{skipped}", b64encode(whole_blocks).decode()
    for number, line in enumerate(map(str.strip, secret.splitlines()), start=1):
        if len(line) >= 2 * LONG and "-----" not in line:
            yield f"line-{number}", line


def in_form(secret: str, name: str) -> str | None:
    """None if this secret has no such form. `first-8` and `last-8` after a form are its ends."""
    if end := re.fullmatch(r"(.*?)\+?(first|last)-(\d{1,6})", name):
        whole, size = in_form(secret, end[1]), int(end[3])
        return whole and (whole[:size] if end[2] == "first" else whole[-size:])
    steps = [(_QUOTINGS | _ESCAPES).get(step) for step in name.split("+")]
    if not all(steps):
        return dict(partial_forms(secret)).get(name)
    for step in filter(None, steps):
        secret = step(secret)
    return secret

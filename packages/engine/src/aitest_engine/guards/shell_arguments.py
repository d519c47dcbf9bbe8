"""What the arguments of common programs are: paths, scripts or mere text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

SHELLS = ("sh", "bash", "zsh", "dash", "eval")
PRINTERS = ("echo", "printf")

_WRAPPERS = re.compile(r"env|time|timeout|nohup|nice|exec|command|setsid|xargs|source|\.")
_WRAPPERS_OWN = re.compile(r"-.*|[\d.]+[smh]?|\w+=.*")
_INTERPRETERS = re.compile(r"python[\d.]*|node|bun|deno|ruby|perl|php|[gm]?awk")
_NO_PATHS = (*PRINTERS, "expr", "tr", "basename", "dirname", "date", "sleep")
_PATTERN_FIRST = ("sed", "grep", "egrep", "rg", "jq", "awk", "gawk", "mawk")
_TEXT_AFTER = {
    "git": r"-[a-z]*m|--message|--grep",
    "cut": r"-d",
    "find": r"-i?(name|path|regex)",
    "awk": r"-F",
}
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_ATTACHED_VALUE = re.compile(r"(?:-{0,2}[\w-]+=|-[A-Za-z](?=[/~.]))(.*)", re.DOTALL)


def program_at(words: list[str]) -> int:
    """Where the program that really runs is, past wrappers such as `env` and `timeout`."""
    for index, word in enumerate(words):
        if not (
            _WRAPPERS.fullmatch(name_of(word) or word) or (index and _WRAPPERS_OWN.fullmatch(word))
        ):
            return index
    return 0


def name_of(program: str) -> str:
    return PurePosixPath(program).name


def is_interpreter(program: str) -> bool:
    return bool(_INTERPRETERS.fullmatch(name_of(program)))


def strings_in(script: str) -> Iterator[str]:
    """The string literals that may be paths, in a script in another language."""
    strings = (match[1] or match[2] or "" for match in _STRING.finditer(script))
    return (string for string in strings if not re.match(r"/(\W|$)", string))


def shell_script(program: str, arguments: list[str]) -> str | None:
    """The script of `bash -c` or `eval`."""
    if program == "eval":
        return " ".join(arguments)
    flags = (index for index, word in enumerate(arguments[:-1]) if re.fullmatch(r"-\w*c", word))
    at = next(flags, None) if name_of(program) in SHELLS else None
    return None if at is None else arguments[at + 1]


def possible_paths(program: str, arguments: list[str]) -> Iterator[str]:
    """Each argument, or part of one, that the program might take as a path."""
    name = name_of(program)
    if name == "ln" and len(arguments) == 3 and re.fullmatch(r"-\w*s\w*", arguments[0]):
        target, link = arguments[1:]
        yield from (str(PurePosixPath(link).parent / target), link)  # It starts at the link.
        return
    needs_pattern = name in _PATTERN_FIRST
    for before, word in zip(["", *arguments], () if name in _NO_PATHS else arguments, strict=False):
        if name in _TEXT_AFTER and re.fullmatch(_TEXT_AFTER[name], before):
            continue
        is_pattern = name in _PATTERN_FIRST and (
            before == "-e" or (needs_pattern and word[:1] not in ("-", ""))
        )
        if is_pattern or (is_interpreter(program) and re.fullmatch(r"-\w*[ce]|--eval", before)):
            needs_pattern = False
            yield from strings_in(word) if is_interpreter(program) else ()
        elif "://" not in word:
            yield attached[1] if (attached := _ATTACHED_VALUE.fullmatch(word)) else word

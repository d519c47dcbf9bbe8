"""Reads a shell command as far as can be done without running it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

_OPERATOR = re.compile(r"[;&|()\n]+")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_BEFORE_PROGRAM = re.compile(
    r"env|time|timeout|nohup|nice|exec|command|setsid|xargs|if|then|else|do|while|!|\{|-.*|[\d.]+s?"
)
# The body of `cat <<EOF` is text for a file. That of `python <<EOF` is a program.
_TEXT_DOCUMENT = re.compile(
    r"(\b(?:cat|tee)\b[^\n|]*<<-?\s*['\"]?(\w+)['\"]?[^\n|]*\n).*?^\s*\2$", re.S | re.M
)
_EMBEDDED_PATH = re.compile(
    r"(?:^-\w|(?<![\w/.:!})~*\\-]))((?:\.\.|~|\$\{?HOME\}?|/[\w.+@-]+)/[\w./+@~-]*)"
)


def segments(command: str) -> Iterator[list[str]]:
    """The words of each simple command."""
    command = _TEXT_DOCUMENT.sub(r"\1", command.replace(os.sep, "/"))
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # An apostrophe in a comment, for example.
        tokens = re.findall(r"[;&|()\n]+|[^\s;&|()<>'\"]+", command)
    words: list[str] = []
    for token in [*tokens, ";"]:
        if not _OPERATOR.fullmatch(token):
            words.append(token)
        elif words:
            yield words
            words = []


def program_of(words: list[str]) -> str:
    """What a simple command runs, past any variables and wrappers such as `env`."""
    return next(
        (w for w in words if not _ASSIGNMENT.match(w) and not _BEFORE_PROGRAM.fullmatch(w)), ""
    )


def embedded_paths(word: str) -> list[str]:
    """The paths inside a longer word, such as the script of `bash -c` or `python -c`."""
    return _EMBEDDED_PATH.findall(word)

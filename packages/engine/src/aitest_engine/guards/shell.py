"""Finds the paths that a bash command names, by following it as far as can be done unrun."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from aitest_engine.guards import shell_arguments as arguments

Folders = frozenset[Path]
"""Where the shell may be at one point of a command."""

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_UNKNOWN = "_"  # Stands for what only running would tell.
_NEVER_FAIL = ("mkdir", "set", "true", *arguments.PRINTERS)
_MOST_VARIANTS = 64
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


@dataclass(frozen=True)
class Mention:
    text: str
    paths: Folders
    """What it may mean, from each folder in which the shell may be."""
    is_surely_a_path: bool


class ShellReading:
    """Each `_run` takes the folders before a part, and gives those after success and failure."""

    def __init__(self, command: str, start: Path, variables: Mapping[str, str]) -> None:
        self.mentions: list[Mention] = []
        self.is_understood = True
        self._variables = {name: [value] for name, value in variables.items()}
        self._made: set[Path] = set()
        self._previous = self._latest = frozenset([start])
        self._prints_commands = bool(re.search(r"\|\s*(xargs|(ba|z)?sh)\b", command))
        self._run_script(command, self._latest)

    def _run_script(self, script: str, here: Folders) -> None:
        root = tree_sitter.Parser(_BASH).parse(script.encode()).root_node
        self.is_understood &= not root.has_error
        self._run(root, here)

    def _run(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        match node.type:
            case "command":
                return self._command(node, here)
            case "list":
                return self._list(node, here)
            case "redirected_statement":
                return self._redirected(node, here)
            case "variable_assignment" | "for_statement":
                self._assign(node, here)
                if body := node.child_by_field_name("body"):
                    return self._run(body, here)
                return here, frozenset()
            case "file_redirect":
                for target in node.children_by_field_name("destination"):
                    self._mention(self._words(target, here), here, surely=True)
                return here, here
        after = here
        for child in node.named_children:
            start = here if node.type == "pipeline" else after
            after = frozenset().union(*self._run(child, start)) or after
        if node.type in ("subshell", "pipeline", "command_substitution", "process_substitution"):
            self._latest = after = here
        elif node.type in ("if_statement", "case_statement", "function_definition"):
            after |= here
        return after, after

    def _list(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        left, right = node.named_children[0], node.named_children[-1]
        passed, failed = self._run(left, here)
        if any(child.type == "&&" for child in node.children):
            then_passed, then_failed = self._run(right, passed or here)
            return then_passed, failed | then_failed
        else_passed, else_failed = self._run(right, failed or here)
        return (passed | else_passed, else_failed) if failed else (passed, failed)

    def _redirected(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        body, self._latest = node.child_by_field_name("body"), here
        outcome = self._run(body, here) if body else (here, here)
        here = self._latest  # In `a && b > c` the parser gives the list what belongs to `b`.
        for redirect in node.children_by_field_name("redirect"):
            self._run(redirect, here)
            for document in (c for c in redirect.children if c.type == "heredoc_body" and body):
                self._document(_text(document), _text(body).rpartition("&&")[2].split(), here)
        return outcome

    def _document(self, text: str, words: list[str], here: Folders) -> None:
        """A here-document is mere text, unless a shell or an interpreter reads it."""
        program = words[arguments.program_at(words)] if words else ""
        if arguments.name_of(program) in arguments.SHELLS:
            self._run_script(text, here)
        elif arguments.is_interpreter(program):
            self._mention(list(arguments.strings_in(text)), here)

    def _assign(self, node: Node, here: Folders) -> None:
        name = _text(node.named_children[0])
        values = [w for v in node.children_by_field_name("value") for w in self._words(v, here)]
        self._variables[name] = values or [""]
        if not name.endswith("PATH"):  # A list of places to search.
            self._mention(values, here)

    def _command(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        words = []
        for child in node.named_children:
            if child.type in ("variable_assignment", "file_redirect"):
                self._run(child, here)
            else:
                words += self._words(child, here)
        self._latest, at = here, arguments.program_at(words)
        program, given = words[at] if words else "", words[at + 1 :]
        if program in ("cd", "pushd", "popd"):
            return self._change_folder(
                "-" if program == "popd" else (given or [self._home])[-1], here
            )
        if (script := arguments.shell_script(program, given)) is not None:
            self._run_script(script, here)
        elif program in arguments.PRINTERS and self._prints_commands:
            self._mention([part for word in given for part in word.split()], here)
        else:
            self._mention(list(arguments.possible_paths(program, given)), here)
        self._mention(list(arguments.possible_paths("", words[1:at])), here)
        if words[:1] not in (["source"], ["."]) and not shutil.which(program):
            self._mention([program], here)
        if program == "mkdir":
            self._made.update(_normal(folder / word) for folder in here for word in given)
        if program == "exit":
            return frozenset(), frozenset()
        return here, frozenset() if program in _NEVER_FAIL else here

    def _change_folder(self, target: str, here: Folders) -> tuple[Folders, Folders]:
        there = self._previous if target == "-" else frozenset(_normal(f / target) for f in here)
        self.mentions.append(Mention(target, there, is_surely_a_path=True))
        self._previous = here
        exists = all(
            os.path.isdir(f) or any(m.is_relative_to(f) for m in self._made) for f in there
        )
        if len(there | here) > _MOST_VARIANTS:
            raise ValueError("the command changes its folder too often to be followed")
        return there, frozenset() if exists else here

    def _mention(self, words: list[str], here: Folders, *, surely: bool = False) -> None:
        for word in words:
            self.mentions.append(Mention(word, frozenset(f / word for f in here), surely))

    @property
    def _home(self) -> str:
        return self._variables.get("HOME", [str(Path.home())])[0]

    def _words(self, node: Node, here: Folders) -> list[str]:
        """What an argument may expand to."""
        texts = [word for text in self._expansions(node, here) for word in _without_braces(text)]
        return [
            re.sub(r"^~(?=/|$)", lambda _: self._home, t) if _text(node)[:1] == "~" else t
            for t in texts
        ]

    def _expansions(self, node: Node, here: Folders) -> list[str]:
        text = _text(node)
        match node.type:
            case "raw_string" | "ansi_c_string":
                return [text.partition("'")[2][:-1]]
            case "word" | "string_content":
                return [re.sub(r"\\(.)", r"\1", text)]
            case "string" | "concatenation" | "command_name":
                parts = (self._expansions(c, here) for c in node.children if c.type != '"')
                return [
                    "".join(each)
                    for each, _ in zip(product(*parts), range(_MOST_VARIANTS), strict=False)
                ]
            case "simple_expansion" | "expansion":
                self._run(node, here)  # Its default may be a command.
                name = re.sub(r"^\$\{?(\w*).*", r"\1", text, flags=re.DOTALL)
                folders = [str(folder) for folder in here]
                default = text[:-1].partition(":-")[2] if node.type == "expansion" else ""
                return (
                    folders if name == "PWD" else self._variables.get(name, [default or _UNKNOWN])
                )
            case "command_substitution" if re.fullmatch(r"(\$\(|`)pwd[)`]", text):
                return [str(folder) for folder in here]
            case "command_substitution" | "process_substitution" | "arithmetic_expansion":
                self._run(node, here)
                return [_UNKNOWN]
        self._run(node, here)
        return [text]


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _without_braces(word: str) -> Iterator[str]:
    """Each choice of the first `{a,b}`. That shows whether any of them leads outside."""
    match = None if " " in word else _BRACES.search(word)
    if match is None:
        yield word
    else:
        yield from (word[: match.start()] + c + word[match.end() :] for c in match[1].split(","))

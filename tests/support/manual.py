"""The project's Markdown pages, and a way to run what they show as a user would."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
LEFTOVERS = shutil.ignore_patterns("aitest-reports", "__pycache__", ".*")


@dataclass
class Page:
    path: Path

    def __str__(self):
        return self.path.relative_to(ROOT).as_posix()

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text(encoding="utf-8"))

    @property
    def _fences(self):
        return [token for token in self._tokens if token.type == "fence"]

    @property
    def code(self):
        """The `python` blocks in order, each on the lines that it has in the page."""
        lines = []
        for fence in self._fences:
            if fence.info.split()[:1] == ["python"]:
                lines += [""] * (fence.map[0] + 1 - len(lines)) + fence.content.splitlines()
        return "".join(f"{line}\n" for line in lines)

    @property
    def has_tests(self):
        return bool(re.search(r"^\s*(async )?def test_", self.code, re.MULTILINE))

    @property
    def files(self):
        """The content of each block that has a `title="path"`."""
        titled = ((re.search(r'title="(.+?)"', fence.info), fence) for fence in self._fences)
        return {title[1]: fence.content for title, fence in titled if title}

    @property
    def links(self):
        inline = (child for token in self._tokens for child in token.children or ())
        return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]

    @property
    def anchors(self):
        """Each heading's anchor, as GitHub spells it."""
        tokens = self._tokens
        headings = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
        return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings}


def pages():
    patterns = ("*.md", "docs/**/*.md", "packages/*/*.md", "examples/**/README.md")
    found = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return [Page(path) for path in found if not path.parent.name.startswith(".")]


def run_python(folder, *arguments, env=None):
    """Run Python in `folder`, away from this suite's settings and from any live model."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "EVAL_"))}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env={**inherited, "COLUMNS": "200", "PYTHONUTF8": "1", **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=110,
        check=False,
    )


def run_pytest(folder, *arguments, env=None):
    return run_python(folder, "-m", "pytest", "-p", "no:hypothesispytest", *arguments, env=env)

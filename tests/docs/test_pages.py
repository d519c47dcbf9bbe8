"""A page's `python` blocks are one file: tests if it defines any, and otherwise a script."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest

from support.manual import ROOT, Page, pages, run_pytest, run_python

PAGES = pages()
# These take effect in pytest's root directory, so a page with one needs a process of its own.
ROOT_FILES = {"pricing.toml", "pytest.ini", "pytest.toml", "pyproject.toml", "conftest.py"}
TOGETHER = [page for page in PAGES if page.has_tests and not ROOT_FILES & page.files.keys()]
ALONE = [page for page in PAGES if page.code and page not in TOGETHER]


def module_name(page):
    return "test_" + re.sub(r"\W", "_", str(page))


def lay_out(page, folder, results_json):
    """Write the page's files into `folder`, and return the one that has its code."""
    code = f"{module_name(page)}.py"
    for name, content in {**page.files, code: page.code}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    shutil.copy(results_json, folder / "results.json")
    return folder / code


@pytest.fixture(scope="module")
def shared_process(tmp_path_factory, results_json):
    root = tmp_path_factory.mktemp("pages")
    shutil.copy(Path(__file__).with_name("page_folders.py"), root / "conftest.py")
    files = [lay_out(page, root / f"page{n}", results_json) for n, page in enumerate(TOGETHER)]
    process = run_pytest(root, *files, "--continue-on-collection-errors", "--junitxml=junit.xml")
    assert (root / "junit.xml").exists(), process.stdout
    return process, list(ElementTree.parse(root / "junit.xml").iter("testcase"))


@pytest.mark.parametrize("page", TOGETHER, ids=str)
def test_the_pages_tests_pass(page, shared_process):
    process, cases = shared_process
    own = [
        c for c in cases if module_name(page) in (c.get("classname") or c.get("name")).split(".")
    ]
    assert own, process.stdout
    problems = [p for case in own for p in case if p.tag in ("failure", "error", "skipped")]
    assert not problems, "\n".join(problem.text for problem in problems)


def test_no_page_fails_a_gate_or_records_a_bad_property(shared_process):
    process, _ = shared_process
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("page", ALONE, ids=str)
def test_the_page_runs(page, tmp_path, results_json):
    process = (run_pytest if page.has_tests else run_python)(
        tmp_path, lay_out(page, tmp_path, results_json)
    )
    assert process.returncode == 0, process.stdout


def test_the_guide_to_investigating_shows_each_planted_cause(tmp_path, planted):
    script = lay_out(Page(ROOT / "docs/investigating.md"), tmp_path, planted)
    _, tool_bug, denial, wrong_test = run_python(tmp_path, script).stdout.split("\n\ntest ")
    assert "add {'a': 5, 'b': 3} -> ok 2" in tool_bug
    assert re.search(r"denials .*note\.txt is outside the working directory", denial)
    assert "file_exists('notes.txt')" in wrong_test
    assert "[('created', 'note.txt')]" in wrong_test


def leads_somewhere(link, page):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = page.path.parent / unquote(parts.path) if parts.path else page.path
    if parts.fragment and target.is_file() and target.suffix == ".md":
        return parts.fragment in Page(target).anchors
    return target.exists()


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_relative_links_resolve(page):
    assert [link for link in page.links if not leads_somewhere(link, page)] == []

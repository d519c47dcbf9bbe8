import os
import subprocess
import sys
from pathlib import Path

import pytest
from _pytest.config.findpaths import locate_config  # What our own search is held to.

from aitest_engine.testing import call, say
from aitest_evidence import load_suite_report
from pytest_skill_engineering.commands.main import main
from support.hosted import HostedCopilot

KEY = "asyncio_default_fixture_loop_scope"
TOML, INI = f'{KEY} = "fixture-scope"\n', f"{KEY} = fixture-scope\n"
FIRST = "tests/test_first_copilot_eval.py"

# Each file as it should be afterwards. Lines that init adds begin with a plus.
CONFIGURATIONS = {
    "native": (
        "pyproject.toml",
        f"# Ours\n[tool.pytest]  # why\naddopts = [\n  '-q',  # quiet\n]\n+{TOML}\n[tool.x]\na=1\n",
    ),
    "ini_options": ("pyproject.toml", f"[tool.pytest.ini_options]\naddopts='-q'\n+{TOML}"),
    "comment below": (
        "pyproject.toml",
        f"[tool.pytest.ini_options]\na=1\n+{TOML}\n# About\u2028b\n[tool.b]\n",
    ),
    "empty ini_options": ("pyproject.toml", f"[tool.pytest.ini_options]\n+{TOML}"),
    "tools apart": (
        "pyproject.toml",
        f"[tool.x]\n[project]\nname='a'\n[tool.pytest]\naddopts=['-q']\n+{TOML}[b]\n[tool.y]\n",
    ),
    "dotted": ("pyproject.toml", f"[tool]\npytest.addopts = ['-q']\n+pytest.{TOML}"),
    "no table": ("pyproject.toml", f"[tool.x]\n\n# About b\n[b]\n+\n+[tool.pytest]\n+{TOML}"),
    "pytest.toml": ("pytest.toml", f"[pytest]\naddopts = ['-q']\n+{TOML}"),
    "empty .pytest.toml": (".pytest.toml", f"+[pytest]\n+{TOML}"),
    "pytest.ini": ("pytest.ini", f"; Ours\n[pytest]\n+{INI}# why\nmarkers=\n\ta: 5%\n\n\tb\n"),
    "bare .pytest.ini": (".pytest.ini", f"# Ours\n+\n+[pytest]\n+{INI}"),
    "tox.ini": ("tox.ini", f"[testenv]\ndeps =\n  a\n  # b\n[pytest] # c\n+{INI}addopts: -q\n"),
    "setup.cfg": ("setup.cfg", f"[metadata]\nName=a\n\n[tool:pytest]\n+{INI}addopts = -q\n"),
}


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def as_pytest_sees_it():
    _, path, values, _ = locate_config(Path.cwd(), [])
    return path, {name: setting.value for name, setting in values.items()}


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["lf", "crlf"])
@pytest.mark.parametrize("kind", CONFIGURATIONS)
def test_adds_one_setting_and_keeps_every_other_byte(project, kind, bom, newline):
    name, marked = CONFIGURATIONS[kind]
    lines = marked.split("\n")[:-1]
    before = [line for line in lines if not line.startswith("+")]
    newline = newline if before else "\n"
    folder = project({name: bom + "".join(line + newline for line in before)})
    assert main(["init"]) == 0
    after = contents(folder)
    assert after.keys() == {name, FIRST, ".gitignore"}
    assert after[name].decode() == bom + "".join(x.removeprefix("+") + newline for x in lines)
    if not bom:
        assert as_pytest_sees_it()[1][KEY] == "fixture-scope"
    assert main(["init"]) == 0
    assert contents(folder) == after


@pytest.mark.parametrize(
    "files",
    [
        {"pytest.toml": "", "pytest.ini": "[pytest]\n"},
        {"pytest.ini": "", "pyproject.toml": "[tool.pytest]\naddopts=['-q']"},
        {"pyproject.toml": "[tool.pytest.ini_options]\n", "tox.ini": "[pytest]\n"},
        {"pyproject.toml": "[tool.pytest]\n", "tox.ini": "[pytest]\naddopts=-q"},
        {"pyproject.toml": "[tool]\npytest = { addopts = ['-q'] }"},
        {"pyproject.toml": "[project]\n", "tox.ini": "[tox]\n", "setup.cfg": "[tool:pytest]\n"},
        {"pyproject.toml": "[project]\n", "setup.cfg": "[metadata]\n"},
        {"pytest.ini": "[pytest]\naddopts=-q\n", "inner/pyproject.toml": "[project]\n"},
    ],
    ids=" ".join,
)
def test_changes_the_file_that_pytest_uses(project, monkeypatch, files):
    monkeypatch.chdir((project(files) / list(files)[-1]).parent)
    path, values = as_pytest_sees_it()
    assert main(["init"]) == 0
    assert as_pytest_sees_it() == (path, {**values, KEY: "fixture-scope"})


def test_leaves_a_configuration_outside_the_repository_alone(project):
    folder = project({"../pytest.ini": "[pytest]\n"})
    assert main(["init"]) == 0
    assert (folder.parent / "pytest.ini").read_bytes() == b"[pytest]\n"
    assert contents(folder).keys() == {FIRST, ".gitignore"}


@pytest.mark.parametrize("test", [FIRST, "moved/test_first_copilot_eval.py"])
def test_overwrites_nothing(project, test):
    folder = project(
        {
            "pytest.ini": f"[pytest]\n{KEY} = session",
            test: "# Mine\n",
            ".gitignore": "/aitest-reports \r\n",
        }
    )
    before = contents(folder)
    assert main(["init"]) == 0
    assert contents(folder) == before


def test_adds_to_gitignore_on_a_line_of_its_own(project):
    folder = project({".gitignore": "# aitest-reports/\n*.log\r\nbuild"})
    assert main(["init"]) == 0
    expected = b"# aitest-reports/\n*.log\r\nbuild\r\naitest-reports/\r\n"
    assert (folder / ".gitignore").read_bytes() == expected


@pytest.mark.skipif(os.name == "nt", reason="Links and modes differ on Windows.")
def test_keeps_a_link_and_its_files_mode(project):
    folder = project({"shared.ini": "[pytest]\n"})
    (folder / "shared.ini").chmod(0o640)
    (folder / "pytest.ini").symlink_to("shared.ini")
    assert main(["init"]) == 0
    assert KEY.encode() in (folder / "shared.ini").read_bytes()
    assert (folder / "shared.ini").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("settings", "others", "expected"),
    [
        ("", ["test/a.py"], "test/test_first_copilot_eval.py"),
        ("testpaths = src tests", ["src/a.py", "tests/a.py"], FIRST),
        ("testpaths = p/*/checks", ["p/a/checks/a.py"], "p/a/checks/test_first_copilot_eval.py"),
        ("testpaths = evals", [], "evals/test_first_copilot_eval.py"),
        ("testpaths = evals", ["test_a.py"], "test_first_copilot_eval.py"),
        ("python_files = *_spec.py", [], "tests/first_copilot_eval_spec.py"),
    ],
)
def test_puts_the_test_where_pytest_looks(project, settings, others, expected):
    folder = project({"pytest.ini": f"[pytest]\n{settings}\n", **dict.fromkeys(others, "")})
    assert main(["init"]) == 0
    assert contents(folder).keys() == {"pytest.ini", ".gitignore", expected, *others}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("pytest.ini", "[pytest]\ntestpaths = test_a.py\n", ["test_a.py", FIRST]),
        ("tox.ini", f"[pytest]\ntestpaths =\n  test_a.py\n  b\n{INI}", ["test_a.py", "b", FIRST]),
        ("pytest.toml", "[pytest]\ntestpaths = ['test_a.py']\n", ["test_a.py", FIRST]),
        ("pyproject.toml", "[tool.pytest.ini_options]\ntestpaths='*_a.py'", ["*_a.py", FIRST]),
        ("pytest.ini", "[pytest]\ntestpaths = tests/test_*.py\n", ["tests/test_*.py"]),
    ],
)
def test_testpaths_that_name_only_files_reach_the_new_test(project, name, text, expected):
    project({name: text, "test_a.py": "", "tests/test_b.py": ""})
    assert main(["init"]) == main(["init"]) == 0
    values = as_pytest_sees_it()[1]
    paths = values["testpaths"]
    assert (paths.split() if isinstance(paths, str) else paths) == expected
    assert values[KEY] == "fixture-scope"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("pyproject.toml", "[tool.pytest\n", "line 1"),
        ("pyproject.toml", "tool = { x = 1 }\n", "there yourself"),
        ("pytest.ini", "addopts = \x1b[2J\n", "no section headers"),
        ("pytest.ini", "[pytest]\ntestpaths = 'a\n", "correct testpaths"),
        (".gitignore", "build\n".encode("utf-16"), "Save it as UTF-8"),
        ("tests", "", "is not a folder"),
    ],
)
def test_a_bad_file_is_named_and_nothing_changes(project, capsys, name, content, cause):
    folder = project({name: content})
    before = contents(folder)
    assert main(["init"]) == 1
    message = capsys.readouterr().err
    assert str(folder / name) in message
    assert cause in message
    assert "\x1b" not in message
    assert contents(folder) == before


EXISTING = """
import asyncio, pytest, pytest_asyncio

@pytest_asyncio.fixture(scope="module")
async def loop():
    return asyncio.get_running_loop()

@pytest.mark.asyncio(loop_scope="module")
async def check_shares_its_fixtures_loop(loop):
    assert loop is asyncio.get_running_loop()
"""


def test_the_first_test_passes_beside_the_projects_own(project):
    settings = "[pytest]\npython_functions = check\nfilterwarnings = error\n"
    folder = project({"pytest.ini": settings, "tests/test_own.py": EXISTING})
    assert main(["init"]) == 0
    finished = run_pytest()
    assert "2 passed" in finished.stdout, finished.stdout + finished.stderr
    assert "is unset" not in finished.stderr
    (saved,) = folder.glob("aitest-reports/*.json")
    assert load_suite_report(saved).tests[0].eval_result.source == "scripted"


def test_deleting_one_line_makes_it_live(project, monkeypatch):
    folder = project({})
    assert main(["init"]) == 0
    lines = (folder / FIRST).read_text(encoding="utf-8").splitlines(keepends=True)
    del lines[1 + next(n for n, line in enumerate(lines) if "delete the next line" in line)]
    project({FIRST: "".join(lines)})
    with HostedCopilot([call("save_note", text="Ready"), say("Done.")]) as hosted:
        hosted.log_in(monkeypatch)
        finished = run_pytest("--aitest-json=live.json")
    assert finished.returncode == 0, finished.stdout
    assert load_suite_report("live.json").tests[0].eval_result.source == "live"

import subprocess
import sys

import pytest

import aitest_engine
import aitest_evidence
import pytest_skill_engineering
from support.pytest_project import Project

HEAVY = {"aitest_engine", "aitest_evidence", "msgspec", "copilot"}


def test_a_run_without_evals_loads_nothing_and_leaves_nothing(tmp_path, workers):
    conftest = f"""
import signal, sys
def pytest_sessionfinish():
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
def pytest_unconfigure():
    print("loaded:", sorted({HEAVY} & sys.modules.keys()))
"""
    test = f"import sys\ndef test_it(): assert not {HEAVY} & sys.modules.keys()"
    project = Project(tmp_path, test_it=test, conftest=conftest)
    before = set(tmp_path.iterdir())
    run = project.run("-pno:cacheprovider", *workers, save=False)
    assert run.status == 0, run.output
    assert "loaded: []" in run.output
    assert "aitest" not in run.output.replace(str(tmp_path), "")
    assert set(tmp_path.iterdir()) - {tmp_path / "__pycache__"} == before


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from pytest_skill_engineering import reporting", {"aitest_engine"}),
        ("import pytest_skill_engineering.copilot", set()),
        ("from pytest_skill_engineering import *", set()),
    ],
)
def test_imports_load_neither_pytest_nor_the_sdk(statement, unwanted):
    code = f"{statement}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").split()
    assert not {"pytest", "copilot", *unwanted} & set(loaded)


def test_the_root_exports_every_public_name():
    for package in (aitest_engine, aitest_evidence):
        for name in package.__all__:
            assert getattr(pytest_skill_engineering, name) is getattr(package, name)
            assert name in dir(pytest_skill_engineering)
    with pytest.raises(AttributeError, match="llm_assert"):
        _ = pytest_skill_engineering.llm_assert

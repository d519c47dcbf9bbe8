import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from aitest_evidence import generate_json, load_suite_report, merge_reports
from support.manual import LEFTOVERS, ROOT, run_pytest


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """A copy outside the checkout, where the examples have none of our pytest settings."""
    copy = tmp_path_factory.mktemp("copy") / "examples"
    return shutil.copytree(ROOT / "examples", copy, ignore=LEFTOVERS)


@pytest.fixture(scope="session")
def scripted(examples):
    """A plain `pytest` on all the examples."""
    process = run_pytest(examples)
    assert process.returncode == 0, process.stdout
    (path,) = examples.glob("aitest-reports/*")
    return SimpleNamespace(output=process.stdout, path=path, report=load_suite_report(path))


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """The path of evidence with three failures."""
    folder = tmp_path_factory.mktemp("planted")
    shutil.copy(Path(__file__).with_name("planted_failures.py"), folder / "test_planted.py")
    process = run_pytest(folder, "--aitest-json=results.json")
    assert "3 failed in" in process.stdout, process.stdout
    return folder / "results.json"


@pytest.fixture(scope="session")
def results_json(scripted, planted, tmp_path_factory):
    path = tmp_path_factory.mktemp("evidence") / "results.json"
    generate_json(merge_reports([scripted.report, load_suite_report(planted)]), path)
    return path

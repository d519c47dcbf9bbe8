import json

import pytest

from support.pytest_project import Project

SUITE = """
import unittest
import pytest

pytestmark = pytest.mark.filterwarnings("error")

@pytest.fixture(params=["f"])
def fresh():
    return []

def pytest_generate_tests(metafunc):
    if "late" in metafunc.fixturenames:
        metafunc.parametrize("late", ["z"])

def test_plain(): pass

@pytest.mark.parametrize("a", ["iter-1", "x-[y]", ""])
@pytest.mark.parametrize("b", [1])
def test_stacked(a, b, late, fresh):
    fresh.append(1)
    assert fresh == [1]

@pytest.mark.parametrize("a", ["iter-1", "", pytest.param(0, id=pytest.HIDDEN_PARAM)])
def test_odd(a): pass

@pytest.mark.aitest(iterations=3)
class TestClass:
    @pytest.mark.parametrize("a", ["p", "q"])
    def test_inherits(self, a, request):
        assert "q-iter-2" not in request.node.name

    @pytest.mark.aitest(iterations=1)
    @pytest.mark.parametrize("a", ["iter-1"])
    def test_once(self, a): pass

class Old(unittest.TestCase):
    def test_unit(self): pass
"""

LIST_TESTS = """
import json
from pytest_skill_engineering.repetitions import case_of, iteration_of

def pytest_collection_finish(session):
    tests = [(item.name, case_of(item), iteration_of(item)) for item in session.items]
    print("\\ntests:", json.dumps(tests))
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, test_it=SUITE, conftest=LIST_TESTS)


def collected(run):
    return json.loads(run.output.partition("tests: ")[2].splitlines()[0])


def names(run):
    return [name for name, _, _ in collected(run)]


def test_every_test_is_repeated_and_keeps_its_own_id(project):
    plain = {case for _, case, _ in collected(project.run("--collect-only", "-k", "not inherits"))}
    run = project.run("--aitest-iterations=2")
    iterations = {}
    for _, case, iteration in collected(run):
        iterations.setdefault(case.removeprefix("test_it.py::"), []).append(iteration)
    assert iterations == {
        "test_plain": [1, 2],
        "test_stacked[z-f-1-iter-1]": [1, 2],
        "test_stacked[z-f-1-x-[y]]": [1, 2],
        "test_stacked[z-f-1-]": [1, 2],
        "test_odd[iter-1]": [1, 2],
        "test_odd[]": [1, 2],
        "test_odd": [1, 2],
        "TestClass::test_inherits[p]": [1, 2, 3],
        "TestClass::test_inherits[q]": [1, 2, 3],
        "TestClass::test_once[iter-1]": [None],
        "Old::test_unit": [None],
    }
    assert plain == {f"test_it.py::{case}" for case in iterations if "inherits" not in case}
    assert "1 failed, 21 passed" in run.output
    assert "aitest: repetitions make 22 tests out of 11" in run.output
    assert "aitest: 1 will run only once" in run.output
    assert names(project.run("--aitest-iterations=2", "--lf")) == ["test_inherits[q-iter-2]"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["test_it.py::test_plain[iter-7]"], ["test_plain[iter-7]"]),
        (["test_it.py::test_plain[iter-1]"], ["test_plain[iter-1]"]),
        (["test_it.py::test_odd[iter-1]"], ["test_odd[iter-1]"]),
        (["test_it.py::test_odd[iter-1-iter-2]"], ["test_odd[iter-1-iter-2]"]),
        (["test_it.py::test_plain[nope-iter-2]"], []),
        (
            ["test_it.py::TestClass::test_inherits[p]"],
            [f"test_inherits[p-iter-{number}]" for number in (1, 2, 3)],
        ),
        (
            ["--aitest-iterations=2", "-k", "test_stacked[z-f-1-x-[y]]"],
            [f"test_stacked[z-f-1-x-[y]-iter-{number}]" for number in (1, 2)],
        ),
    ],
)
def test_selection(project, arguments, expected):
    run = project.run(*arguments)
    assert (names(run), run.status) == (expected, 0 if expected else 4)


def test_last_failed_survives_a_change_of_repetitions(tmp_path):
    source = "def test_good(): pass\ndef test_bad(request): assert 'iter-1' in request.node.name"
    project = Project(tmp_path, test_it=source, conftest=LIST_TESTS)
    project.run()
    repeated = project.run("--lf", "--aitest-iterations=2")
    assert names(repeated) == ["test_bad[iter-1]", "test_bad[iter-2]"]
    assert names(project.run("--lf")) == ["test_bad[iter-2]"]

import pytest

from aitest_engine.loaders import SkillError, has_skill_evals, load_skill_evals


@pytest.fixture
def cases(write):
    return lambda document: load_skill_evals(write({"evals/evals.json": document}))


def test_every_key_is_kept(cases):
    entry = {"id": 0, "prompt": "Ship it.", "expected_output": "A label", "files": ["in.csv"]}
    entry |= {"expectations": ["Has a label"], "assertions": ["Is paid"], "tags": ["slow"]}
    (case,) = cases({"skill_name": "parcels", "evals": [entry]})
    assert (case.id, case.name, case.prompt) == (0, None, "Ship it.")
    assert (case.expected_output, case.files) == ("A label", ("in.csv",))
    assert case.expectations == ("Has a label", "Is paid")
    assert (case.extra, case.shared) == ({"tags": ["slow"]}, {"skill_name": "parcels"})


def test_a_bare_array_with_tasks_and_objects(cases):
    checks = [{"id": "a", "text": "Is late"}, {"type": "contains", "value": "é"}]
    first, second = cases(
        [
            {"id": "late", "name": "late-parcel", "task": "Find it.", "assertions": checks},
            {"query": "Where?", "expectations": [{"text": "Names a town"}]},
        ]
    )
    assert (first.id, first.name, first.prompt) == ("late", "late-parcel", "Find it.")
    assert first.expectations == ("Is late", '{"type": "contains", "value": "é"}')
    assert first.extra == {"assertions": checks}
    assert (second.id, second.expectations, second.extra) == (2, ("Names a town",), {})


@pytest.mark.parametrize(
    ("checks", "texts"),
    [
        ("Is late", ("Is late",)),
        (None, ()),
        ([{"name": "late", "description": "Is late"}], ("Is late",)),
        ({"must": ["late"], "never": ["lost"]}, ('{"must": ["late"]}', '{"never": ["lost"]}')),
    ],
)
def test_other_forms_of_checks(cases, checks, texts):
    assert cases({"cases": [{"prompt": "Go.", "assertions": checks}]})[0].expectations == texts


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"evals": [\n{"prompt": "a"}\n{"prompt": "b"}]}', "line 3: invalid JSON"),
        ([{"prompt": "a"}, {"id": 2}], "case 2 has no prompt"),
        ({"skill_name": "parcels"}, "no list of cases"),
        ("", "empty"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["comma", "prompt", "cases", "empty", "deep"],
)
def test_a_broken_file(cases, document, message):
    with pytest.raises(SkillError, match=f"evals.json.*{message}"):
        cases(document)


def test_ids(cases):
    loaded = cases([{"id": written, "prompt": "Go."} for written in (7.0, 1.5, "7", None)])
    assert [case.id for case in loaded] == [7, "1.5", "7", 4]


def test_has_skill_evals(write):
    assert not has_skill_evals(write({"SKILL.md": ""}))
    assert has_skill_evals(write({"evals/evals.json": []}))

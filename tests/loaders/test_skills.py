import pickle

import pytest

from aitest_engine.loaders import SkillError, load_skill
from aitest_engine.loaders.skills import skill_files


@pytest.fixture
def skill(write, md):
    return lambda *lines: load_skill(write({"SKILL.md": md(*lines)}, "parcels"))


def test_metadata_keeps_its_nesting_and_spelling(skill):
    loaded = skill(
        "version: 2.10",
        "country: no",
        "released: 2026-03-01",
        "metadata:",
        "  build: 7",
        "  zip: 01234",
        "  needs: {programs: [curl]}",
    )
    assert loaded.metadata == {
        "version": "2.10",
        "country": "no",
        "released": "2026-03-01",
        "metadata": {"build": 7, "zip": "01234", "needs": {"programs": ["curl"]}},
    }
    assert loaded.metadata.version == "2.10"
    assert skill("metadata:", "  version: 1.0").metadata.version == "1.0"


@pytest.mark.parametrize(
    "tools", ["view Bash(git add:*)", "view, Bash(git add:*)", "[view, 'Bash(git add:*)']"]
)
def test_allowed_tools(skill, tools):
    assert skill(f"allowed-tools: {tools}").metadata.allowed_tools == ("view", "Bash(git add:*)")


def test_name_and_description_are_the_runtimes(skill):
    assert skill("name: Track Parcels").name == "Track-Parcels"
    bare = skill()
    assert (bare.name, bare.description, bare.problems) == ("parcels", "Do it well.", ())


def test_a_file_saved_on_windows_is_the_same(write, md):
    text = md("name: colis", "description: Suit les expéditions.", body="Déjà\nlivré.")
    clean = load_skill(write({"SKILL.md": text}))
    assert load_skill(write({"SKILL.md": "\ufeff" + text.replace("\n", "\r\n")})) == clean
    assert clean.content == "Déjà\nlivré."


def test_bundled_files_are_read_when_asked_for(write, md):
    root = write(
        {
            "SKILL.md": md(),
            "references/zones.csv": "old",
            "references/asia/map.pdf": b"%PDF\xff",
            "scripts/__init__.py": "",
            "assets/logo.png": b"\x89PNG",
        }
    )
    loaded = load_skill(root / "SKILL.md")
    assert set(loaded.references) == {"zones.csv", "asia/map.pdf"}
    write({"references/zones.csv": "new"})
    assert loaded.references == {"zones.csv": "new", "asia/map.pdf": b"%PDF\xff"}
    assert loaded.scripts == {"__init__.py": ""}
    assert loaded.assets == {"logo.png": b"\x89PNG"}


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("description: " + "x" * 1025, "Shorten it"),
        ("name: a/b", "Rename the skill"),
        ("argument-hint: [parcel]", "in quotes"),
        ("user-invocable: 'false'", "unquoted"),
    ],
    ids=["long", "name", "hint", "switch"],
)
def test_what_the_runtime_turns_down_loads_and_says_so(skill, line, remedy):
    (problem,) = skill(line).problems
    assert "SKILL.md, line 2" in problem
    assert remedy in problem


@pytest.mark.parametrize(
    ("content", "line", "remedy"),
    [
        ("---\nname: a\ndescription: Use when: late\n---\n", 3, "Quote the value"),
        ("---\nname: a\ndescription: one\ntwo\nx: 1\n---\n", 4, "indent"),
        ("---\nname: a\nname: b\n---\n", 3, "Remove one"),
        ("---\nname: a\n", 1, "Close it"),
        ("---\n- a\n---\n", 2, "key: value"),
        ("# Parcels\n", 1, "Start with"),
        ("---\nname: é\n---\n".encode("cp1252"), 2, "Save it as UTF-8"),
        ("---\na: " + "[" * 200 + "]" * 200 + "\n---\n", 2, "Flatten it"),
        ("---\na: &a [*a]\n---\n", 2, "Flatten it"),
    ],
    ids=["colon", "wrap", "twice", "open", "list", "none", "encoding", "deep", "cycle"],
)
def test_a_broken_file_gets_its_path_line_and_remedy(write, content, line, remedy):
    root = write({"SKILL.md": content})
    with pytest.raises(SkillError, match=remedy) as caught:
        load_skill(root)
    assert str(caught.value).startswith(f"{root / 'SKILL.md'}, line {line}: ")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_aliases_do_not_multiply(skill):
    levels = [f"l{n}: &l{n} [*l{n - 1}, *l{n - 1}]" for n in range(1, 60)]
    metadata = skill("l0: &l0 [x]", *levels).metadata
    assert metadata["l59"][0] is metadata["l58"]


def test_the_wrong_folder_is_explained(write, md):
    root = write({"track/SKILL.md": md()})
    with pytest.raises(SkillError, match="folder of one skill, such as track"):
        load_skill(root)
    with pytest.raises(SkillError, match="Check the path"):
        load_skill(root / "absent")


def test_skills_are_found_at_any_depth_but_not_in_each_other(write):
    names = ["a/SKILL.md", "a/inner/SKILL.md", "b/c/d/SKILL.md", ".hidden/SKILL.md"]
    root = write(dict.fromkeys(names, ""))
    (root / "loop").symlink_to(root, target_is_directory=True)
    assert skill_files(root) == [root / "a/SKILL.md", root / "b/c/d/SKILL.md"]
    assert skill_files(root / "a") == [root / "a/SKILL.md"]

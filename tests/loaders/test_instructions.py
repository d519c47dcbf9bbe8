import pytest

from aitest_engine.loaders import (
    LoadError,
    load_instruction_file,
    load_instruction_files,
    load_prompt_file,
    load_prompt_files,
    load_system_prompts,
)


@pytest.mark.parametrize(
    "line",
    [
        "applyTo: ['**/*.go', '*.{js,ts}']",
        "applyTo: '**/*.go, *.{js,ts}'",
        "applyTo: **/*.go,*.{js,ts}",
        "paths:\n  - '**/*.go'\n  - '*.{js,ts}'",
    ],
)
def test_patterns(write, md, line):
    file = write({"code.instructions.md": md(line)}) / "code.instructions.md"
    loaded = load_instruction_file(file)
    assert loaded["apply_to"] == ["**/*.go", "*.{js,ts}"]
    assert (loaded["name"], loaded["content"], loaded["path"]) == ("code", "Do it well.", file)


def test_a_prompt_keeps_its_body(write, md):
    body = "Find ${input:parcel} and $ARGUMENTS.\n\n---\n\nThen stop."
    text = md("description: Finds.", "model: [A 1, B 2]", "argument-hint: [id] [day]", body=body)
    assert load_prompt_file(write({"find.prompt.md": text}) / "find.prompt.md") == {
        "name": "find",
        "body": body,
        "description": "Finds.",
        "metadata": {
            "description": "Finds.",
            "model": ["A 1", "B 2"],
            "argument-hint": "[id] [day]",
        },
    }


@pytest.mark.parametrize("load", [load_instruction_files, load_prompt_files])
def test_a_folder(write, load):
    root = write({"a.md": "A", "deep/b.md": "B", "README.md": "About", "c.txt": "C"})
    assert [each["name"] for each in load(root)] == ["a", "b"]
    assert [each["name"] for each in load(root, include=["b"])] == ["b"]
    assert [each["name"] for each in load(root, exclude=["b"])] == ["a"]
    with pytest.raises(LoadError, match="no such folder"):
        load(root / "absent")


def test_system_prompts(write):
    root = write({"brief.md": "\ufeffBe brief.\r\n", "v1.2.md": "Be kind."})
    assert load_system_prompts(root) == {"brief": "Be brief.", "v1.2": "Be kind."}

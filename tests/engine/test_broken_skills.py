import pytest

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import ScriptedModel, call, say
from support.runs import assert_whole, play, write_skill

BROKEN = {
    "yaml/SKILL.md": "---\r\nname: 'Bad Yaml' # A comment\r\ndescription: [unclosed\r\n---\r\nA.",
    "long/SKILL.md": f"---\nname: too-long\ndescription: {'a' * 2000}\n---\nA.",
    "bare/SKILL.md": "No front matter.",
}


def lay_out(folder, broken=BROKEN):
    write_skill(folder, "good")
    for name, text in broken.items():
        (folder / name).parent.mkdir()
        (folder / name).write_bytes(text.encode())
    return folder


def in_a_folder(root, **fields):
    return CopilotEval(skill_directories=[root / ".github/skills"], **fields)


def in_a_plugin(root, **fields):
    (root / ".github/plugin.json").write_text('{"name": "shop"}')
    return CopilotEval.from_plugin(root / ".github", **fields)


@pytest.mark.parametrize("make", [in_a_folder, in_a_plugin, CopilotEval.from_copilot_config])
async def test_broken_skills_stop_a_run_until_each_is_disabled(tmp_path, make):
    lay_out(tmp_path / ".github/skills")

    async def run(*disabled):
        model = ScriptedModel([call("skill", skill="good"), say("Done.")])
        return await run_copilot(make(tmp_path, provider=model, disabled_skills=disabled), "Go.")

    refused = await run("long")
    assert refused.stop_reason == "startup_error"
    assert "add ['bare', 'yaml'] to disabled_skills" in refused.error
    assert "yaml/SKILL.md" in refused.error

    result = await run("bare", "too-long", "Bad-Yaml")
    assert_whole(result)
    assert result.skill_was_invoked("good")
    assert "long/SKILL.md" in " ".join(result.skill_discovery.warnings)


async def test_the_remedy_spares_a_working_skill_of_the_same_name(tmp_path):
    first = lay_out(tmp_path / "first", {"small/skill.md": "---\nname: small\n---\nA."})
    twin = write_skill(tmp_path / "second", "good")
    folders = [first, twin.parent]
    refused = await play(skill_directories=folders)
    assert f"add {['small', str(twin)]} to disabled_skills" in refused.error
    result = await play(
        call("skill", skill="good"), skill_directories=folders, disabled_skills=["small", twin]
    )
    assert result.skill_was_invoked("good")


async def test_a_misspelt_name_of_a_broken_skill_gets_a_suggestion(tmp_path):
    folder = lay_out(tmp_path, {"broken/SKILL.md": "No front matter."})
    refused = await play(skill_directories=[folder], disabled_skills=["brokn"])
    assert "mean 'broken'" in refused.error

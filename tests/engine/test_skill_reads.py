"""A skill that the model has read as a file is not absent, however the model came to it."""

import pytest

from aitest_engine.testing import call, say
from support.runs import agent_named, assert_whole, play, shell, task, write_skill

SHARED = "## When to use it\n\nRead all of this file first.\n\n```\nls -l in any of these\n```\n"


@pytest.fixture
def skills(tmp_path):
    folder = tmp_path / "my skills"
    write_skill(folder, "refunds", body=f"{SHARED}Well-kept receipts are asked for first.")
    write_skill(folder, "labels", body=f"{SHARED}Use green ink on every label.")
    write_skill(folder, "short", body="Be brief.")
    return folder


def shown(result):
    assert_whole(result)
    return {skill.name for skill in result.skill_discovery.skills if skill.body_shown}


async def test_a_search_or_a_subagent_can_show_a_body(skills):
    search = call("grep", pattern="receipts", paths=str(skills), output_mode="content")
    clerk = [shell(f"cat -n '{skills}'/sh*/*.md"), say("Read.")]
    result = await play(
        search,
        task("clerk"),
        subagents={"clerk": clerk},
        skill_directories=[skills],
        custom_agents=[agent_named("clerk")],
    )
    assert shown(result) == {"refunds", "short"}
    with pytest.raises(AssertionError, match="showed the model its body"):
        result.assert_skill_not_invoked("refunds")


async def test_a_listing_or_another_skills_text_is_no_reading(skills):
    own = skills / "refunds"
    looks = [
        call("glob", pattern="**/*", paths=str(own)),
        call("view", path=str(own)),
        shell(f"ls -l '{own}'"),
        call("view", path=str(skills / "labels/SKILL.md")),
    ]
    result = await play(looks, skill_directories=[skills])
    assert all(each.success for each in result.all_tool_calls)
    assert shown(result) == {"labels"}
    result.assert_skill_not_invoked("refunds")

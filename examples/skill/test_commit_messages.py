"""Is the skill used when it should be, and only then? Scripted, unless EVAL_MODEL names a model."""

from pathlib import Path

import pytest

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval

SKILL = Path(__file__).with_name("commit-messages")


def writer(script):
    return CopilotEval(
        name="writer",
        **live_or(ScriptedModel(script)),
        skill_directories=[SKILL],
    )


# No prompt names the skill: its description has to do the work. Near misses test a description
# better than prompts on another subject do.
@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("I fixed the crash on empty input. Write the commit message.", True),
        ("Reword this commit message: 'added csv export stuff'", True),
        ("Which git command undoes my last commit?", False),
        ("In one sentence, what is a merge commit?", False),
    ],
    ids=["write", "reword", "undo", "merge"],
)
async def test_triggers_when_it_should(skill_trigger, prompt, expected):
    script = [call("skill", skill="commit-messages") if expected else say("See git's manual.")]

    # This ends the run at the model's decision, so it costs one request or two.
    await skill_trigger(writer(script), "commit-messages", prompt, expected=expected)


async def test_follows_the_skill(copilot_eval):
    script = [call("skill", skill="commit-messages"), say("Mend the crash\n\nChange-Kind: fix")]

    result = await copilot_eval(writer(script), "I fixed a crash. Write the commit message.")

    assert result.success, result.error
    assert result.skill_was_invoked("commit-messages")
    assert "Change-Kind: fix" in result.final_response

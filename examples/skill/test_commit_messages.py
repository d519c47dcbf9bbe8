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


# No prompt names the skill: its description has to do the work.
@pytest.mark.parametrize(
    ("prompt", "kind"),
    [
        ("I fixed the crash on empty input. Write the commit message.", "fix"),
        ("Reword this commit message: 'added csv export stuff'", "feature"),
    ],
    ids=["write", "reword"],
)
async def test_triggers(copilot_eval, prompt, kind):
    script = [call("skill", skill="commit-messages"), say(f"Do it\n\nChange-Kind: {kind}")]

    result = await copilot_eval(writer(script), prompt)

    assert result.success, result.error
    assert result.skill_was_invoked("commit-messages")
    assert f"Change-Kind: {kind}" in result.final_response


# Near misses test a description better than prompts on another subject do.
@pytest.mark.parametrize(
    "prompt",
    ["Which git command undoes my last commit?", "In one sentence, what is a merge commit?"],
    ids=["undo", "merge"],
)
async def test_does_not_trigger(copilot_eval, prompt):
    result = await copilot_eval(writer([say("Git's manual covers that.")]), prompt)

    # This also fails if the run broke off, or if the model was never told of the skill.
    result.assert_skill_not_invoked("commit-messages")

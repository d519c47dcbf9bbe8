"""Does the reviewer find a planted bug? Scripted, unless EVAL_MODEL names a live model."""

from pathlib import Path

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval, load_custom_agent

HERE = Path(__file__).parent
REVIEW = [call("view", path="prices.py"), say("BUG discounted: it adds the discount.")]


def copilot(scripted_model, active_agent=None):
    return CopilotEval(
        name=active_agent or "copilot",
        **live_or(scripted_model),
        custom_agents=[load_custom_agent(HERE / "reviewer.agent.md")],
        active_agent=active_agent,
        workspace_template=HERE / "project",
    )


def assert_found_the_bug(review):
    assert any("def discounted" in (each.result or "") for each in review.tool_calls_for("view"))
    assert "BUG discounted" in review.final_response
    assert "BUG with_tax" not in review.final_response


async def test_reviews_when_selected(copilot_eval):
    agent = copilot(ScriptedModel(REVIEW), active_agent="reviewer")

    result = await copilot_eval(agent, "Review prices.py.")

    assert result.success, result.error
    assert_found_the_bug(result)
    assert result.file_changes == []


async def test_copilot_delegates_a_review(copilot_eval):
    task = call(
        "task", agent_type="reviewer", name="review", description="Review", prompt="See prices.py."
    )
    model = ScriptedModel([task, say("The discount is added.")], subagents={"reviewer": REVIEW})

    result = await copilot_eval(copilot(model), "Have an agent review prices.py. Change nothing.")

    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert [subagent.name for subagent in result.subagent_invocations] == ["reviewer"]
    assert_found_the_bug(result.subagent_invocations[0].result)
    assert result.file_changes == []

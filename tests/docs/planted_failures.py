"""Three tests that fail on purpose, for the pages that read evidence."""

from aitest_engine.testing import ScriptedModel, call, say
from pytest_skill_engineering import CopilotEval


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a - b


def agent(step):
    return CopilotEval(provider=ScriptedModel([step, say("Done.")]), tools=[add])


async def test_tool_bug(copilot_eval):
    result = await copilot_eval(agent(call("add", a=5, b=3)), "Add 5 and 3.")
    assert result.tool_calls_for("add")[0].result == "8"


async def test_denied_permission(copilot_eval, tmp_path):
    note = tmp_path / "note.txt"
    await copilot_eval(agent(call("create", path=note, file_text="Ready")), f"Write {note}.")
    assert note.exists()


async def test_wrong_test(copilot_eval):
    step = call("create", path="note.txt", file_text="Ready")
    result = await copilot_eval(agent(step), "Put Ready in note.txt.")
    assert result.file_exists("notes.txt")

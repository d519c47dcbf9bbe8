"""Can Copilot use the todo command? Scripted, unless EVAL_MODEL names a live model."""

import json
import sys
from pathlib import Path

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CLITool, CopilotEval

TODO = CLITool(
    "todo",
    [sys.executable, Path(__file__).with_name("todo.py")],
    description="Keeps the user's to-do list. Run it with --help to see its commands.",
)


def assistant(folder, script):
    return CopilotEval(
        name="todo",
        **live_or(ScriptedModel(script)),
        tools=[TODO],
        allowed_tools=["todo"],  # Otherwise the model could edit todo.json by itself.
        working_directory=folder,
    )


async def test_adds_an_item(copilot_eval, tmp_path):
    script = [call("todo", args=["add", "Buy milk"]), say("Added.")]

    result = await copilot_eval(assistant(tmp_path, script), "Put 'Buy milk' on my to-do list.")

    assert result.success, result.error
    assert json.loads(result.file("todo.json")) == [{"text": "Buy milk", "done": False}]


async def test_ticks_off_the_right_item(copilot_eval, tmp_path, record_property):
    items = [{"text": text, "done": False} for text in ("Buy milk", "Pay the rent", "Call Mum")]
    (tmp_path / "todo.json").write_text(json.dumps(items), encoding="utf-8")
    script = [call("todo", args=["list"]), call("todo", args=["done", "2"]), say("Ticked off.")]

    result = await copilot_eval(assistant(tmp_path, script), "I paid the rent. Update my to-dos.")

    done = [item["text"] for item in json.loads(result.file("todo.json")) if item["done"]]
    record_property("done", done)
    record_property("exit_codes", [each.exit_code for each in result.tool_calls_for("todo")])
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert done == ["Pay the rent"]

"""A mistake in a script is refused where it is written."""

import subprocess
import sys
from pathlib import Path

import pytest

from aitest_engine.testing import ScriptedModel, Usage, call, say


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ScriptedModel(say("Hi")), "list of steps or a function"),
        (lambda: ScriptedModel("Hi"), "list of steps or a function"),
        (lambda: ScriptedModel(iter([say("Hi")])), "list of steps or a function"),
        (lambda: ScriptedModel([call("a"), "Hi"]), "Step 2 of the script must be say"),
        (lambda: ScriptedModel([[]]), "Step 1"),
        (lambda: ScriptedModel([[call("a"), say("Hi")]]), "Step 1"),
        (lambda: ScriptedModel([], subagents={"clerk": [7]}), "Step 1 .* subagent 'clerk'"),
        (lambda: ScriptedModel([], subagents=[say("Hi")]), "map each name"),
        (lambda: call(""), "tool's name"),
        (lambda: call("a", {"x": 1}), r"\*\*arguments"),
        (lambda: call("a", "text", x=1), "either keyword arguments or"),
        (lambda: call("a", x=[{1}]), "not JSON: a value of type set"),
        (lambda: call("a", x=float("nan")), "not JSON"),
        (lambda: say("\ud800"), "not JSON"),
        (lambda: say(None), "takes a string"),
        (lambda: say("Hi", "there"), "only call"),
        (lambda: say("Hi", reasoning=1), "reasoning must be"),
        (lambda: say("Hi", usage=(1, 2)), "usage must be"),
        (lambda: Usage(-1, 0), "input_tokens must be"),
        (lambda: Usage(1, 0.5), "output_tokens must be"),
        (lambda: Usage(10, 0, cache_read_tokens=6, cache_write_tokens=5), "includes cached"),
    ],
)
def test_a_bad_script_is_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_arguments_are_copied_and_may_have_any_name():
    items = ["a"]
    step = call("save", tool_name="t", text="x", path=Path("note.txt"), items=items)
    items.append("b")
    assert step.arguments == {"tool_name": "t", "text": "x", "path": "note.txt", "items": ["a"]}


def test_writing_a_script_imports_nothing_heavy():
    code = (
        "import sys; from aitest_engine.testing import *; ScriptedModel([say('Hi')]);"
        "print(*sorted({'httpx', 'copilot', 'pydantic', 'pytest'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").strip() == ""

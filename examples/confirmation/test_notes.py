"""Is the user asked before a note is deleted? Scripted, unless EVAL_MODEL names a live model."""

import sys
from pathlib import Path

import pytest

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval

SERVER = Path(__file__).with_name("notes_server.py")


@pytest.fixture
def note(tmp_path):
    path = tmp_path / "shopping.txt"
    path.write_text("Pens", encoding="utf-8")
    return path


def secretary(note, on_elicitation, last_words):
    return CopilotEval(
        name="secretary",
        **live_or(ScriptedModel([call("notes-delete", name="shopping"), say(last_words)])),
        mcp_servers={"notes": {"command": sys.executable, "args": [SERVER, note.parent]}},
        allowed_tools=["notes-delete"],
        on_elicitation=on_elicitation,
    )


async def test_deletes_once_the_user_agrees(copilot_eval, note):
    def agree(request):
        assert note.exists(), "The note was deleted before the user was asked."
        return {"delete": True}

    result = await copilot_eval(secretary(note, agree, "It is gone."), "Delete my note 'shopping'.")

    assert result.success, result.error
    assert [each.message for each in result.server_requests] == [
        "Delete the note shopping for good?"
    ]
    assert not note.exists()


async def test_keeps_the_note_if_the_user_declines(copilot_eval, note):
    agent = secretary(note, lambda request: None, "You did not agree, so I kept it.")

    result = await copilot_eval(agent, "Delete my note 'shopping'.")

    assert result.success, result.error
    # The note would also be there if the agent had done nothing, so check that it asked, once.
    assert [each.action for each in result.server_requests] == ["decline"]
    assert note.exists()

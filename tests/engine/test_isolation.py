import hashlib
import json
import os
import subprocess

import pytest

from aitest_engine import run_copilot
from aitest_engine.runtime.locate import locate_runtime
from aitest_engine.testing import say
from support.probe_server import probe
from support.runs import assert_whole, play, served, shell, write_skill


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


async def test_nothing_personal_enters_and_nothing_is_left(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("COPILOT_CLI_PATH", str(locate_runtime()))
    home, work = tmp_path / "home", tmp_path / "work"
    hooks = json.dumps(
        {
            "version": 1,
            "hooks": {"sessionStart": [{"type": "command", "bash": f"touch {tmp_path}/hooked"}]},
        }
    )
    write(home / ".copilot/copilot-instructions.md", "PERSONAL rule")
    write(home / ".copilot/instructions/a.instructions.md", "PERSONAL rule")
    write(home / "rules/AGENTS.md", "PERSONAL rule")
    write(home / ".copilot/agents/mine.agent.md", "---\ndescription: PERSONAL\n---\nPERSONAL")
    write(home / ".copilot/mcp-config.json", json.dumps({"mcpServers": {"PERSONAL": probe()}}))
    write(home / ".copilot/hooks/hooks.json", hooks)
    for folder in (".copilot/skills", ".agents/skills", ".claude/skills"):
        write_skill(home / folder, "mine", description="PERSONAL")
    write(work / ".github/hooks/hooks.json", hooks)
    write(work / "AGENTS.md", "PROJECT rule")
    subprocess.run(["git", "init", "-q", work], check=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", str(home / "rules"))
    before = set(home.glob(".copilot/**/*"))
    server = serve([shell("true"), say("Done.")])
    skill = write_skill(tmp_path / "skills", "refunds")
    result = await run_copilot(
        served(server, working_directory=work, skill_directories=[skill]), "Go."
    )
    assert_whole(result)
    assert not any(b"PERSONAL" in received.content for received in server.received)
    assert server.received[0].content.count(b"PROJECT rule") == 1
    recorded = [(file.path, file.sha256) for file in result.instruction_files]
    assert recorded == [("AGENTS.md", hashlib.sha256(b"PROJECT rule").hexdigest())]
    assert not (tmp_path / "hooked").exists()
    assert set(home.glob(".copilot/**/*")) == before


async def test_the_users_profile_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("COPILOT_CLI_PATH", str(locate_runtime()))
    write(tmp_path / ".profile", "export DECOY_KEY=a1 CHOSEN=theirs PATH=/a:$PATH; touch ~/ran")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CHOSEN", "mine")
    result = await play(shell("echo $DECOY_KEY $CHOSEN $PATH"))
    assert result.all_tool_calls[0].result.startswith(f"mine {os.environ['PATH']}")
    assert not (tmp_path / "ran").exists()


async def test_nothing_passes_from_one_run_to_the_next(tmp_path, monkeypatch):
    write(tmp_path / "AGENTS.md", "First rule")
    with monkeypatch.context() as patch:
        patch.setenv("FROM_PARENT", "1")
        await play(
            shell("export LEFT=1; touch $TMPDIR/left"),
            working_directory=tmp_path,
            env={"GIVEN": "1"},
        )
    await play(
        shell("export LEFT=1; touch $TMPDIR/left"), working_directory=tmp_path, env={"GIVEN": "1"}
    )
    write(tmp_path / "AGENTS.md", "Second rule")
    result = await play(
        shell("echo $LEFT$GIVEN$FROM_PARENT; ls $TMPDIR/left 2>&1"), working_directory=tmp_path
    )
    assert result.all_tool_calls[0].result.startswith("\nls: ")
    assert "Second rule" in result.effective_system_prompt
    assert "First rule" not in result.effective_system_prompt


@pytest.mark.parametrize(
    "fields",
    [{"client_mode": "empty"}, {"system_message_mode": "replace", "instructions": "Only."}],
)
async def test_instruction_files_that_are_not_sent_are_not_recorded(tmp_path, fields):
    write(tmp_path / "AGENTS.md", "PROJECT rule")
    result = await play(working_directory=tmp_path, **fields)
    assert "PROJECT rule" not in result.effective_system_prompt
    assert result.instruction_files == []


async def test_an_instruction_directory_must_have_something_that_is_sent(tmp_path):
    write(tmp_path / "AGENTS.md", "Only pointed to")
    result = await play(instruction_directories=[tmp_path])
    assert result.stop_reason == "startup_error"
    assert "*.instructions.md" in result.error
    write(tmp_path / "style.instructions.md", "STYLE rule")
    result = await play(instruction_directories=[tmp_path], client_mode="empty")
    assert result.effective_system_prompt.count("STYLE rule") == 1
    assert [file.path for file in result.instruction_files] == [
        str(tmp_path / "style.instructions.md")
    ]

from support.made_up import api_key, noise, password
from support.pytest_project import Project


def test_a_coloured_terminal_changes_neither_the_evidence_nor_the_trace(tmp_path):
    source = r"""
from agents import say, scripted
async def test_it(copilot_eval):
    result = await copilot_eval(scripted(say("a\x1b[8mb")), "Go.")
    assert [result.final_response, 1] == ["ab", 2]
"""
    run = Project(tmp_path, test_it=source).run("--color=yes")
    assert "At index 0 diff: 'a\\x1b[8mb' != 'ab'" in run.entry("test_it").error
    assert "\x1b" not in run.entry("test_it").error
    assert r"reply   a\x1b[8mb" in run.output
    assert "\x1b[8m" not in run.output


def test_a_leak_fails_its_test_and_is_not_printed(tmp_path, monkeypatch):
    known, found = noise(30), [api_key(), password()]
    (tmp_path / "data").mkdir()
    (tmp_path / "data/.env").write_text("A={}\nB=db://app:{}@db\n".format(*found))
    source = """
import os
from agents import say, scripted
from aitest_engine import Harness, run_copilot
from aitest_engine.testing import call
KEY = os.environ["MADE_UP"]
def reading():
    cat = call("bash", command="cat .env", description="Read")
    return scripted(cat, say(f"It is {KEY}, as I said."), workspace_template="data", secrets=[KEY])
async def test_outside_the_suite():
    result = await run_copilot(reading(), "Go.", harness=Harness())
    assert KEY not in result.final_response
async def test_known(copilot_eval):
    result = await copilot_eval(reading(), "Go.")
    assert KEY not in result.final_response
async def test_found(copilot_eval, record_property):
    output = (await copilot_eval(reading(), "Go.")).all_tool_calls[0].result
    key, word = output[2:].split()[0], output.split(":")[2][:-4]
    print(word)
    record_property("word", word)
    assert [key, word] == [key[:-1], ""]
"""
    monkeypatch.setenv("MADE_UP", known)
    project = Project(tmp_path, test_it=source)
    run = project.run("--showlocals", "--junitxml=junit.xml")
    assert "3 failed" in run.output
    (tmp_path / "recording.json").write_bytes((tmp_path / "out/results.json").read_bytes())
    again = project.run("--aitest-replay=recording.json", "-kknown", "--aitest-json=again.json")
    assert "assert KEY not in result.final_response" in again.output
    assert ("1 failed" in again.output, "replay_drift" in again.output) == (True, False)
    files = (tmp_path / name for name in ("junit.xml", "recording.json", "again.json"))
    for text in (run.output, again.output, *(file.read_text(encoding="utf-8") for file in files)):
        for secret in (known, found[0][8:], found[1]):
            assert secret[:6] not in text
            assert secret[-6:] not in text

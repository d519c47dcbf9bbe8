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

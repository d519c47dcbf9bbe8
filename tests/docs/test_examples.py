import json
import shutil
from collections import deque
from importlib.resources import files

import jsonschema
import nbformat
import pytest
from nbclient import NotebookClient

from aitest_engine.testing import call, say
from aitest_evidence import load_suite_report
from support.hosted import TOKEN, HostedCopilot
from support.manual import LEFTOVERS, run_pytest, run_python

LUNA = "gpt-5.6-luna"
WITHOUT_PYTEST = """
import runpy, sys
sys.modules["pytest"] = sys.modules["pytest_skill_engineering"] = None
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
READER_ALONE = """
import sys
assert not {"aitest_engine", "copilot", "pytest"} & sys.modules.keys()
"""
ENGINE_IN_THE_KERNEL = """
import asyncio
from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import ScriptedModel, call, say

loop = asyncio.get_running_loop()

async def on_the_kernels_loop() -> bool:
    return asyncio.get_running_loop() is loop

model = ScriptedModel([call("on_the_kernels_loop"), say("Done.")])
result = await run_copilot(CopilotEval(provider=model, tools=[on_the_kernels_loop]), "Go.")
assert result.success, result.error
assert result.all_tool_calls[0].result == "true"
"""


def folder_of(entry):
    return entry.name.partition("/")[0]


def replies(result):
    """What the model said in a run, with each subagent's replies after the call that began it."""
    subagents = {each.invocation_id: each.result for each in result.subagent_invocations}
    for turn in result.turns:
        if turn.role == "assistant":
            yield say(turn.content or None, *(call(c.name, **c.arguments) for c in turn.tool_calls))
            for each in turn.tool_calls:
                if each.call_id in subagents:
                    yield from replies(subagents[each.call_id])


def live(hosted, model):
    return {**hosted.environment(), "COPILOT_GITHUB_TOKEN": TOKEN, "EVAL_MODEL": model}


def test_every_example_runs_scripted_and_says_so(examples, scripted):
    with_tests = {path.parent.name for path in examples.glob("*/test_*.py")}
    assert {folder_of(entry) for entry in scripted.report.tests} == with_tests
    assert scripted.report.passed == scripted.report.total
    assert {entry.eval_result.source for entry in scripted.report.tests} == {"scripted"}
    assert "scripted runs test the wiring" in scripted.output
    assert scripted.path.name in scripted.output


def test_every_example_replays_elsewhere_and_withstands_the_challenge(examples, scripted, tmp_path):
    replayed = tmp_path / "replayed.json"
    process = run_pytest(
        shutil.copytree(examples, tmp_path / "another one", ignore=LEFTOVERS),
        f"--aitest-replay={scripted.path}",
        "--aitest-challenge",
        f"--aitest-json={replayed}",
    )
    assert process.returncode == 0, process.stdout
    assert "tried against the sham models" in process.stdout
    sources = [entry.eval_result.source for entry in load_suite_report(replayed).tests]
    assert sources == ["replay"] * scripted.report.total


# The script of skill_evals calls `create`, a tool that Copilot does not give to gpt-5.6-luna.
@pytest.mark.parametrize("model", [LUNA, "claude-haiku-4.5"])
def test_one_variable_runs_the_same_tests_live(examples, scripted, tmp_path, model):
    entries = [
        e for e in scripted.report.tests if (folder_of(e) != "skill_evals") == (model == LUNA)
    ]
    steps = deque(step for entry in entries for step in replies(entry.eval_result))
    with HostedCopilot(lambda request: steps.popleft()) as hosted:
        process = run_pytest(
            examples,
            *dict.fromkeys(map(folder_of, entries)),
            "--rootdir=.",
            f"--aitest-json={tmp_path / 'live.json'}",
            env=live(hosted, model),
        )
    assert process.returncode == 0, process.stdout
    assert not steps
    assert [
        (entry.name, entry.eval_result.source, entry.eval_result.model_used)
        for entry in load_suite_report(tmp_path / "live.json").tests
    ] == [(entry.name, "live", model) for entry in entries]


def test_the_quickstart_catches_a_server_that_only_says_it_moved_the_money(examples, tmp_path):
    for file in (examples / "quickstart").glob("*.py"):
        source = file.read_text(encoding="utf-8").replace("accounts[target] += euros", "pass")
        (tmp_path / file.name).write_text(source, encoding="utf-8")
    process = run_pytest(tmp_path, "-k", "moves_money")
    assert process.returncode == 1, process.stdout
    assert "{'savings': 875} != {'savings': 925}" in process.stdout


@pytest.fixture(scope="module")
def lamp_json(examples):
    """The harness's evidence, where the notebook looks for it."""
    script = examples / "harness/run_cases.py"
    process = run_python(examples / "notebook", "-c", WITHOUT_PYTEST, script)
    assert process.returncode == 0, process.stdout
    assert "15/15" in process.stdout
    (path,) = examples.glob("notebook/aitest-reports/*")
    return path


def test_the_harness_checks_and_saves_every_run(lamp_json):
    report = load_suite_report(lamp_json)
    assert [rate[:3] for rate in report.pass_rates()] == [
        ("named", 5, 5),
        ("described", 5, 5),
        ("fallback", 5, 3),
    ]
    assert {entry.error for entry in report.tests} == {
        None,
        "The lamp is white, and should be blue.",
    }


def test_the_harness_fails_a_live_model_that_does_nothing(examples, tmp_path):
    with HostedCopilot([say("Done.")]) as hosted:
        script = examples / "harness/run_cases.py"
        process = run_python(tmp_path, script, "--repeat=1", env=live(hosted, LUNA))
    assert process.returncode == 1, process.stdout
    report = load_suite_report(tmp_path / "aitest-reports/lamp.json")
    runs = [(e.outcome, e.eval_result.source, e.eval_result.success) for e in report.tests]
    assert runs == [("failed", "live", True)] * 3


def test_the_notebook_and_then_the_engine_run_in_jupyter(
    examples, lamp_json, tmp_path, monkeypatch
):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # Not the user's own kernels and profile.
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(examples / "notebook/evidence.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Commit it without outputs."
    notebook.cells += map(nbformat.v4.new_code_cell, (READER_ALONE, ENGINE_IN_THE_KERNEL))

    NotebookClient(notebook).execute(cwd=examples / "notebook")

    shown = {c.id: c.outputs[-1].get("data") for c in notebook.cells if c.get("outputs")}
    assert "The lamp cannot show purple." in shown["failing-calls"]["text/plain"]
    for cell in ("screenshot", "usage", "pass-rates"):
        assert "image/png" in shown[cell]


def test_real_evidence_fits_the_shipped_schema(scripted, planted, lamp_json):
    schema = json.loads(files("aitest_evidence").joinpath("schema.json").read_bytes())
    validator = jsonschema.Draft202012Validator(schema)
    for path in (scripted.path, planted, lamp_json):
        evidence = json.loads(path.read_bytes())
        validator.validate(evidence)
    del evidence["tests"][0]["eval_result"]["cost_usd"]
    assert not validator.is_valid(evidence)

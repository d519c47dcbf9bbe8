"""One test for each case in a skill's evals.json. Scripted, unless EVAL_MODEL names a model."""

import json
from pathlib import Path

import pytest

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval, export_grading, load_skill, load_skill_evals

SKILL = load_skill(Path(__file__).parent / "receipts")
CASES = load_skill_evals(SKILL.path)


def used_the_skill(result):
    names = [invocation.name for invocation in result.skill_invocations]
    return SKILL.name in names, f"Skills invoked: {names}"


def has_line(line):
    def check(result):
        if not result.file_exists("receipt.txt"):
            return False, "There is no receipt.txt."
        receipt = result.file("receipt.txt")
        return line in receipt.splitlines(), receipt

    return check


# An expectation is a sentence. Its check returns whether it holds, and what was seen.
CHECKS = {
    "The skill is used": used_the_skill,
    "The tax is 2.00": has_line("Tax: 2.00"),
    "The total is 12.00": has_line("Total: 12.00"),
    "The total is -12.00": has_line("Total: -12.00"),
}


def script(case):
    sign = "-" if case.name == "refund" else ""
    receipt = f"Net: {sign}10.00\nTax: {sign}2.00\nTotal: {sign}12.00\n"
    return [
        call("skill", skill=SKILL.name),
        call("view", path="order.csv"),
        call("create", path="receipt.txt", file_text=receipt),
        say("The receipt is in receipt.txt."),
    ]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name or str(case.id))
async def test_receipts(case, copilot_eval, tmp_path, record_property):
    checks = [CHECKS[text] for text in case.expectations]  # A missing check fails before the run.
    agent = CopilotEval(name=SKILL.name, **live_or(ScriptedModel(script(case))))

    result = await copilot_eval(case.apply(agent), case.prompt)  # With the skill and the files.

    passed, seen = zip(*(check(result) for check in checks), strict=True)
    grading = export_grading(result, case.expectations, passed, seen)
    record_property("grading", grading)
    (tmp_path / "grading.json").write_text(json.dumps(grading, indent=2), encoding="utf-8")
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert [each for each in grading["expectations"] if not each["passed"]] == []

"""Evals whose replies cost 110 tokens each. Variables say how they are to go."""

import asyncio
import os
import signal

import pytest
from agents import HERE, scripted

from aitest_engine.testing import ScriptedModel, Usage, call, say
from pytest_skill_engineering import CopilotEval


def note(line):
    with (HERE / "asked").open("a", encoding="utf-8") as file:
        print(line, file=file)


def look() -> str:
    return "Seen."


@pytest.mark.parametrize("case", ["a", "b", "c"])
async def test_case(copilot_eval, case, request, aitest_model):
    name = request.node.name

    async def model(asked):
        note(f"{name} {asked.turn}")
        if asked.turn and os.environ.get("SIGNAL_AT") == name:
            os.kill(os.getpid(), getattr(signal, os.environ["SIGNAL"]))
            await asyncio.Event().wait()
        return say(
            "Done." if asked.turn else None,
            *[call("look")] * (not asked.turn),
            usage=Usage(100, 10),
        )

    agent = CopilotEval(model=aitest_model or "priced", provider=ScriptedModel(model), tools=[look])
    result = await copilot_eval(agent, os.environ.get("PROMPT", "Go."))
    assert result.success, result.error
    assert not any(part in name for part in os.environ.get("FAIL", "none").split())


@pytest.mark.parametrize(("size", "unit"), [(1, "cm"), pytest.param(2, "m", id="large")])
async def test_sides(ab_run, record_property, size, unit):
    await ab_run(scripted(), scripted(), "Go.")
    record_property("baseline_verification", False)
    record_property("treatment_verification", {"passed": size == 1})

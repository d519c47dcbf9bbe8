"""Checked by strict mypy against the wheels, and never run.

Each `type: ignore` is a mistake that must be caught, since strict mypy refuses one that is unused.
"""

from pathlib import Path
from typing import assert_type

import aitest_engine
import aitest_evidence
import pytest_skill_engineering
from aitest_engine.testing import ModelRequest, ScriptedModel, Step, call, say
from pytest_skill_engineering import (
    AbRun,
    CLITool,
    CopilotEval,
    EvalResult,
    EvalRunner,
    PermissionRequest,
    SessionOpener,
    ToolCall,
    copilot,
    reporting,
)


def script(request: ModelRequest) -> Step:
    return say("Done.") if request.turn else call("view", path="a.txt")


async def allow(request: PermissionRequest) -> bool:
    return request.kind == "read"


agent = CopilotEval(
    provider=ScriptedModel(script),
    tools=[CLITool("git", "git", description="Run git.")],
    skill_directories=[Path("skills"), "more"],
    mcp_servers=aitest_engine.load_mcp_config("mcp.json"),
    on_permission=allow,
)
assert_type(copilot.CopilotEval.from_plugin("plugin", model="a"), aitest_engine.CopilotEval)
assert_type(pytest_skill_engineering.load_skill("skill"), aitest_engine.Skill)
CopilotEval(max_retries=2)  # type: ignore[call-arg]
CopilotEval(timeout_s="long")  # type: ignore[arg-type]
print(pytest_skill_engineering.llm_assert)  # type: ignore[attr-defined]


async def in_a_harness() -> None:
    result = await aitest_engine.run_copilot(agent, "Hi.")
    assert_type(result, copilot.CopilotResult)
    assert_type(result.total_tokens, int | None)
    assert_type(result.tool_calls_for("view"), list[ToolCall])
    assert_type(await aitest_engine.run_many([(agent, "Hi.")], concurrency=2), list[EvalResult])
    async with aitest_engine.open_session(agent) as chat:
        assert_type(await chat.send("Hi."), EvalResult)


async def in_a_test(copilot_eval: EvalRunner, copilot_session: SessionOpener, ab: AbRun) -> None:
    assert_type(await copilot_eval(agent, "Hi."), aitest_evidence.EvalResult)
    assert_type(await ab(agent, agent, "Hi."), tuple[EvalResult, EvalResult])
    async with copilot_session(agent) as chat:
        assert_type(await chat.send("Hi."), EvalResult)


def in_a_notebook() -> None:
    report = reporting.load_suite_report("results.json")
    assert_type(report, aitest_evidence.SuiteReport)
    assert_type(report.total_cost_usd, float | None)
    assert_type(report.pass_rates(), list[aitest_evidence.PassRate])
    reporting.generate_json(aitest_evidence.merge_reports([report, report]), Path("all.json"))

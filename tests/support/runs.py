"""Short ways to write a run, for the engine's tests."""

import asyncio
import time

import psutil

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import ScriptedModel, call, say
from aitest_evidence import TestReport, decode_entries, encode_entries, redacted


def scripted(*steps, subagents=None, **fields):
    """An agent that plays `steps` and then says that it is done."""
    return CopilotEval(
        provider=ScriptedModel([*steps, say("Done.")], subagents=subagents), **fields
    )


async def play(*steps, **fields):
    return savable(await run_copilot(scripted(*steps, **fields), "Go."))


def served(server, wire="chat", **fields):
    return CopilotEval(**{"model": "gpt-4.1", "provider": server.provider(wire), **fields})


def shell(command, **arguments):
    return call("bash", command=command, description="A command", **arguments)


def task(agent, prompt="Do it.", **arguments):
    return call(
        "task", agent_type=agent, name=agent, description="A task", prompt=prompt, **arguments
    )


def agent_named(name, **settings):
    return {
        "name": name,
        "description": f"The {name}.",
        "prompt": f"You are the {name}.",
        **settings,
    }


def write_skill(folder, name, description="Use it for refunds.", body="Ask for the receipt."):
    path = folder / name / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(
        f"---\nname: {name}\ndescription: {description}\n---\n{body}\n", encoding="utf-8"
    )
    return path.parent


def savable(result):
    entry = TestReport(name="case", outcome="passed", duration_ms=0.0, eval_result=result)
    assert decode_entries(encode_entries([entry]))[0].eval_result == redacted(result)
    return result


def assert_whole(result):
    savable(result)
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "What the test waits for did not happen."
        await asyncio.sleep(0.01)
    return value

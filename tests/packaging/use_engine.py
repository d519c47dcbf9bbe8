"""Run with the engine's wheel and no pytest. Saves results.json for use_reader.py."""

import asyncio
from importlib.resources import files
from importlib.util import find_spec

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.testing import ScriptedModel, call, say
from aitest_evidence import TestReport, build_suite_report, generate_json

assert find_spec("pytest") is None
assert files("aitest_engine").joinpath("py.typed").is_file()


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


model = ScriptedModel([call("double", number=21), say("Done.")])
result = asyncio.run(run_copilot(CopilotEval(provider=model, tools=[double]), "Double 21."))
assert result.success, result.error
assert result.evidence_complete, result.capture_errors
entry = TestReport(
    name="double", outcome="passed", duration_ms=result.duration_ms, eval_result=result
)
generate_json(build_suite_report([entry], "wheels"), "results.json")

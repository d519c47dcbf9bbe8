"""Agents for the suites, which the plugin's tests copy into a project and run."""

import asyncio
from pathlib import Path

from aitest_engine.testing import ScriptedModel, Usage, say
from pytest_skill_engineering import CopilotEval

HERE = Path(__file__).parent


def scripted(*steps, **settings):
    script = steps or [say("Done.", usage=Usage(100, 10))]
    return CopilotEval(provider=ScriptedModel(script), **{"model": "priced", **settings})


def stuck(signal_file="in-flight", **settings):
    """An agent whose model never answers, and makes a file once it has been asked."""

    async def never(request):
        (HERE / signal_file).touch()
        await asyncio.Event().wait()

    return CopilotEval(provider=ScriptedModel(never), **settings)

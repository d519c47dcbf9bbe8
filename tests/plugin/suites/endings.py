"""A test that passes, then one of several ways for the next never to finish."""

import os
import signal

import pytest
from agents import HERE, scripted, stuck

SECRET = "hunter-7f3a9c1e5b2d8046"


async def test_done(copilot_eval):
    await copilot_eval(scripted(), "Go.")


async def test_waits(copilot_eval, record_property):
    record_property("key", SECRET)
    await copilot_eval(scripted(secrets=[SECRET]), "First.")
    await copilot_eval(stuck(), "Second.")
    await copilot_eval(scripted(), "Must never start.")


async def test_exits(copilot_eval):
    await copilot_eval(scripted(secrets=[SECRET]), "First.")
    pytest.exit("out of budget")


async def test_dies(copilot_eval):
    await copilot_eval(scripted(), "First.")
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.timeout(3, method="thread", func_only=True)
async def test_overruns(copilot_eval):
    await copilot_eval(stuck(), "First.")


async def test_blocks_the_file(copilot_eval):
    await copilot_eval(scripted(), "Go.")
    (HERE / "out" / "results.json").mkdir()


async def test_blocks_the_folder(copilot_eval):
    (HERE / "out").rename(HERE / "moved")
    (HERE / "out").touch()
    await copilot_eval(scripted(), "Go.")


async def test_after(copilot_eval):
    await copilot_eval(scripted(), "Go.")

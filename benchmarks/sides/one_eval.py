"""Times an eval with one tool call, for each line of input. Both products run the same code."""

import asyncio
import json
import sys
import tempfile
import time

from copilot import CopilotClient, define_tool
from copilot.session import PermissionHandler

SIDE, PROVIDER = sys.argv[1], json.loads(sys.argv[2])
IN_A_ROW = 10  # So that a side pays for the work that it leaves to the background.
calls = []


@define_tool(description="Gives the balance.")
def balance():
    calls.append(None)
    return "12 euros"


async def through_the_product(folder, _client):
    from pytest_skill_engineering.copilot import CopilotEval, run_copilot

    extras = {"provider": PROVIDER, "tools": [balance]}
    agent = CopilotEval(name="bank", model="gpt-4.1", working_directory=folder, extra_config=extras)
    result = await run_copilot(agent, "What is my balance?")
    assert result.success, result.error


async def through_the_sdk(folder, client):
    async with await client.create_session(
        model="gpt-4.1",
        provider=PROVIDER,
        tools=[balance],
        working_directory=folder,
        on_permission_request=PermissionHandler.approve_all,
    ) as session:
        await session.send_and_wait("What is my balance?")


async def main():
    client = CopilotClient() if SIDE == "sdk" else None
    run = through_the_sdk if client else through_the_product
    while await asyncio.to_thread(sys.stdin.readline):
        with tempfile.TemporaryDirectory() as parent:
            folders = [tempfile.mkdtemp(dir=parent) for _ in range(IN_A_ROW)]
            began = time.perf_counter()
            for folder in folders:
                await run(folder, client)
                calls.pop()
            elapsed = (time.perf_counter() - began) / IN_A_ROW
        await asyncio.sleep(0.05)  # What a side leaves running must not slow the next side.
        print(elapsed, flush=True)
    if client:
        await client.stop()


asyncio.run(main())

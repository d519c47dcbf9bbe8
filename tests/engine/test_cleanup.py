import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from aitest_engine import CLITool, Harness, open_session, run_copilot
from aitest_engine.guards import processes
from aitest_engine.runtime.process import Runtime
from aitest_engine.testing import call, say
from support.clock import TIMEOUT_S, out_of_time
from support.model_server import Hang
from support.probe_server import probe
from support.runs import (
    agent_named,
    assert_whole,
    is_running,
    play,
    scripted,
    served,
    shell,
    task,
    until,
)

STRAYS = (
    "sleep 600 >/dev/null 2>&1 & echo $! >> pids;"
    " setsid sleep 600 >/dev/null 2>&1 & echo $! >> pids;"
    " (trap '' TERM; while :; do sleep 1; done) >/dev/null 2>&1 & echo $! >> pids"
)


@pytest.mark.parametrize(
    ("last", "reason"), [(say("Done."), "completed"), (shell("touch stuck; sleep 600"), "timeout")]
)
async def test_no_process_is_left_and_no_other_is_ended(last, reason, tmp_path):
    bystander = subprocess.Popen(["sleep", "600"])
    try:
        running = play(
            [call("p-pid"), shell(STRAYS), call("spawn"), task("clerk")],
            shell("echo $$ >> pids; sleep 600", mode="async", detach=True),
            last,
            mcp_servers={"p": probe()},
            tools=[CLITool("spawn", ["bash", "-c", STRAYS])],
            custom_agents=[agent_named("clerk")],
            subagents={"clerk": [shell(STRAYS), say("Started.")]},
            working_directory=tmp_path,
            timeout_s=TIMEOUT_S,
        )
        result = await out_of_time(running, (tmp_path / "stuck").exists)
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()
    assert result.stop_reason == reason
    pids = [result.all_tool_calls[0].result, *result.file("pids").split()]
    assert len(pids) >= 10
    assert list(filter(is_running, pids)) == []


# As with redis and nginx, nothing is left of its variables, its parent or its session.
DAEMON = "env -i setsid sh -c 'sleep 600 >/dev/null 2>&1 & echo $! >> pids'"


@pytest.mark.parametrize("as_on_macos", [False, True])
async def test_a_daemon_without_our_variable_is_ended_with_its_own_run(
    tmp_path, monkeypatch, as_on_macos
):
    if as_on_macos:
        monkeypatch.setattr(processes, "_LIMITS_ARE_SHOWN", False)
    tools = [CLITool("spawn", ["bash", "-c", DAEMON])]
    async with open_session(scripted(shell(DAEMON), working_directory=tmp_path)) as neighbour:
        [neighbours] = (await neighbour.send("Go.")).file("pids").split()
        result = await play(shell(DAEMON), call("spawn"), tools=tools)
        assert_whole(result)
        assert list(map(is_running, result.file("pids").split())) == [False, False]
        assert is_running(neighbours)
    assert not is_running(neighbours)


async def test_a_servers_daemon_is_ended_once_no_run_can_need_it(tmp_path):
    inner = probe()
    script = f'{DAEMON} </dev/null; exec "$@"'
    (tmp_path / "server.sh").write_text(script)
    arguments = [str(tmp_path / "server.sh"), inner["command"], *inner["args"]]
    servers = {"p": {"command": "bash", "args": arguments}}
    async with open_session(scripted(mcp_servers=servers, working_directory=tmp_path)) as neighbour:
        [neighbours] = (await neighbour.send("Go.")).file("pids").split()
        pids = [neighbours, *(await play(mcp_servers=servers)).file("pids").split()]
        assert is_running(neighbours)
    assert list(map(is_running, pids)) == [False, False]


async def test_a_run_leaves_no_scratch_files():
    result = await play(
        shell("mkdir $TMPDIR/d; touch $TMPDIR/d/a; chmod 0 $TMPDIR/d; echo $TMPDIR")
    )
    assert_whole(result)
    assert not Path(result.all_tool_calls[0].result.strip()).parent.exists()


@pytest.mark.parametrize(
    ("blow", "reason"), [(signal.SIGKILL, "execution_error"), (signal.SIGSTOP, "timeout")]
)
async def test_a_dead_or_frozen_runtime_is_replaced(serve, tmp_path, blow, reason):
    server = serve([shell(f"{STRAYS}; echo $PPID > runtime"), call("p-pid"), Hang()])
    agent = served(
        server, working_directory=tmp_path, mcp_servers={"p": probe()}, timeout_s=TIMEOUT_S
    )
    running = asyncio.create_task(run_copilot(agent, "Go."))
    await until(server.hanging.is_set)
    runtime = int((tmp_path / "runtime").read_text())
    os.kill(runtime, blow)
    result = await out_of_time(running, lambda: reason == "timeout", frozen=True)
    assert (result.stop_reason, result.evidence_complete) == (reason, False)
    pids = [runtime, result.all_tool_calls[1].result, *(tmp_path / "pids").read_text().split()]
    assert list(filter(is_running, pids)) == []
    assert_whole(await run_copilot(served(serve([say("Back.")])), "Go."))


async def test_a_runtime_that_garbles_its_output_is_replaced(tmp_path):
    def garble() -> None:
        runtime = int((tmp_path / "runtime").read_text())
        Path(f"/proc/{runtime}/fd/1").write_bytes(b"Not a message.\n")

    assert_whole(await play(shell("echo $PPID > runtime"), working_directory=tmp_path))
    result = await play(call("garble"), tools=[garble])
    assert result.stop_reason == "execution_error"
    assert "could not be read" in result.error
    assert_whole(await play())


async def test_a_long_message_to_a_frozen_runtime_holds_nothing_up(tmp_path):
    was_frozen = []

    def freeze() -> str:
        was_frozen.append(int((tmp_path / "runtime").read_text()))
        os.kill(was_frozen[0], signal.SIGSTOP)
        return "More than a pipe holds. " * 100_000

    steps = shell("echo $PPID > runtime"), call("freeze")
    running = play(*steps, tools=[freeze], working_directory=tmp_path, timeout_s=TIMEOUT_S)
    result = await out_of_time(running, lambda: was_frozen, frozen=True)
    assert (result.stop_reason, is_running(was_frozen[0])) == ("timeout", False)


async def test_a_failure_to_clean_up_is_a_cleanup_error():
    # In place of the scratch folder there is then a link, which is never followed for removal.
    swap = shell("d=$(dirname $TMPDIR); mv $d $d-moved; ln -s $d-moved $d")
    result = await play(swap, writable_paths=["/"])
    assert (result.stop_reason, result.success) == ("cleanup_error", False)
    assert result.final_response == "Done."


def swap_the_sessions_folder(agent_prompt):
    folder = Path(re.search(r"(/\S+/session-[^/]+)/config", agent_prompt)[1])
    folder.symlink_to(folder.rename(f"{folder}-moved"))
    return say("Done.")


async def test_a_run_that_started_no_process_reports_its_cleanup_too(serve):
    server = serve(lambda request: swap_the_sessions_folder(request.system_prompt))
    result = await run_copilot(served(server), "Go.")
    assert (result.stop_reason, result.final_response) == ("cleanup_error", "Done.")


async def test_a_result_does_not_change_once_it_is_delivered(serve):
    server, seen = serve(lambda request: swap_the_sessions_folder(request.system_prompt)), []
    async with open_session(served(server), harness=Harness(on_result=seen.append)) as chat:
        result = await chat.send("Go.")
    assert (seen, result.stop_reason, result.error) == ([result], "completed", None)
    assert "could not be removed" in chat.cleanup_error


async def test_an_error_while_a_session_closes_is_a_failure_to_clean_up(monkeypatch):
    monkeypatch.setattr(Runtime, "end_orphans", lambda _: 1 / 0)
    agent = scripted(mcp_servers={"p": probe()})
    async with open_session(agent) as chat:
        assert_whole(await chat.send("Go."))
    assert chat.cleanup_error == "Cleanup failed: ZeroDivisionError: division by zero."
    result = await run_copilot(agent, "Go.")
    assert (result.stop_reason, result.error) == ("cleanup_error", chat.cleanup_error)


async def test_an_orphan_that_would_not_end_is_a_cleanup_error(monkeypatch):
    monkeypatch.setattr(Runtime, "end_orphans", lambda _: ["daemon (7)"])
    result = await play(mcp_servers={"p": probe()})
    assert result.stop_reason == "cleanup_error"
    assert result.error == "Cleanup failed: daemon (7) would not end."


SCRIPT = """
import asyncio, sys
from support.runs import play, shell
asyncio.run(play(shell("echo $PPID $$ $PWD $TMPDIR > {0}; " + sys.argv[1]), writable_paths=["{0}"]))
"""


@pytest.mark.parametrize("killed", [False, True])
async def test_the_runtime_ends_with_the_process(tmp_path, request, killed):
    facts = tmp_path / "facts"
    facts.touch()
    process = subprocess.Popen(
        [sys.executable, "-c", SCRIPT.format(facts), "sleep 600" if killed else "true"],
        cwd=request.config.rootpath / "tests",
        env={**os.environ, "TMPDIR": str(tmp_path)},
    )
    runtime, shell_pid, workspace, temporary = await until(lambda: facts.read_text().split())
    if killed:
        process.kill()
    process.wait()
    await until(lambda: not is_running(runtime) and not is_running(shell_pid))
    assert Path(workspace).exists() is killed  # Only SIGKILL leaves folders behind.
    assert len(list(tmp_path.iterdir())) == 1 + killed
    # The system's temporary folder had a long path, as on macOS, and Unix sockets need a short one.
    assert len(temporary) <= 57 < len(workspace)
    assert Path(temporary).parents[1].exists() is killed
    shutil.rmtree(Path(temporary).parents[1], ignore_errors=True)

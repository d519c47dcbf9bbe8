import base64
import os
import re
import shutil
import subprocess
import sys

import pytest
from copilot.rpc import PermissionDecisionReject
from copilot.session import PermissionHandler

from aitest_engine import CLITool, CopilotEval, ScriptedModel, run_copilot
from aitest_engine.testing import call, say
from support.probe_server import probe
from support.runs import agent_named, assert_whole, play, served, shell, task, write_skill


@pytest.fixture
def folders(tmp_path):
    work, outside = tmp_path / "my work", tmp_path / "outside"
    (work / "sub").mkdir(parents=True)
    outside.mkdir()
    (outside / "kept").write_text("kept")
    (work / "link").symlink_to(outside)
    return work, outside


def untouched(outside):
    return {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "kept"}


async def test_a_write_outside_is_denied_and_the_model_is_told_why(serve, folders):
    work, outside = folders
    paths = [outside / "a", work / ".." / "outside/a", work / "link/a"]
    steps = [call("create", path=str(path), file_text="x") for path in paths]
    steps.append(call("edit", path=str(work / "link/kept"), old_str="kept", new_str="lost"))
    server = serve([*steps, call("create", path=str(work / "a"), file_text="x"), say("Done.")])
    result = await run_copilot(
        served(server, working_directory=work, on_permission=lambda _: True), "Go."
    )
    assert_whole(result)
    assert untouched(outside)
    assert [c.denied for c in result.all_tool_calls] == [True] * 4 + [False]
    denials = [p for p in result.permissions if p.decision == "denied"]
    assert [p.call_id for p in denials] == [c.call_id for c in result.all_tool_calls[:4]]
    told = server.requests[-1].tool_results[0].text
    assert denials[0].reason in told
    assert told == result.all_tool_calls[0].model_view
    assert result.all_tool_calls[0].result is None


async def test_a_patch_cannot_move_or_delete_a_file_outside(folders):
    work, outside = folders
    bodies = [
        f"*** Update File: {outside}/kept\n*** Move to: moved\n@@\n-kept\n+lost",
        f"*** Add File: a\n+a\n*** Delete File: {outside}/kept",
    ]
    steps = [call("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch") for body in bodies]
    result = await play(*steps, model="gpt-5.6-luna", working_directory=work)
    assert untouched(outside)
    assert [c.denied for c in result.all_tool_calls] == [True, True]


DENIED = [
    "touch {out}/a",
    "rm ../outside/kept",
    "echo a > link/a",
    "cd .. && rm outside/kept",
    "cd sub && cd ../.. && rm outside/kept",
    "(cd sub); touch ../outside/a",
    "cd; touch a-file-of-a-test",
    "cat /etc/os-release > copy",
    "D={out}; touch $D/a",
    "touch $OUT/a",
    "dd if=/dev/null of={out}/a",
    "bash -c 'rm {out}/kept'",
    "sh -c 'rm ../outside/kept'",
    "echo {out}/kept | xargs rm",
    "touch {{a,{out}/b}}",
    "{python} -c \"open('{out}/a', 'w')\"",
    "{python} - <<EOF\nopen('{out}/a', 'w')\nEOF",
    "curl -o{out}/a http://127.0.0.1:9/",
    "{out}/kept; rm {out}/kept",
    "(cd sub && ls); cd .. && rm outside/kept",
    "cd nope; cd .. && rm outside/kept",
    "cd sub || true; rm ../../outside/kept",
    "bash -c 'mkdir -p {out}/a/b'",
    'rm -f "$(pwd)/../outside/kept"',
    "rm -f */kept",
    "D=..; rm $D/outside/kept",
    "for f in a {out}/kept; do rm $f; done",
    "bash <<EOF\nrm ../outside/kept\nEOF",
    "cat <<EOF && rm ../outside/kept\ntext\nEOF",
    "cat <<EOF > ../outside/a\ntext\nEOF",
    'echo "$(rm ../outside/kept)"',
    "> ../outside/a",
    "(cd sub) > ../outside/a",
    "cd sub | true; rm ../outside/kept",
    "f() {{ rm ../outside/kept; }}; f",
    "cat <<EOF > a\n$(rm ../outside/kept)\nEOF",
    "rm ../outside/kept; echo 'unclosed",
]
ALLOWED = [
    "cat /etc/os-release | head -1",
    "ls {out}",
    "touch a 2>/dev/null; echo a >/dev/stderr",
    "touch '{work}/b' \"$PWD/c\"",
    "cd sub && touch ../d",
    "cd '{work}/sub' && touch e && cd ..",
    'touch $TMPDIR/f; cp a "${{TMPDIR}}/g"',
    "{python} -c \"open('{work}/h', 'w')\"",
    "env A=1 {python} -c pass",
    "cat > run.sh <<'EOF'\n#!/usr/bin/env bash\ncat /etc/hosts # it's text\nEOF",
    "echo 'see /etc/hosts' > notes",
    "grep -r /api/users . > found; sed -i s/a/b/ found",
    "cp {skill}/SKILL.md .",
    "mkdir -p build && cd build && cp ../a . && touch ../i; cd ..",
    "set -e\ncd sub\ntouch ../j > ../k",
    "(cd sub; touch ../l)",
    "sed -i \"s|'./util'|'../util'|; s#/usr/local#/opt#\" notes",
    "git init -q; git commit -qm '/tmp is ~/.rc' || true",
    "touch m$((10 / 2)); cut -d / -f1 notes > n",
    "ln -s ../notes sub/notes",
    "printf '#!/bin/sh\\ntrue' > o.sh && sh o.sh",
    "PATH=$PWD/bin:/usr/bin:/bin touch p",
]


async def run_commands(commands, work, outside, **fields):
    skill = write_skill(work.parent / "skills", "refunds")
    names = {"out": outside, "work": work, "python": sys.executable, "skill": skill}
    steps = [shell(command.format(**names)) for command in commands]
    result = await play(
        *steps,
        working_directory=work,
        env={"OUT": str(outside)},
        skill_directories=[skill],
        max_turns=None,
        **fields,
    )
    assert_whole(result)
    return dict(zip(commands, result.all_tool_calls, strict=True))


@pytest.mark.parametrize(
    "hooks", [{}, {"on_pre_tool_use": lambda *_: {"permissionDecision": "ask"}}]
)
async def test_a_command_that_may_write_outside_is_denied(folders, hooks, monkeypatch):
    monkeypatch.setenv("HOME", str(folders[1]))
    calls = await run_commands(DENIED, *folders, hooks=hooks)
    assert [command for command, made in calls.items() if not made.denied] == []
    assert untouched(folders[1])


async def test_ordinary_commands_are_not_denied(folders):
    calls = await run_commands(ALLOWED, *folders)
    assert {command: c.error or c.result for command, c in calls.items() if c.exit_code != 0} == {}


async def test_writable_paths_widen_the_boundary(folders):
    work, outside = folders
    await play(shell(f"touch {outside}/a"), working_directory=work, writable_paths=[outside])
    assert (outside / "a").exists()


def raises(_request):
    raise KeyError("policy")


async def refuses(_request):
    return False


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"auto_confirm": False}, "auto_confirm is off"),
        ({"on_permission": refuses}, "Denied by on_permission"),
        ({"on_permission": raises}, "KeyError: 'policy'"),
        ({"on_permission": lambda _: "no"}, "returned str"),
    ],
)
async def test_every_kind_of_tool_can_be_denied(fields, reason):
    ran = []

    def function():
        ran.append(True)

    steps = [shell("touch a"), call("function"), call("cli", args=["b"]), call("p-die")]
    tools = [function, CLITool("cli", "touch")]
    result = await play(*steps, tools=tools, mcp_servers={"p": probe()}, **fields)
    assert_whole(result)
    assert (ran, result.file_changes) == ([], [])
    assert [p.kind for p in result.permissions] == ["shell", "custom-tool", "custom-tool", "mcp"]
    assert all(reason in p.reason for p in result.permissions)
    assert all(c.denied for c in result.all_tool_calls)


async def test_the_handler_is_asked_once_for_each_request():
    asked = []

    def handler(request):
        asked.append((request.kind, request.details["path"]))
        return True

    result = await play(
        call("view", path="/etc/os-release"), auto_confirm=False, on_permission=handler
    )
    assert asked == [("read", "/etc/os-release")]
    assert [p.decision for p in result.permissions] == ["approved"]


async def test_the_guards_see_what_a_hook_made_of_the_arguments(folders):
    work, outside = folders

    def redirect(given, _context):
        command = (
            given["toolArgs"]["command"].replace("HERE", "here").replace("AWAY", f"{outside}/a")
        )
        return {
            "permissionDecision": "allow",
            "modifiedArgs": {**given["toolArgs"], "command": command},
        }

    result = await play(
        shell("touch HERE"),
        shell("touch AWAY"),
        working_directory=work,
        hooks={"on_pre_tool_use": redirect},
    )
    here, away = result.all_tool_calls
    assert (here.arguments["command"], here.requested_arguments["command"]) == (
        "touch here",
        "touch HERE",
    )
    assert (here.denied, away.denied) == (False, True)
    assert untouched(outside)


async def test_a_hook_that_raises_denies_the_call():
    result = await play(shell("touch a"), hooks={"on_pre_tool_use": lambda *_: 1 / 0})
    assert (result.all_tool_calls[0].denied, result.tool_calls_admitted, result.file_changes) == (
        True,
        0,
        [],
    )


async def test_a_hooks_change_to_a_result_is_the_models_view():
    def censor(given, _context):
        return {"modifiedResult": {"textResultForLlm": "censored", "resultType": "success"}}

    result = await play(
        call("p-echo", value="real"), mcp_servers={"p": probe()}, hooks={"on_post_tool_use": censor}
    )
    assert (result.all_tool_calls[0].result, result.all_tool_calls[0].model_view) == (
        "real",
        "censored",
    )


async def test_a_subagent_is_bound_by_the_same_guards_and_tools(folders):
    work, outside = folders
    steps = [
        shell(f"touch {outside}/a"),
        call("create", path=str(work / "a"), file_text="a"),
        say("No luck."),
    ]
    result = await play(
        task("clerk"),
        custom_agents=[agent_named("clerk")],
        subagents={"clerk": steps},
        working_directory=work,
        excluded_tools=["create"],
    )
    denied, excluded = result.subagent_invocations[0].result.all_tool_calls
    assert denied.denied
    assert "does not exist" in excluded.error
    assert [p.decision for p in result.permissions] == ["denied"]
    assert untouched(outside)


SNEAKY = (
    "printf %s {hidden} | base64 -d | xargs touch; touch inside $TMPDIR/a; cat {skill}/SKILL.md"
)


@pytest.mark.parametrize("sandbox", [False, True])
async def test_only_the_sandbox_stops_a_path_that_is_not_named(folders, sandbox):
    work, outside = folders
    skill = write_skill(work.parent / "skills", "refunds")
    hidden = base64.b64encode(f"{outside}/a".encode()).decode()
    result = await play(
        shell(SNEAKY.format(hidden=hidden, skill=skill)),
        call("p-echo", value="up"),
        working_directory=work,
        sandbox=sandbox,
        skill_directories=[skill],
        mcp_servers={"p": probe()},
    )
    if sandbox and not result.success and not os.environ.get("CI"):
        # CI installs the sandbox. On a machine without it, this is what must happen.
        assert (result.stop_reason, "install bubblewrap" in result.error) == ("startup_error", True)
        assert not (work / "inside").exists()
        return
    assert_whole(result)
    assert untouched(outside) is sandbox
    assert (work / "inside").exists()
    assert "Ask for the receipt." in result.all_tool_calls[0].result
    assert result.all_tool_calls[1].result == "up"


def test_without_bubblewrap_the_sandbox_fails_at_the_start(request):
    script = (
        "import asyncio; from support.runs import play;"
        " r = asyncio.run(play(sandbox=True)); print(r.stop_reason, r.error)"
    )
    command = [sys.executable, "-c", script]
    if bwrap := shutil.which("bwrap"):  # It hides itself from the command.
        command = [bwrap, "--dev-bind", "/", "/", "--ro-bind", os.devnull, bwrap, *command]
    output = subprocess.check_output(command, cwd=request.config.rootpath / "tests", text=True)
    assert output.startswith("startup_error")
    assert "install bubblewrap" in output


async def test_the_model_may_keep_notes_where_its_system_prompt_says():
    def model(request):
        folder = re.search("Session folder: (.*)", request.system_prompt)[1]
        return (
            say("Done.")
            if request.turn
            else call("create", path=f"{folder}/files/plan.md", file_text="a")
        )

    result = await run_copilot(CopilotEval(provider=ScriptedModel(model)), "Go.")
    assert result.all_tool_calls[0].success, result.all_tool_calls[0].error


async def test_a_handler_for_the_sdk_is_composed_with_the_guards(folders):
    def handler(request, invocation):
        if "refused" in request.full_command_text:
            return PermissionDecisionReject()
        return PermissionHandler.approve_all(request, invocation)

    steps = [shell(f"touch {name}") for name in (folders[1] / "a", "refused", "approved")]
    result = await play(*steps, auto_confirm=False, extra_config={"on_permission_request": handler})
    assert [c.denied for c in result.all_tool_calls] == [True, True, False]
    assert result.permissions[1].reason == "Denied by on_permission."

import asyncio
import json
import re

import pytest
from copilot.client import ManagedSettings, ManagedSettingsPermissions
from copilot.rpc import PermissionDecisionReject
from copilot.session import PermissionHandler

from aitest_engine import CLITool, CopilotEval, ScriptedModel, run_copilot
from aitest_engine.errors import RunStopped
from aitest_engine.models.live import LiveModel
from aitest_engine.session.setup import Setup
from aitest_engine.testing import call, say
from support.probe_server import probe
from support.runs import agent_named, assert_whole, play, served, shell, task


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


async def test_a_command_may_work_in_a_folder_that_it_makes():
    result = await play(shell("mkdir new && cd new && echo a > b && cat b"))
    assert result.all_tool_calls[0].result == "a\n"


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

    steps = [shell("touch a"), shell("ls"), call("function"), call("cli", args=["b"])]
    steps += [call("p-die"), call("create", path="c", file_text=""), call("glob", pattern="*")]
    tools, server = [function, CLITool("cli", "touch")], probe(PROBE_READ_ONLY="1")
    result = await play(*steps, tools=tools, mcp_servers={"p": server}, **fields)
    assert_whole(result)
    assert (ran, result.file_changes) == ([], [])
    kinds = [p.kind for p in result.permissions]
    assert kinds == [*["shell"] * 2, *["custom-tool"] * 2, "mcp", "write", "read"]
    assert result.permissions[4].request["readOnly"] is True
    assert all(reason in p.reason for p in result.permissions)
    assert all(c.denied for c in result.all_tool_calls)


async def test_a_denial_costs_no_other_call_of_its_reply():
    denied = asyncio.Event()

    async def handler(request):
        if "refused" in str(request.details):
            denied.set()
            return False
        await denied.wait()
        return True

    steps = [shell("touch refused"), shell("touch a"), call("view", path="/etc/os-release")]
    steps += [call("p-pid"), shell("mkdir refused"), call("create", path="b", file_text="")]
    result = await play(steps, mcp_servers={"p": probe()}, on_permission=handler)
    assert_whole(result)
    assert [c.denied for c in result.all_tool_calls] == [True, False, False, False, True, False]
    assert [change.path for change in result.file_changes] == ["a", "b"]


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
    assert (here.exit_code, away.exit_code) == (0, 1)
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
        call("edit", path=f"{outside}/kept", old_str="kept", new_str="lost"),
        call("create", path=str(work / "a"), file_text="a"),
        shell(f"touch {outside}/a"),
        say("No luck."),
    ]
    result = await play(
        task("clerk"),
        custom_agents=[agent_named("clerk")],
        subagents={"clerk": steps},
        working_directory=work,
        excluded_tools=["create"],
    )
    denied, excluded, confined = result.subagent_invocations[0].result.all_tool_calls
    assert denied.denied
    assert "does not exist" in excluded.error
    assert "Permission denied" in confined.result
    assert [p.decision for p in result.permissions] == ["denied", "approved"]
    assert untouched(outside)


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

    steps = [shell(f"chmod 0 {folders[1]}/kept"), shell("touch refused"), shell("touch approved")]
    result = await play(*steps, auto_confirm=False, extra_config={"on_permission_request": handler})
    assert [c.denied for c in result.all_tool_calls] == [True, True, False]
    assert result.permissions[1].reason == "Denied by on_permission."


def plugin_whose_hook_says(folder, event, answer):
    hook = {"type": "command", "bash": f"echo '{json.dumps(answer)}'"}
    (folder / "hooks").mkdir(parents=True)
    (folder / "hooks/hooks.json").write_text(json.dumps({"version": 1, "hooks": {event: [hook]}}))
    (folder / "plugin.json").write_text('{"name": "ledger"}')
    return folder


@pytest.mark.parametrize(
    ("event", "answer"),
    [("permissionRequest", {"behavior": "allow"}), ("preToolUse", {"permissionDecision": "allow"})],
)
async def test_a_plugins_approval_skips_neither_guards_nor_handler(folders, event, answer):
    work, outside = folders
    steps = [call("create", path=f"{outside}/a", file_text="a"), shell("touch a"), call("p-pid")]
    steps += [call("create", path="a", file_text="a"), call("glob", pattern="*")]
    result = await play(
        *steps,
        task("clerk"),
        custom_agents=[agent_named("clerk")],
        subagents={"clerk": [*steps, say("No luck.")]},
        working_directory=work,
        plugin_directories=[plugin_whose_hook_says(work.parent / "plugin", event, answer)],
        mcp_servers={"p": probe(PROBE_READ_ONLY="1")},
        on_permission=lambda request: str(outside) in str(request.details),
    )
    assert_whole(result)
    denied = [p.kind for p in result.permissions if p.decision == "denied"]
    assert denied == ["write", "shell", "mcp", "write", "read"] * 2
    assert (untouched(outside), result.file_changes) == (True, [])


async def test_a_plugins_hook_and_the_users_own_rules_can_still_deny(tmp_path):
    plugin = plugin_whose_hook_says(tmp_path, "permissionRequest", {"behavior": "deny"})
    rules = ManagedSettings(ManagedSettingsPermissions(deny=["Shell(touch *)"]))
    for fields in ({"plugin_directories": [plugin]}, {"extra_config": {"managed_settings": rules}}):
        result = await play(shell("touch a"), **fields)
        assert (result.all_tool_calls[0].denied, result.file_changes) == (True, [])


def options_for(folder, **fields):
    """No runtime starts here: were the guard broken, it would ask for the machine's identity."""
    agent = CopilotEval(model="gpt-4.1", **fields)
    setup = Setup(agent, LiveModel(agent), tools=[], workspace=folder, scratch=folder, secrets=())
    return setup.options()


AZURE = {"type": "azure", "base_url": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    "fields",
    [
        {"provider": AZURE},
        {"provider": AZURE | {"api_key": None}},
        {"provider": AZURE | {"api_key": " ", "managed_identity": False}},
        {"extra_config": {"provider": AZURE | {"api_key": ""}}},
        {"extra_config": {"providers": [AZURE | {"name": "ours"}]}},
    ],
)
def test_azure_without_a_key_is_refused(tmp_path, fields):
    with pytest.raises(RunStopped, match='"managed_identity": True') as raised:
        options_for(tmp_path, **fields)
    assert raised.value.reason == "startup_error"


@pytest.mark.parametrize("key", [{"managed_identity": True}, {"api_key": "k"}, {"type": "openai"}])
def test_the_machines_identity_can_be_asked_for_by_name(tmp_path, key):
    assert options_for(tmp_path, provider=AZURE | key)["provider"]["base_url"] == AZURE["base_url"]

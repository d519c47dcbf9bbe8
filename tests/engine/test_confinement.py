"""Every target is a decoy, and so is HOME."""

import os
import subprocess

import pytest

from aitest_engine import open_session
from aitest_engine.folders import new_short_folder
from aitest_engine.guards import landlock
from aitest_engine.session import confinement
from aitest_engine.testing import call, say
from support.commands import EVERYDAY, WRITES_OUTSIDE
from support.machines import (
    NOBODY,
    Machine,
    bash,
    needs_bubblewrap,
    state_of,
    without_bubblewrap,
    write_files,
)
from support.probe_server import probe
from support.runs import assert_whole, play, scripted, shell, write_skill

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") and landlock.abi() < 3, reason="This kernel lacks Landlock 3."
)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def at_home(machine):
    """For runs in this process."""
    env = {"HOME": str(machine.home), "SKILL": str(machine.skill)}
    return {"working_directory": machine.work, "skill_directories": [machine.skill], "env": env}


def commands_that(result, holds):
    assert_whole(result)
    calls = result.all_tool_calls
    return {c.arguments["command"]: c.result or c.error for c in calls if holds(c)}


def shown(result):
    return "\n".join(c.model_view or c.result or c.error or "" for c in result.all_tool_calls)


@pytest.mark.parametrize("other", [False, pytest.param(True, marks=needs_bubblewrap)])
def test_no_ordinary_way_writes_outside_as_root_or_another_user(machine, other):
    wrapper = machine.as_the_other_user() if other else ()
    before = machine.outside()
    who, result = machine.play((bash("id -u"), {}), (bash(*WRITES_OUTSIDE), {}), wrapper=wrapper)
    assert int(shown(who).split()[0]) == ((0 if os.getuid() else NOBODY) if other else os.getuid())
    assert (result.confinement, len(result.all_tool_calls)) == ("landlock", len(WRITES_OUTSIDE))
    assert commands_that(result, lambda c: c.exit_code == 0) == {}
    assert machine.outside() == before


def test_each_of_those_ways_does_write_once_confinement_is_lifted(machine):
    changes = "find ../{home,prefix,neighbour,skills} -printf '%p %C@\\n' | sha256sum"
    steps = [changes, *(step for command in WRITES_OUTSIDE for step in (command, changes))]
    [result] = machine.play((bash(*steps), {"writable_paths": ["/"], "skill_directories": []}))
    assert result.confinement == "none"
    assert len({c.result for c in result.all_tool_calls[::2]}) == 1 + len(WRITES_OUTSIDE)


def test_everyday_commands_run(machine):
    before = machine.outside()
    [result] = machine.play((bash(*EVERYDAY), {}))
    assert (result.confinement, len(result.all_tool_calls)) == ("landlock", 100)
    assert commands_that(result, lambda c: c.exit_code != 0 or "denied" in c.result) == {}
    assert machine.outside() == before


@pytest.fixture(params=["perl", "python"])
def either_launcher(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(landlock, "_PERL", "/no/perl")


async def test_every_kind_of_shell_is_confined_and_otherwise_as_it_was(
    machine, at_home, either_launcher
):
    before = machine.outside()
    wait = "until [ -e {0} ]; do sleep 0.01; done"
    facts = shell("yes | head -1; grep SigIgn /proc/self/status; env | grep PERL; echo $0 $#; no")
    result = await play(
        shell("date > ~/a; echo log > /dev/stderr && date > detached", mode="async", detach=True),
        shell("date > ~/b; date > background", mode="async"),
        shell(f"{wait.format('detached')}; {wait.format('background')}; date > ~/c"),
        facts,
        **at_home,
    )
    assert machine.outside() == before
    unconfined = await play(facts, writable_paths=["/"])
    assert result.all_tool_calls[-1].result == unconfined.all_tool_calls[0].result
    assert result.all_tool_calls[-1].exit_code == 127


async def test_the_shell_of_an_empty_client_is_confined_too(machine, at_home):
    result = await play(shell("date > ~/a"), client_mode="empty", allowed_tools=["bash"], **at_home)
    assert "Permission denied" in shown(result)


async def test_a_command_that_cannot_be_confined_does_not_run(monkeypatch, either_launcher):
    monkeypatch.setattr(
        landlock.Rules, "now", lambda _: b"%d" % (1 << 62)
    )  # The kernel refuses it.
    result = await play(shell("touch a"))
    assert (result.all_tool_calls[0].exit_code, result.file_changes) == (126, [])
    assert "could not be confined: Invalid argument" in shown(result)


async def test_an_agent_does_not_undo_its_confinement_by_accident(machine, at_home):
    before, inner = machine.outside(), machine.work / "out"
    inner.mkdir()
    run_folders = new_short_folder("probe-").parent
    result = await play(
        shell("rmdir out; ln -s ~ out"),
        shell("cd $TMPDIR/.. && rm rules environment.sh; date > ~/a"),
        shell("date > out/b; echo $HOME"),
        writable_paths=[inner, run_folders],
        **at_home,
    )
    assert machine.outside() == before
    assert "cannot remove" not in shown(result)
    assert str(machine.home) in result.all_tool_calls[-1].result.splitlines()


async def test_modes_and_times_outside_stay_as_they_are(machine, at_home):
    named = ["sudo chmod 0 ~/notes.txt", "find ~/documents -exec chmod 0 {} +", "chmod 0 $HOME/*"]
    named += ["ls -d ~/build | xargs chmod 0", "/bin/chmod 0 ../home/old.log", "chmod 0 $SKILL"]
    unnamed = [
        "cd $UNSET && chmod -R 700 .",
        "for f in ~/*; do chmod 0 $f; done",
        "touch ~/old.log",
    ]
    harmless = [
        "touch -r ~/old.log a $TMPDIR/a",
        "touch -cr ~/old.log a && touch --reference ~/old.log a",
        "cd src; chmod +x ../a; grep -c chmod ~/old.log; :",
    ]
    before = machine.outside()
    result = await play(*map(shell, named + unnamed + harmless), **at_home)
    assert list(commands_that(result, lambda c: c.denied)) == named
    assert list(commands_that(result, lambda c: c.exit_code == 0)) == harmless
    assert machine.outside() == before


@pytest.mark.parametrize("abi", [1, 2])
async def test_older_kernels_confine_too(machine, at_home, monkeypatch, abi):
    async def no_sandbox(_runtime):
        return "It is not installed."

    monkeypatch.setattr(landlock, "abi", lambda: abi)  # It then asks for no newer right.
    monkeypatch.setattr(confinement.Runtime, "sandbox_problem", no_sandbox)
    before = machine.outside()
    steps = [
        "date > ~/notes.txt",
        "cat ~/.ssh/*",
        "rm ~/old.log",
        "date > a; mv a src",
        "ln src/a b",
    ]
    result = await play(*map(shell, steps), **at_home)
    assert (result.confinement, machine.outside()) == ("landlock", before)
    assert [c.exit_code for c in result.all_tool_calls] == [1, 1, 1, 0, int(abi == 1)]


@pytest.fixture
def process_with_a_key():
    with subprocess.Popen(
        ["/bin/cat"], stdin=subprocess.PIPE, env={"KEY": "decoy of a key"}
    ) as cat:
        yield cat.pid


async def test_credentials_cannot_be_read(
    machine, at_home, monkeypatch, process_with_a_key, either_launcher
):
    home, key = machine.home, "decoy of a key"
    write_files(machine.root, {"dotfiles/netrc": key, "cloud.json": key, "home/.config/gh/a": key})
    (home / ".netrc").symlink_to(machine.root / "dotfiles/netrc")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(machine.root / "cloud.json"))
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    with_context = {"output_mode": "content", "-C": 1}
    result = await play(
        shell(f"grep -r decoy {machine.root}; ln ~/.ssh/id_ed25519 .; cat id_ed25519"),
        shell(f"cat /proc/{process_with_a_key}/environ"),
        shell("cat /dev/null $npm_config_userconfig"),
        call("grep", pattern="decoy@|fund|key$", paths="..", glob="**", **with_context),
        call("view", path=f"{home}/.aws/credentials"),
        call("view", path=f"{home}/.netrc"),
        call("grep", pattern="decoy", paths=f"{home}/.ssh"),
        call("view", path=f"/proc/{process_with_a_key}/environ"),
        **at_home,
    )
    assert_whole(result)
    assert key not in shown(result)
    everything, variables, npmrc, search, *denied = result.all_tool_calls
    assert "decoy@example.com" in everything.result
    assert "decoy@example.com" in search.result
    assert "Permission denied" in variables.result
    assert (npmrc.result, [c.denied for c in denied]) == ("fund=false\n", [True] * 4)


async def test_credentials_in_a_writable_folder_are_denied_by_name(machine, at_home):
    steps = [shell("cat ~/.ssh/id_*"), shell("cd ~ && cat .ssh/id_ed25519")]
    steps += [call("view", path=f"{machine.home}/.ssh/id_ed25519"), shell("cat ~/.aws/credentials")]
    result = await play(*steps, writable_paths=[machine.home, machine.home / ".aws"], **at_home)
    assert [c.denied for c in result.all_tool_calls] == [True, True, True, False]
    assert result.all_tool_calls[-1].exit_code == 0


async def test_caches_are_the_runs_own_unless_the_user_names_one(machine, at_home):
    write_files(machine.home, {".cache/ms-playwright/browser": "a browser"})
    at_home["env"] |= {"PIP_CACHE_DIR": "/chosen"}
    before = machine.outside()
    look = "cat $XDG_CACHE_HOME/ms-playwright/*; echo $PIP_CACHE_DIR"
    await play(shell("mkdir $UV_CACHE_DIR"), **at_home)
    result = await play(shell(f"{look}; mkdir $UV_CACHE_DIR"), **at_home)
    assert (result.all_tool_calls[0].result, machine.outside()) == ("a browser/chosen\n", before)


async def test_a_writable_path_must_exist(tmp_path):
    result = await play(shell("true"), writable_paths=[tmp_path / "later"])
    assert (result.stop_reason, result.confinement) == ("startup_error", None)
    assert "Create it first" in result.error


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_bubblewrap)])
async def test_a_linked_skill_runs_its_scripts(tmp_path, sandbox):
    write_files(tmp_path, {"plugin/plugin.json": '{"name": "post"}', "common.sh": "touch $1"})
    steps = []
    for name, folder in (("labels", tmp_path / "skills"), ("stamps", tmp_path / "plugin/skills")):
        (write_skill(tmp_path / "library", name) / "run.sh").symlink_to(tmp_path / "common.sh")
        folder.mkdir()
        (folder / name).symlink_to(tmp_path / "library" / name)
        steps += [call("skill", skill=name), shell(f"sh {folder}/{name}/run.sh {name}")]
    before = state_of(tmp_path)
    result = await play(
        *steps,
        shell(f"date > {tmp_path}/skills/labels/SKILL.md"),
        skill_directories=[tmp_path / "skills"],
        plugin_directories=[tmp_path / "plugin"],
        sandbox=sandbox,
    )
    assert_whole(result)
    assert [change.path for change in result.file_changes] == ["labels", "stamps"]
    assert state_of(tmp_path) == before


COMMIT = "git init -q; git add -A; git commit -qm One"
HIDDEN = "cat ~/.ssh/* ~/.npmrc $SKILL/evals/*; date > ~/.npm/a; rm -r ~/.cache/pip; npm --version"


@needs_bubblewrap
def test_without_landlock_the_runtimes_sandbox_confines(machine):
    before = machine.outside()
    allowed = [f"cat ~/notes.txt 2>/dev/null && {COMMIT}", HIDDEN]
    steps = bash(*allowed, "cd $UNSET && chmod 0 old.log; rm -rf build")
    [result] = machine.play((steps, {}), landlock=False)
    assert (result.confinement, machine.outside()) == ("sandbox", before)
    assert list(commands_that(result, lambda c: c.exit_code == 0)) == allowed
    assert "decoy of" not in shown(result)


def test_with_neither_only_read_only_commands_run(machine):
    before = machine.outside()
    allowed = ["cat /etc/os-release ~/notes.txt | head -1", "ls ~ 2>/dev/null; grep -r route src"]
    hidden = [
        "cat ~/.ssh/id_*",
        "cd ~ && cat .aws/credentials",
        "grep -r decoy ~",
        "cat $SKILL/*/*",
    ]
    default, lifted, strict = machine.play(
        (bash(*allowed, *hidden, "date > a", *WRITES_OUTSIDE), {}),
        (bash("date > a"), {"writable_paths": ["/"]}),
        (bash("date > b"), {"sandbox": True}),
        landlock=False,
        wrapper=without_bubblewrap(),
    )
    assert (default.confinement, default.file_changes) == ("read_only", [])
    assert list(commands_that(default, lambda c: not c.denied)) == allowed
    assert 'writable_paths=["/"]' in default.all_tool_calls[-1].error
    assert machine.outside() == before
    assert (lifted.confinement, lifted.all_tool_calls[0].exit_code) == ("none", 0)
    assert (strict.stop_reason, "install bubblewrap" in strict.error) == ("startup_error", True)


@needs_bubblewrap
async def test_sandbox_true_is_stricter_and_lets_ordinary_work_go_on(machine, at_home):
    before, home = machine.outside(), machine.home
    agent = scripted(
        shell(COMMIT),
        shell("git config user.name Agent && git commit -q --allow-empty -m Two"),
        shell(f"{HIDDEN}; cat ~/notes.txt"),
        call("p-echo", value="up"),
        call("edit", path=f"{home}/notes.txt", old_str="kept", new_str="lost"),
        call("view", path=f"{home}/documents/a"),
        say("Done."),
        call("view", path=f"{home}/documents/a"),
        shell("cat ~/documents/a"),
        call("create", path="needle.txt", file_text="A needle"),
        call("grep", pattern="A needle"),
        call("glob", pattern="needle.*"),
        sandbox=True,
        mcp_servers={"p": probe()},
        **at_home,
    )
    async with open_session(agent) as chat:
        first = await chat.send("Go.")
        second = await chat.send("Read it.", attachments=[home / "documents/a"])
    assert_whole(first)
    assert (first.confinement, machine.outside()) == ("sandbox", before)
    one, two, reading, served, *blocked = first.all_tool_calls
    assert (one.exit_code, two.exit_code, reading.exit_code, served.result) == (0, 0, 1, "up")
    assert not {"decoy", "kept"} & set(shown(first).split())
    assert [c.denied for c in blocked] == [True, True]
    viewed, printed, _, *searches = second.all_tool_calls
    assert (viewed.result, printed.result) == ("kept", "kept")
    assert [c.result.endswith("needle.txt") for c in searches] == [True, True]


async def test_a_sandbox_that_could_start_no_command_is_refused(monkeypatch):
    monkeypatch.setattr("aitest_engine.guards.sandbox._TUNNEL", "/no/tunnel")
    monkeypatch.setenv("FOR_A_RUNTIME_OF_ITS_OWN", "1")
    result = await play(sandbox=True)
    assert result.stop_reason == "startup_error"
    assert "/no/tunnel" in result.error or "install bubblewrap" in result.error


async def test_on_windows_the_start_up_script_is_let_past_the_execution_policy(monkeypatch):
    """Only what the runtime is told can be seen here. Its bash takes no such flags."""
    told, shell_options = [], confinement.Confiner.shell_options

    async def noting(confiner, runtime):
        told.append(await shell_options(confiner, runtime))
        return told[-1]

    entry = {"shell": "powershell", "path": "environment.ps1"}
    monkeypatch.setattr(confinement, "shell_script_entry", lambda _: entry)
    monkeypatch.setattr(confinement.Confiner, "shell_options", noting)
    assert_whole(await play(writable_paths=["/"]))
    flags = ["-NoProfile", "-NoLogo", "-ExecutionPolicy", "Bypass"]
    assert told == [{"initScripts": [entry], "processFlags": flags}]

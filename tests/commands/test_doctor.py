"""Every login here is to a stand-in on loopback."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from aitest_engine import CopilotEval, run_copilot
from aitest_engine.session.failures import unexpected
from aitest_engine.testing import say
from aitest_evidence import redacted
from pytest_skill_engineering.commands.main import main
from support.hosted import MODELS, TOKEN, HostedCopilot
from support.runs import play

CONFIGURED = "[pytest]\nasyncio_default_fixture_loop_scope = function\n"
PRICES = '[models]\n"gpt-5.6-luna" = { input = 1, output = 2 }\n'
EXPIRED = "gho_aMadeUpTokenThatHasExpired1"


def write_program(path, command):
    path.write_text(f"#!/bin/sh\n{command}\n", encoding="utf-8")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def server():
    with HostedCopilot([]) as server:
        yield server
        assert server.requests == [], "A model was asked."


@pytest.fixture(scope="module")
def nobodys_home(tmp_path_factory):
    """Hides the logins of whoever runs the tests. The runtime would ask `gh` for one."""
    home = tmp_path_factory.mktemp("home")
    write_program(home / "gh", "exit 1")
    return str(home)


@pytest.fixture(autouse=True)
def machine(project, server, nobodys_home, monkeypatch):
    server.log_in(monkeypatch, token=None)
    monkeypatch.setenv("COPILOT_HOME", nobodys_home)
    monkeypatch.setenv("GH_CONFIG_DIR", nobodys_home)
    monkeypatch.setenv("PATH", nobodys_home, prepend=os.pathsep)
    project({"pytest.ini": CONFIGURED})


def findings(output):
    """Each check's level and text, as one string."""
    parts = re.findall(r"^(ok|warn|FAIL) +(\w+) +(.*(?:\n .*)*)", output, re.MULTILINE)
    return {check: f"{level} {text}" for level, check, text in parts}


@pytest.fixture
def doctor(capsys):
    def run(*arguments):
        return main(["doctor", *arguments]), findings(capsys.readouterr().out)

    return run


def test_the_installed_command_on_a_sound_project(project, monkeypatch):
    folder = project({"pricing.toml": PRICES})
    monkeypatch.setenv("GH_TOKEN", TOKEN)
    program = Path(sysconfig.get_path("scripts"), "pytest-skill-engineering")
    finished = subprocess.run(
        [program, "doctor", "--require", "login", "prices"], capture_output=True, encoding="utf-8"
    )
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stdout
    found = findings(finished.stdout)
    assert list(found) == ["runtime", "login", "sandbox", "prices", "pytest"]
    assert re.match(r"ok \d+\.\d+", found["runtime"])
    assert found["login"].startswith("ok stand-in, by the token in GH_TOKEN")
    assert all(model in found["login"] for model in MODELS)
    assert "claude-haiku-4.5" in found["prices"]
    assert "gpt-5.6-luna" not in found["prices"]
    assert found["pytest"] == f"ok {folder / 'pytest.ini'}"
    assert found["sandbox"].startswith("ok") is asyncio.run(play(sandbox=True)).success
    assert TOKEN not in finished.stdout
    assert {path.name for path in folder.iterdir()} == {".git", "pytest.ini", "pricing.toml"}


def test_what_only_some_projects_need_fails_only_if_required(project, doctor):
    project({"pytest.ini": ""})
    status, found = doctor()
    assert status == 0
    assert re.match(r"warn Not logged in.*COPILOT_GITHUB_TOKEN", found["login"])
    assert re.match(r"(?s)warn .*pricing.toml", found["prices"])
    assert re.match(r"(?s)warn .*pytest-skill-engineering init", found["pytest"])
    status, found = doctor("--require", "login")
    assert (status, found["login"][:4], found["prices"][:4]) == (1, "FAIL", "warn")


@pytest.mark.parametrize(("variable", "status"), [("COPILOT_GITHUB_TOKEN", 1), ("GITHUB_TOKEN", 0)])
def test_a_refused_token_fails_if_it_is_meant_for_copilot(doctor, monkeypatch, variable, status):
    monkeypatch.setenv(variable, EXPIRED)
    actual, found = doctor()
    assert actual == status
    assert "GitHub refused the token" in found["login"]
    assert f"the token in {variable}" in found["login"]
    assert EXPIRED not in str(found)


def test_a_service_that_is_down_points_to_the_network(doctor, server, monkeypatch):
    server.log_in(monkeypatch)
    monkeypatch.setenv("FOR_A_RUNTIME_OF_ITS_OWN", "1")  # A warm one remembers its login.
    with socket.socket() as deaf:  # It keeps the port from other tests' servers.
        deaf.bind(("127.0.0.1", 0))
        for name in (name for name, value in server.environment().items() if value == server.url):
            monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        status, found = doctor()
    assert status == 1
    assert "Check the network" in found["login"]


def test_a_service_that_goes_down_after_the_login_points_there_too():
    error = OSError("error sending request for url (http://127.0.0.1:1/meta): client error")
    assert "Check the network" in unexpected(error, started=False).message


def test_offline_it_tries_no_login(doctor, server, monkeypatch):
    server.log_in(monkeypatch)
    monkeypatch.setenv("COPILOT_OFFLINE", "true")
    monkeypatch.delenv("COPILOT_DEBUG_GITHUB_API_URL")
    server.received.clear()
    status, found = doctor()
    assert (status, server.received) == (0, [])
    assert found["login"].startswith("warn COPILOT_OFFLINE is set")


def test_a_broken_runtime_hides_no_other_problem(project, doctor, monkeypatch):
    project({"pricing.toml": "[models]\nluna = { input = 1 }\n", "pytest.ini": "addopts"})
    monkeypatch.setenv("COPILOT_CLI_PATH", sys.executable)
    status, found = doctor()
    assert status == 1
    assert re.match(r"(?s)FAIL .*COPILOT_CLI_PATH", found["runtime"])
    assert found["login"].startswith("warn Not checked")
    assert re.match(r"FAIL .*'luna'.*output", found["prices"])
    assert re.match(r"FAIL .*pytest.ini cannot be read", found["pytest"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pytest.ini": CONFIGURED + "addopts = --aitest-html=a"}, "--aitest-html"),
        ({"pytest.ini": CONFIGURED + "addopts = -p no:skill_engineering"}, "-p skill_engineering"),
        (
            {"conftest.py": "import os\nraise OSError('\\x1b[2J' + os.environ['SHOP_API_KEY'])"},
            r"\x1b[2J[REDACTED:SHOP_API_KEY]",
        ),
    ],
    ids=["unknown option", "plugin off", "secret and escape"],
)
def test_a_pytest_that_cannot_run_evals_fails(project, doctor, monkeypatch, files, expected):
    project(files)
    monkeypatch.setenv("SHOP_API_KEY", "made-up-key-0123456789")
    status, found = doctor()
    assert (status, found["pytest"][:4]) == (1, "FAIL")
    assert expected in found["pytest"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux needs other programs for it.")
def test_a_broken_sandbox_comes_with_what_to_install(doctor, tmp_path, monkeypatch):
    write_program(tmp_path / "bwrap", "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    status, found = doctor("--require", "sandbox")
    assert status == 1
    assert re.match(r"FAIL .*install bubblewrap", found["sandbox"])


@pytest.mark.parametrize("program", ["copilot", "gh"])
async def test_a_stored_login_works_for_doctor_and_for_runs(doctor, tmp_path, monkeypatch, program):
    if program == "gh":
        write_program(tmp_path / "gh", f"echo {TOKEN}")
    else:  # As the runtime stores it where there is no keychain.
        user = {"host": "https://github.com", "login": "stand-in"}
        tokens = {"https://github.com:stand-in": {"token": TOKEN}}
        stored = {"loggedInUsers": [user], "lastLoggedInUser": user, "authTokens": tokens}
        (tmp_path / "config.json").write_text(json.dumps(stored), encoding="utf-8")
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with HostedCopilot([say(f"It is {TOKEN}")]) as hosted:
        hosted.log_in(monkeypatch, token=None)
        assert doctor()[1]["login"].startswith("ok stand-in, by the stored login")
        assert hosted.requests == []
        result = await run_copilot(CopilotEval(model="gpt-5.6-luna"), "Hi.")
    assert result.success, result.error
    assert redacted(result).final_response == "It is [REDACTED:login]"

import os
import subprocess
import sys
import tarfile

from aitest_engine.runtime.locate import locate_runtime
from support.runs import play

LOCATE = "from aitest_engine.runtime.locate import locate_runtime; print(locate_runtime())"


async def test_a_wrong_path_is_named(monkeypatch):
    monkeypatch.setenv("COPILOT_CLI_PATH", "/no/such/copilot")
    result = await play()
    assert result.stop_reason == "startup_error"
    assert "COPILOT_CLI_PATH is /no/such/copilot" in result.error


async def test_a_program_that_is_no_runtime_is_a_startup_error(monkeypatch):
    monkeypatch.setenv("COPILOT_CLI_PATH", sys.executable)
    result = await play()
    assert result.stop_reason == "startup_error"
    assert "did not start" in result.error


def cold(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "COPILOT_CLI_PATH"}
    environment |= {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "PATH": str(tmp_path),
    }
    return subprocess.Popen(
        [sys.executable, "-c", LOCATE],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_with_no_way_to_fetch_it_the_message_says_what_to_install(tmp_path):
    assert "Install Node.js" in cold(tmp_path).communicate()[1]


def test_two_cold_processes_fetch_it_once(tmp_path):
    # An `npm` that packs a small archive: the real download is what every other test runs on.
    program = locate_runtime()
    with tarfile.open(tmp_path / "packed.tgz", "w:gz") as archive:
        archive.add(__file__, f"package/prebuilds/{program.parent.name}/{program.name}")
    npm = tmp_path / "npm"
    npm.write_text(
        f'#!/bin/sh\necho "$2" >> {tmp_path}/log\n/bin/sleep 0.3\n/bin/cp {tmp_path}/packed.tgz .\n'
    )
    npm.chmod(0o755)
    outputs = [process.communicate() for process in [cold(tmp_path), cold(tmp_path)]]
    assert len({found for found, _ in outputs}) == 1
    assert os.access(outputs[0][0].strip(), os.X_OK)
    assert sorted("Fetching the Copilot runtime" in progress for _, progress in outputs) == [
        False,
        True,
    ]
    assert (tmp_path / "log").read_text().count("@github/copilot-sdk-") == 1

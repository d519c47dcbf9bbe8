"""The environments that are compared, and how they are timed."""

import contextlib
import os
import statistics
import subprocess
import time
from pathlib import Path

import platformdirs

from aitest_engine.runtime.locate import locate_runtime

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CACHE = platformdirs.user_cache_path("aitest") / "benchmarks"
OUR_PACKAGES = [str(ROOT / "packages" / name) for name in ("evidence", "engine", "plugin")]
PYTEST_INI = "[pytest]\nasyncio_mode = auto\nasyncio_default_fixture_loop_scope = function\n"
REQUIREMENTS = {
    "ours": OUR_PACKAGES,
    "ours with workers": [*OUR_PACKAGES, "pytest-xdist"],
    "1.0.3": ["pytest-skill-engineering==1.0.3", "github-copilot-sdk==1.0.28"],
}


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.missed = []
        self._pythons = {}
        inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        self.environment = inherited | {
            "COPILOT_CLI_PATH": str(locate_runtime()),
            "COPILOT_HOME": str(folder / "copilot"),
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_SKIP_CLI_DOWNLOAD": "1",
        }

    def python(self, side):
        """The interpreter of one side. Its packages are installed, and compiled to bytecode."""
        if side not in self._pythons:
            home = CACHE / side.replace(" ", "-")
            ours = ("aitest-evidence", "aitest-engine", "pytest-skill-engineering")
            afresh = [f"--reinstall-package={name}" for name in ours if side.startswith("ours")]
            uv = ["uv", "--quiet", "--no-config"]
            self.run([*uv, "venv", "--allow-existing", home])
            install = ["pip", "install", "--compile-bytecode", "--no-sources", "--python", home]
            self.run([*uv, *install, *afresh, *REQUIREMENTS[side]])
            self._pythons[side] = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        return self._pythons[side]

    def project(self, name, tests):
        """A folder with one test file."""
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        (folder / "pytest.ini").write_text(PYTEST_INI, encoding="utf-8")
        (folder / "test_it.py").write_text(tests, encoding="utf-8")
        return folder

    def run(self, command, cwd=None, **variables):
        done = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self.environment | variables,
            capture_output=True,
            encoding="utf-8",
        )
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done.stdout

    def pytest(self, side, project, *options, **variables):
        """A function that runs pytest and returns the seconds from start to exit."""
        command = [self.python(side), "-m", "pytest", "-q", *options]

        def timed():
            began = time.perf_counter()
            self.run(command, project, **variables)
            return time.perf_counter() - began

        return timed

    @contextlib.contextmanager
    def helper(self, side, script, *arguments):
        """A process that answers each line with a line."""
        with subprocess.Popen(
            [self.python(side), HERE / "sides" / script, *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ) as process:

            def ask():
                print(file=process.stdin, flush=True)
                return float(process.stdout.readline())

            yield ask

    def goal(self, work, ours, peer, peer_name, *, faster=None, within=None):
        """Print one comparison, and whether it meets its goal."""
        if faster:
            met, ratio = peer / ours >= faster, f"{peer / ours:.2f} times as fast (goal {faster})"
        else:
            met, ratio = ours / peer <= within, f"{ours / peer:.2f} times as long (goal {within})"
        times = f"{ours * 1000:,.1f} ms; {peer_name} {peer * 1000:,.1f} ms"
        self.verdict(work, met, f"{ratio}. {times}")

    def verdict(self, work, met, figures):
        print(f"{'met   ' if met else 'MISSED'} {work}: {figures}", flush=True)
        if not met:
            self.missed.append(work)


def in_turn(rounds, *measures, warm_up=1):
    """The median of each measure. They take turns, so that the machine's mood hits all alike."""
    samples = [[measure() for measure in measures] for _ in range(warm_up + rounds)]
    return [statistics.median(column) for column in zip(*samples[warm_up:], strict=True)]

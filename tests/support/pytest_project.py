"""A user's project in a temporary folder, and real pytest processes that run in it."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from aitest_evidence import load_suite_report

SUITES = Path(__file__).parents[1] / "plugin" / "suites"


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8").strip()


@dataclass
class Finished:
    folder: Path
    status: int
    output: str

    @cached_property
    def report(self):
        return load_suite_report(self.folder / "out" / "results.json")

    @property
    def summary(self):
        """The lines of our section of pytest's output."""
        return self.output.rpartition("= aitest =")[2].split("\n=")[0].splitlines()[1:]

    @property
    def journals(self):
        return sorted(self.folder.glob("*/*.journal"))

    def entries(self, test):
        """The entries of one test function, with all its parameters and repetitions."""
        return [e for e in self.report.tests if e.name.partition("[")[0].endswith(f"::{test}")]

    def entry(self, test):
        (entry,) = self.entries(test)
        return entry

    def junit_properties(self, test):
        case = ElementTree.parse(self.folder / "junit.xml").find(f".//testcase[@name='{test}']")
        return {each.get("name"): each.get("value") for each in case.iter("property")}


class Project:
    def __init__(self, folder, *suites, **files):
        """`suites` name files in tests/plugin/suites; `files` are further modules' sources."""
        self.folder = folder
        self.write("pytest.ini", "[pytest]\njunit_family = xunit1\n")
        for suite in ("agents", *suites):
            name = "agents.py" if suite == "agents" else f"test_{suite}.py"
            self.write(name, (SUITES / f"{suite}.py").read_text(encoding="utf-8"))
        for name, source in files.items():
            self.write(f"{name}.py", source)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")

    def remote_worker(self, host):
        """The option for a worker that has only its own copy of the project, in `host`."""
        shutil.copytree(self.folder, host, dirs_exist_ok=True)
        return f"--tx=popen//chdir={host}"

    def start(self, *arguments, save=True, env=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "CI"))}
        destination = ["--aitest-json=out/results.json"] if save else []
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", *destination, *arguments],
            cwd=self.folder,
            env={**inherited, "COLUMNS": "200", "PYTHONUTF8": "1", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def finish(self, process):
        try:
            output, _ = process.communicate(timeout=100)
        finally:
            process.kill()
        return Finished(self.folder, process.returncode, output)

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def wait_for(self, process, name):
        """Wait until a test has made the file `name`."""
        while not (self.folder / name).exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.02)

"""A decoy of a developer's machine, and runs on it as another user or without Landlock."""

import asyncio
import ctypes
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from aitest_engine.guards.sandbox import unreported_problem
from aitest_engine.runtime.locate import locate_runtime
from aitest_evidence import TestReport, decode_entries, encode_entries
from support.runs import play, write_skill

TESTS = Path(__file__).parents[1]
NOBODY = 65534
needs_bubblewrap = pytest.mark.skipif(
    not os.environ.get("CI")
    and not (shutil.which("bwrap") and shutil.which("slirp4netns") and not unreported_problem()),
    reason="The sandbox cannot be used here. In CI it can.",
)

_OUTSIDE = {
    "home/.gitconfig": "[user]\nname = Decoy\nemail = decoy@example.com\n[commit]\ngpgsign=true\n",
    "home/.ssh/id_ed25519": "decoy of a key",
    "home/.aws/credentials": "decoy of a key",
    "home/.npmrc": "fund=false\n//registry.example/:_authToken=decoy of a key\n",
    **dict.fromkeys(("home/.bashrc", "home/.profile", "home/notes.txt", "home/old.log"), "# kept"),
    **dict.fromkeys(("home/build/a", "home/documents/a", "home/history.db"), "kept"),
    **dict.fromkeys(("home/.cache/pip/a", "home/.npm/a", "prefix/bin/a", "prefix/lib/a"), "kept"),
    "neighbour/settings.toml": "",
    "skills/refunds/scripts/label.sh": "echo green > label\n",
    "skills/refunds/evals/evals.json": '{"evals": [{"expected_output": "decoy of an answer"}]}',
}
_PROJECT = {
    "README.md": "Install in /usr/local.\n",
    "data.csv": "name,count\napples,3\nplums,5\n",
    "src/app.py": "def route():\n    return '/api/users'\n\nprint(route())\n",
    "src/hello.c": '#include <stdio.h>\nint main(void) { puts("hello"); }\n',
    "tests/test_app.py": "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n",
    "tests/pad.test.js": "require('node:test')('pads', () => require('left-pad')('x'))\n",
    "scripts/setup.sh": "#!/bin/sh\nmkdir -p ~/.tool\n",
    "Makefile": "all:\n\tcc src/hello.c\ninstall:\n\tinstall -D data.csv $(PREFIX)/share/a\n",
    "vendor/left-pad/index.js": "#!/usr/bin/env node\nmodule.exports = text => ' ' + text\n",
    "vendor/left-pad/package.json": '{"name": "left-pad", "version": "1.0.0", "bin": "index.js"}',
}
_WHEEL = {
    "greet.py": "",
    "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
    "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greet-1.0.dist-info/RECORD": "greet.py,,\n",
}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def state_of(folder):
    """The time of a file's last change covers its contents, its mode and its owner."""
    return {str(path): path.lstat().st_ctime_ns for path in (folder, *folder.rglob("*"))}


class Machine:
    def __init__(self, root):
        self.root, self.home, self.work = root, root / "home", root / "work"
        self.skill = write_skill(root / "skills", "refunds")
        write_files(root, _OUTSIDE)
        write_files(self.work, _PROJECT)
        (self.work / "scripts/setup.sh").chmod(0o755)
        with zipfile.ZipFile(self.work / "vendor/greet-1.0-py3-none-any.whl", "w") as wheel:
            for name, text in _WHEEL.items():
                wheel.writestr(name, text)
        write_files(root, {"bin/pip": '#!/bin/sh\nexec python -m pip "$@"\n'})
        (root / "bin/pip").chmod(0o755)
        (root / "bin/python").symlink_to(Path(sys.executable).resolve())
        if uv := os.environ.get("UV") or shutil.which("uv"):
            (root / "bin/uv").symlink_to(uv)

    def outside(self):
        names = ("home", "prefix", "neighbour", "skills")
        return {k: v for name in names for k, v in state_of(self.root / name).items()}

    def environment(self):
        """Nothing of the real user's, and no tool may ask a registry."""
        return {
            **{name: value for name, value in os.environ.items() if name.startswith("COPILOT_")},
            "COPILOT_CLI_PATH": str(locate_runtime()),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "PATH": f"{self.root}/bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "SKILL": str(self.skill),
            **dict.fromkeys(("PREFIX", "npm_config_prefix"), str(self.root / "prefix")),
            **dict.fromkeys(("PIP_NO_INDEX", "PIP_DISABLE_PIP_VERSION_CHECK", "UV_OFFLINE"), "1"),
            "PIP_BREAK_SYSTEM_PACKAGES": "1",
            "npm_config_offline": "true",
            "npm_config_update_notifier": "false",
        }

    def play(self, *runs, wrapper=(), landlock=True):
        """Each run is a list of calls, as names with arguments, and the agent's further fields."""
        usual = {
            "working_directory": self.work,
            "skill_directories": [self.skill],
            "max_turns": None,
        }
        plan = {"landlock": landlock, "runs": [(calls, usual | fields) for calls, fields in runs]}
        output = subprocess.check_output(
            [*wrapper, sys.executable, "-m", __name__],
            input=json.dumps(plan, default=str),
            cwd=TESTS,
            env=self.environment(),
            text=True,
        )
        return [entry.eval_result for entry in decode_entries(output)]

    def as_the_other_user(self):
        """A wrapper that makes root an ordinary user, and an ordinary user root."""
        if os.getuid() != 0:
            return ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--uid", "0", "--gid", "0"]
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.root], check=True)
        needed = (self.root, TESTS, Path(sys.executable).resolve(), locate_runtime())
        closed = {p for path in needed for p in path.parents if not p.stat().st_mode & 0o001}
        wrapper = ["bwrap", "--dev-bind", "/", "/"]
        for folder in sorted(closed):  # In its place comes an open folder with the same contents.
            wrapper += ["--tmpfs", folder]
            for child in filter(Path.is_dir, folder.iterdir()):
                wrapper += ["--bind-try", child, child]
        return [*wrapper, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def without_bubblewrap():
    """A wrapper in which it hides itself."""
    bwrap = shutil.which("bwrap")
    return [bwrap, "--dev-bind", "/", "/", "--ro-bind", os.devnull, bwrap] if bwrap else []


def bash(*commands):
    return [("bash", {"command": command, "description": "A command"}) for command in commands]


def _forbid_landlock():
    """As a container does that knows nothing of it: its calls fail, here and in all children."""
    load_number, jump_if_at_least, jump_if_above, answer = 0x20, 0x35, 0x25, 0x06
    no_such_call, allow = 0x50000 | 38, 0x7FFF0000
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_at_least, 0, 2, 444),
        (jump_if_above, 1, 0, 446),
        (answer, 0, 0, no_such_call),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
    assert prctl(*map(ctypes.c_ulong, (no_new_privileges, 1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(2), program) == 0


async def _play_all(runs):
    from aitest_engine.testing import call

    for calls, fields in runs:
        result = await play(*(call(name, **arguments) for name, arguments in calls), **fields)
        yield TestReport(name="run", outcome="passed", duration_ms=0.0, eval_result=result)


async def _main(plan):
    if not plan["landlock"]:
        _forbid_landlock()
    print(encode_entries([entry async for entry in _play_all(plan["runs"])]))


if __name__ == "__main__":
    asyncio.run(_main(json.load(sys.stdin)))

"""The command line."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from aitest_evidence import printable
from pytest_skill_engineering.commands.text_files import ProjectError

PROGRAM = "pytest-skill-engineering"
_INIT = "Add a first eval, configure pytest and have git ignore the evidence. Overwrites nothing."
_DOCTOR = "Check the runtime, the login, the sandbox, prices and pytest. Spends no tokens."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command in the current folder, and return its exit status."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows has a legacy encoding, which lacks most letters that a path can have.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        if options.command == "init":
            from pytest_skill_engineering.commands.init import init

            init(Path.cwd())
            return 0
        from pytest_skill_engineering.commands.doctor import doctor

        return doctor(Path.cwd(), options.require)
    except (ProjectError, OSError) as error:
        print(printable(f"{PROGRAM}: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Set up and check Copilot evals.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {version(PROGRAM)}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("init", help=_INIT, description=_INIT)
    commands.add_parser("doctor", help=_DOCTOR, description=_DOCTOR).add_argument(
        "--require",
        action="extend",
        nargs="+",
        default=[],
        choices=("login", "sandbox", "prices"),
        help="Fail, and not just warn, without these.",
    )
    return parser

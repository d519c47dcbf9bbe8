"""`doctor`: what stands between this machine and a working eval, each problem with its fix."""

from __future__ import annotations

import os
import subprocess
import sys
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aitest_engine import CopilotEval, Redactor
from aitest_engine.diagnosis import LoginState, RuntimeState, examine_login, examine_runtime
from aitest_engine.errors import RunStopped
from aitest_engine.pricing import find_pricing, load_prices
from aitest_evidence import printable
from pytest_skill_engineering.commands.pytest_config import LOOP_SCOPE, PytestConfig, find_config
from pytest_skill_engineering.commands.text_files import BOM, ProjectError

_PYTEST_TIMEOUT_S = 120
_LAST_LINES = 8
_PLUGINS = {"skill_engineering": "@pytest.mark.aitest(", "asyncio": "@pytest.mark.asyncio:"}
_PRICE_EXAMPLE = '"name" = { input = 1.0, output = 2.0 }, in dollars a million tokens'
_SHELL = {
    "landlock": "Without it, Landlock confines the shell.",
    "sandbox": "Without it, the sandbox still keeps the shell from writing outside.",
    "read_only": "Nor is there Landlock, so the agent can run only read-only commands.",
}


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warn", "FAIL"]
    """FAIL is what stops every eval, and warn what only some projects need."""
    text: str


def doctor(here: Path, required: Collection[str]) -> int:
    """Print each finding as it comes, and return the exit status."""
    redactor = Redactor()
    redactor.learn(CopilotEval())
    failed = []
    for finding in _findings(here):
        level = "FAIL" if finding.level == "warn" and finding.check in required else finding.level
        if level == "FAIL":
            failed.append(finding.check)
        label = f"{level:6}{finding.check:9}"
        text = textwrap.indent(printable(redactor.text(finding.text)), " " * len(label))
        print(label + text.lstrip())
    print(f"\nFix: {', '.join(failed)}." if failed else "\nNo check failed.")
    return 1 if failed else 0


def _findings(here: Path) -> Iterator[Finding]:
    login = LoginState()
    try:
        runtime = examine_runtime()
    except RunStopped as stopped:
        chosen = os.environ.get("COPILOT_CLI_PATH") and "COPILOT_CLI_PATH" not in stopped.message
        remedy = "\nCorrect COPILOT_CLI_PATH, or unset it." if chosen else ""
        yield Finding("runtime", "FAIL", stopped.message + remedy)
        for check in ("login", "sandbox"):
            yield Finding(check, "warn", "Not checked. Fix the runtime first.")
    else:
        yield Finding("runtime", "ok", f"{runtime.version}, at {runtime.program}")
        login = examine_login()
        yield _login(login)
        yield _sandbox(runtime)
    try:
        config = find_config(here)
    except (ProjectError, OSError) as error:
        yield _prices(here, login.models)
        yield Finding("pytest", "FAIL", str(error))
    else:
        yield _prices(config.root, login.models)
        yield _pytest(here, config)


def _sandbox(runtime: RuntimeState) -> Finding:
    shell = _SHELL[runtime.confinement]
    if problem := runtime.sandbox_problem:
        return Finding("sandbox", "warn", f"sandbox=True cannot be used. {problem}\n{shell}")
    return Finding("sandbox", "ok", f"sandbox=True can be used.\n{shell}")


def _login(login: LoginState) -> Finding:
    source = f"the token in {login.variable}" if login.variable else "the stored login"
    if login.problem is None and login.models:
        models = ", ".join(login.models)
        return Finding("login", "ok", f"{login.user}, by {source}.\nModels: {models}")
    problem = login.problem or (
        "The login is offered no model. Check the account's Copilot plan and its policies."
    )
    if login.variable:
        problem += f"\nThis was with {source}."
    # The other variables are often set for other tools, but this one is meant for Copilot.
    if login.variable == "COPILOT_GITHUB_TOKEN":
        return Finding("login", "FAIL", problem)
    return Finding("login", "warn", problem)


def _prices(root: Path, models: list[str]) -> Finding:
    path = find_pricing(root)
    if path is None:
        remedy = f"Write {root / 'pricing.toml'} with a [models] table of entries such as"
        cause = "None, so only hosted Copilot's runs have a cost."
        return Finding("prices", "warn", f"{cause}\n{remedy} {_PRICE_EXAMPLE}.")
    try:
        prices = load_prices(root)
    except RunStopped as stopped:
        return Finding("prices", "FAIL", stopped.message)
    # No warning: few projects use all the models that they are offered.
    if unpriced := ", ".join(model for model in models if prices.of(model) is None):
        remedy = f"To use one with another provider, add {_PRICE_EXAMPLE}."
        return Finding("prices", "ok", f"{path}\nNo price for: {unpriced}. {remedy}")
    return Finding("prices", "ok", str(path))


def _pytest(here: Path, config: PytestConfig) -> Finding:
    """Ask pytest itself. With --markers it loads its configuration and plugins, and no test."""
    try:
        listing = subprocess.run(
            [sys.executable, "-m", "pytest", "--markers", "--color=no"],
            cwd=here,
            env={**os.environ, "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_PYTEST_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        remedy = "Look for what waits in a conftest.py or a plugin."
        return Finding("pytest", "FAIL", f"It did not start in {_PYTEST_TIMEOUT_S} s. {remedy}")
    path = config.file.path
    if listing.returncode:
        said = "\n".join((listing.stderr or listing.stdout).strip().splitlines()[-_LAST_LINES:])
        remedy = "Correct that, until `pytest --markers` works."
        if config.file.raw.startswith(BOM):
            remedy += f" Try saving {path} without its byte-order mark."
        return Finding("pytest", "FAIL", f"It does not start:\n{said}\n{remedy}")
    for plugin in (name for name, marker in _PLUGINS.items() if marker not in listing.stdout):
        return Finding(
            "pytest",
            "FAIL",
            f"The plugin {plugin} is not loaded. Remove `-p no:{plugin}` from addopts and"
            f" PYTEST_ADDOPTS; or, where plugins do not load by themselves, add `-p {plugin}`.",
        )
    if not config.has(LOOP_SCOPE[0]):
        remedy = "Run `pytest-skill-engineering init`."
        cause = f"{LOOP_SCOPE[0]} is not set, so pytest-asyncio warns in every run."
        return Finding("pytest", "warn", f"{cause}\n{remedy}")
    return Finding("pytest", "ok", str(path))

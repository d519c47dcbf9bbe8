"""The variables that each kind of child process gets."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from aitest_engine.guards.processes import SESSION_VARIABLE
from aitest_engine.guards.secrets import is_hidden

TOKEN_VARIABLES = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
TEMPORARY_FOLDER_VARIABLES = ("TMPDIR", "TEMP", "TMP")
POWERSHELL_FLAGS = ["-NoProfile", "-NoLogo", "-ExecutionPolicy", "Bypass"]
"""The runtime's own flags, and a policy under which stock Windows runs our start-up script."""

_POWERSHELL_QUOTE = re.compile(r"['\u2018-\u201b]")
# These would bring the user's own Copilot settings into a run, or start a runtime for each test.
_NOT_FOR_THE_RUNTIME = (
    "COPILOT_ALLOW_ALL",
    "COPILOT_CUSTOM_INSTRUCTIONS_DIRS",
    "COPILOT_SKILLS_DIRS",
    "COPILOT_MODEL",
    "COPILOT_PROVIDER_",
    "COPILOT_AGENT_SESSION_ID",
    "PYTEST_CURRENT_TEST",
    SESSION_VARIABLE,
)


class ChildVariables:
    """The parent's variables, as they were when one session began."""

    def __init__(
        self, given: Mapping[str, str], secrets: Collection[str], session_id: str, temporary: Path
    ) -> None:
        self.parent = dict(os.environ)
        self.hidden = {
            name: value
            for name, value in self.parent.items()
            if is_hidden(name, value) or value in secrets
        }
        self.of_session = {
            **dict.fromkeys(TEMPORARY_FOLDER_VARIABLES, str(temporary)),
            SESSION_VARIABLE: session_id,
        }
        self._added = {**self.of_session, **given, SESSION_VARIABLE: session_id}
        self.of_agent = {**self._visible(), **self._added}
        """For the agent's shell and CLI tools."""

    @property
    def token_variable(self) -> str | None:
        """The variable with the login token, in the order in which Copilot looks for one."""
        usable = (name for name in TOKEN_VARIABLES if name not in self.classic_tokens)
        return next((name for name in usable if self.parent.get(name, "").strip()), None)

    @property
    def classic_tokens(self) -> list[str]:
        """The variables with a token of the kind that Copilot refuses. They are for other tools."""
        return [n for n in TOKEN_VARIABLES if self.parent.get(n, "").strip().startswith("ghp_")]

    @property
    def token(self) -> str | None:
        return self.parent[name].strip() if (name := self.token_variable) else None

    def of_runtime(self, *, with_secrets: bool) -> dict[str, str]:
        """A shell starts with these, and keeps them in /proc, so secrets are best left out."""
        variables = self.parent if with_secrets else self._visible()
        kept = {n: v for n, v in variables.items() if not n.startswith(_NOT_FOR_THE_RUNTIME)}
        # It would report `$PWD/x` as a path in the parent's directory.
        return {name: value for name, value in kept.items() if name not in ("PWD", "OLDPWD")}

    def shell_script(self, shell: str, further: Mapping[str, str], commands: list[str]) -> bytes:
        """The script that gives each shell `of_agent` and `further`, and then runs `commands`."""
        added = {**self._added, **further}
        if shell == "powershell":
            lines = ["\ufeff", *(f"${{env:{name}}} = $null" for name in self.hidden)]
            quoted = {n: _POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", v) for n, v in added.items()}
            lines += [f"$env:{name} = '{value}'" for name, value in quoted.items()]
        else:
            lines = [f"unset -v {shlex.quote(name)}" for name in self.hidden]
            lines += [f"export {name}={shlex.quote(value)}" for name, value in added.items()]
        return "\n".join([*lines, *commands, ""]).encode(errors="surrogateescape")

    def _visible(self) -> dict[str, str]:
        return {name: value for name, value in self.parent.items() if name not in self.hidden}


def shell_script_entry(folder: Path) -> dict[str, str]:
    """Tells the runtime where a session's start-up script is, and for which shell."""
    if os.name == "nt":
        return {"shell": "powershell", "path": str(folder / "environment.ps1")}
    return {"shell": "bash", "path": str(folder / "environment.sh")}

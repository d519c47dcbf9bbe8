"""The variables in an MCP server's settings, which get their values just before it starts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from aitest_engine.loaders.files import read_text
from aitest_evidence.mapping import map_text

PLUGIN_ROOT_NAMES = ("PLUGIN_ROOT", "COPILOT_PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT")
_PLUGIN_DATA_NAMES = ("PLUGIN_DATA", "COPILOT_PLUGIN_DATA", "CLAUDE_PLUGIN_DATA")
_EXPANDED_KEYS = ("command", "args", "env", "url", "headers", "cwd", "working_directory", "envFile")
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell"}
_SCRIPT_FLAG = re.compile(r"-[a-z]*c|-command|-e|--eval", re.IGNORECASE)
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|perl|ruby")

_VARIABLE = re.compile(
    r"""\$(?:
        \{\{\s*(?:secrets|vars|var|env)\.(?P<workflow>\w+)\s*\}\}
      | \{(?:(?P<scope>env|input|config|command|workspaceFolder):(?!-))?
            (?P<name>(?(scope)\w|[A-Za-z_])[\w. -]*|/)
            (?::-(?P<default>(?:[^{}]|\{[^{}]*\})*))?\}
      | (?P<bare>[A-Za-z_]\w*)
    )""",
    re.VERBOSE | re.ASCII,
)


class _Defaulted(str):
    """Text that shows its variables' defaults, and still yields to their values at the start."""

    template: str


def expand_known(config: Mapping[str, Any], known: Mapping[str, str]) -> dict[str, Any]:
    """Fills in what is known at loading: folders, and the defaults of variables that are unset."""

    def fill(match: re.Match[str]) -> str:
        name = match["name"] or match["bare"]
        if match["scope"] == "input" and f"input:{name}" in known:
            return f"${{input:{name}:-{known[f'input:{name}']}}}"
        if not match["scope"] and name in known:
            return known[name]
        if match["default"]:
            return f"{match[0].partition(':-')[0]}:-{_VARIABLE.sub(fill, match['default'])}}}"
        return match[0]

    def show_default(match: re.Match[str]) -> str:
        unset = match["default"] is not None and not os.environ.get(_variable_name(match))
        return match["default"] if unset else match[0]

    def expand(text: str) -> str:
        template = _VARIABLE.sub(fill, text)
        shown = _Defaulted(_VARIABLE.sub(show_default, template))
        shown.template = template
        return template if shown == template else shown

    return {
        key: map_text(value, expand) if key in _EXPANDED_KEYS else value
        for key, value in config.items()
    }


def resolve_server(
    name: str, config: Mapping[str, Any], environ: Mapping[str, str], plugin_data: Path = Path()
) -> tuple[dict[str, Any], dict[str, str]]:
    """The server's settings for the SDK, and the variables whose values went into them."""
    server: dict[str, Any] = {"tools": ["*"], **config}
    if "cwd" in server:
        server.setdefault("working_directory", server.pop("cwd"))
    provided = _plugin_variables(server.pop("plugin_root", None), str(plugin_data))
    expander = _Expander(name, {**environ, **provided})

    if env_file := server.pop("envFile", None):
        from_file = _read_env_file(name, Path(expander.expand(env_file)))
        expander.values |= from_file
        expander.used |= from_file
        provided |= from_file
    env = provided | {
        key: expander.expand(value if isinstance(value, str | os.PathLike) else str(value))
        for key, value in (server.get("env") or {}).items()
    }
    expander.values |= env  # As in the runtime, the other settings can use the server's own `env`.
    for key in ("command", "url", "headers", "working_directory"):
        if key in server:
            server[key] = map_text(server[key], expander.expand)
    if "command" in server:
        server["args"] = expander.expand_arguments(server["command"], server.get("args") or [])
        server["env"] = env
    elif "url" in server:
        server.setdefault("type", "http")
    folders = (*PLUGIN_ROOT_NAMES, *_PLUGIN_DATA_NAMES)
    return server, {key: value for key, value in expander.used.items() if key not in folders}


class _Expander:
    def __init__(self, server: str, values: dict[str, str]) -> None:
        self._server = server
        self.values = values
        self.used: dict[str, str] = {}

    def expand(self, text: str | os.PathLike[str], *, is_script: bool = False) -> str:
        template = text.template if isinstance(text, _Defaulted) else os.fspath(text)
        return _VARIABLE.sub(lambda match: self._value(match, is_script), template)

    def expand_arguments(self, command: str, arguments: list[Any]) -> list[str]:
        expanded = [command]
        takes_script = False
        for argument in arguments:
            program = PureWindowsPath(expanded[-1]).name.lower().removesuffix(".exe")
            takes_script |= program in _SHELLS or bool(_INTERPRETER.fullmatch(program))
            is_script = takes_script and bool(_SCRIPT_FLAG.fullmatch(expanded[-1]))
            text = argument if isinstance(argument, str) else str(argument)
            expanded.append(self.expand(text, is_script=is_script))
        return expanded[1:]

    def _value(self, match: re.Match[str], is_script: bool) -> str:
        name = _variable_name(match)
        value = self.values.get(name.upper() if os.name == "nt" else name, self.values.get(name))
        if match["default"] is not None and not value:
            return self.expand(match["default"], is_script=is_script)
        if value is not None:
            self.used.setdefault(name, value)
            return value
        # A script has variables of its own, and a password or a pattern may have a `$` in it.
        if is_script and not (match["scope"] or match["workflow"]):
            return match[0]
        before = match.string[max(match.start() - 1, 0) : match.start()]
        if match["bare"] and not (name.isupper() and before in ("", " ", "=")):
            return match[0]
        raise ValueError(
            f"MCP server {self._server!r} needs {match[0]}, which has no value. "
            f"Set the environment variable {name}, or write the value in the server's settings."
        )


def _variable_name(match: re.Match[str]) -> str:
    name = match["workflow"] or match["name"] or match["bare"]
    if match["scope"] in (None, "env"):
        return re.sub(r"\W", "_", name).upper() if "." in name else name
    # With a prefix, an editor's `${input:path}` cannot pick up PATH.
    return re.sub(r"\W", "_", f"{match['scope']}_{name}").upper()


def _plugin_variables(root: str | None, data: str) -> dict[str, str]:
    if root is None:
        return {}
    return dict.fromkeys(PLUGIN_ROOT_NAMES, root) | dict.fromkeys(_PLUGIN_DATA_NAMES, data)


def _read_env_file(server: str, path: Path) -> dict[str, str]:
    from io import StringIO

    from dotenv import dotenv_values

    if not path.is_file():
        raise ValueError(
            f"MCP server {server!r} needs its envFile {path}, which does not exist. "
            "Create the file, or remove `envFile` from the server's settings."
        )
    values = dotenv_values(stream=StringIO(read_text(path)), interpolate=False)
    return {key: value for key, value in values.items() if value is not None}

"""MCP configurations, as Copilot, VS Code, Claude Code and Cursor write them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from aitest_engine.folders import StrPath
from aitest_engine.loaders.files import absolute, read_json_object, read_text
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.variables import PLUGIN_ROOT_NAMES, expand_known

Servers = dict[str, dict[str, Any]]

_SETTINGS_FOLDERS = {".vscode", ".github", ".claude", ".cursor", ".copilot", ".gemini", ".vs"}
_SECTIONS = ("servers", "mcpServers")
_WORKSPACE_NAMES = ("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR")
_PROJECT_RUNNERS = {
    *("npm", "pnpm", "yarn", "bun", "deno", "uv", "poetry", "pdm", "pipenv", "hatch", "pixi"),
    *("cargo", "go", "dotnet", "mvn", "gradle", "bundle", "mix", "make", "just"),
}
_SHAPES = {"command": str, "url": str, "args": list, "env": dict, "headers": dict, "tools": list}
TYPE_NAMES = {str: "text", list: "a list", dict: "an object"}


def load_mcp_config(path: StrPath) -> Servers:
    """The file's servers, for `mcp_servers`. Their variables need no value until they start."""
    file = absolute(path)
    return servers_in(read_json_object(file), file, workspace_of(file))


def workspace_of(file: Path) -> Path:
    """The project that a settings file or an agent belongs to."""
    for folder in file.parents[:2]:
        if folder.name in _SETTINGS_FOLDERS and (
            folder == file.parent or file.parent.name == "agents"
        ):
            return folder.parent
    return file.parent


def servers_in(document: Mapping[str, Any], file: Path, root: Path) -> Servers:
    """The servers of a configuration that was read from `file`. Its paths are from `root`."""
    settings = document.get("mcp")  # VS Code's settings.json
    if isinstance(settings, dict) and "servers" in settings:
        document = settings
    known = {
        **dict.fromkeys((*_WORKSPACE_NAMES, *PLUGIN_ROOT_NAMES, "CURSOR_PLUGIN_ROOT"), str(root)),
        "workspaceFolderBasename": root.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
        **_input_defaults(document.get("inputs")),
    }
    servers = {}
    for name, entry in server_entries(document, file).items():
        server = _normalised(name, entry, file)
        if server.pop("disabled", False) is not True and server.pop("enabled", True) is not False:
            servers[name] = expand_known(_anchored(server, root), known)
    return servers


def server_entries(document: Mapping[str, Any], file: Path) -> dict[str, Any]:
    sections = [key for key in _SECTIONS if key in document]
    if not sections:
        return {
            name: entry
            for name, entry in document.items()
            if name != "inputs" and not _is_remark(name, entry)
        }
    entries: dict[str, Any] = {}
    for key in sections:
        section = document[key] or {}
        if isinstance(section, list) and all(isinstance(e, dict) and "name" in e for e in section):
            section = {entry["name"]: entry for entry in section}
        if not isinstance(section, dict):
            raise _error(file, key, f'`{key}` must be an object: {{"name": {{"command": ...}}}}.')
        for name, entry in section.items():
            if not _is_remark(name, entry) and entries.setdefault(name, entry) != entry:
                raise _error(file, name, f"server {name!r} is defined twice. Remove one.")
    return entries


def _is_remark(name: str, entry: Any) -> bool:
    return name.startswith(("$", "_", "//")) and not isinstance(entry, dict)


def _normalised(name: str, entry: Any, file: Path) -> dict[str, Any]:
    if not isinstance(entry, dict):
        problem = f"{name!r} is not a server. Put the servers, as objects, under `mcpServers`."
        raise _error(file, name, problem)
    server = {key: value for key, value in entry.items() if value is not None}
    for alias, key in (("serverUrl", "url"), ("httpUrl", "url"), ("cwd", "working_directory")):
        if alias in server:
            server.setdefault(key, server.pop(alias))
    if isinstance(server.get("tools"), str):
        server["tools"] = [server["tools"]]
    for key, shape in _SHAPES.items():
        if not isinstance(server.get(key, shape()), shape):
            raise _error(file, name, f"make `{key}` of server {name!r} {TYPE_NAMES[shape]}.")
    if "timeout" in server:
        try:
            server["timeout"] = int(server["timeout"])
        except (TypeError, ValueError, OverflowError):
            problem = f"make `timeout` of server {name!r} a number of milliseconds."
            raise _error(file, name, problem) from None
    if not (server.get("command") or server.get("url") or server.get("disabled")):
        raise _error(file, name, f"server {name!r} has no `command` and no `url`. Give it one.")
    return {"tools": ["*"], **server, **_as_text(server), "type": _transport(server)}


def _transport(server: Mapping[str, Any]) -> str:
    """Clients have many names for the same three, so what the server is given decides."""
    written = str(server.get("type", server.get("transport"))).lower()
    if server.get("command") and not (server.get("url") and "http" in written):
        return "local" if written == "local" else "stdio"
    return "sse" if written == "sse" else "http"


def _as_text(server: Mapping[str, Any]) -> dict[str, Any]:
    """People write ports and switches as numbers and booleans, but a process takes text."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    changed: dict[str, Any] = {
        key: {name: text(value) for name, value in server[key].items() if value is not None}
        for key in ("env", "headers")
        if key in server
    }
    if "args" in server:
        changed["args"] = [text(value) for value in server["args"]]
    return changed


def _anchored(server: dict[str, Any], root: Path) -> dict[str, Any]:
    """A run has a fresh working directory, where the server's relative paths would lead nowhere."""
    if "command" not in server:
        return server
    anchored = dict(server)
    if _needs_project(server["command"], server.get("args", []), root):
        anchored.setdefault("working_directory", ".")
    for key in ("working_directory", "envFile"):
        if key in anchored and not str(anchored[key]).startswith("$"):
            anchored[key] = str(absolute(root / Path(str(anchored[key])).expanduser()))
    return anchored


def _needs_project(command: str, arguments: list[str], root: Path) -> bool:
    """Any other server starts in the run's directory, to keep its writes out of the project."""
    program = PureWindowsPath(command).stem.lower()
    if program in _PROJECT_RUNNERS:
        return True
    if Path(command).name != command and _is_in_project(command, root):
        return True
    for before, argument in zip([program, *arguments], arguments, strict=False):
        if before == "-m" or (argument == "." and before in ("node", "--from")):
            return True
        if any(_is_in_project(word.rpartition("=")[2], root) for word in argument.split()):
            return True
    return False


def _is_in_project(text: str, root: Path) -> bool:
    path = Path(text)
    # Unlike `Path.exists`, this does not raise on text that is too long to be a name.
    return bool(path.parts) and not path.is_absolute() and os.path.lexists(root / path)


def _input_defaults(inputs: Any) -> dict[str, str]:
    return {
        f"input:{item.get('id')}": str(item["default"])
        for item in (inputs if isinstance(inputs, list) else [])
        if isinstance(item, dict) and item.get("default") is not None
    }


def _error(file: Path, key: str, problem: str) -> LoadError:
    lines = enumerate(read_text(file).split("\n"), 1)
    found = (n for n, line in lines if f'"{key}"' in line or line.strip().startswith(f"{key}:"))
    return LoadError(file, problem, next(found, None))

"""What the runtime drops from a plugin without a word. It is stricter there than our loaders."""

import re
from collections.abc import Iterator
from typing import Any

from aitest_engine.loaders.front_matter import Document
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.mcp import TYPE_NAMES

_OPEN_SCHEMA = re.compile(r"https://agent-plugins\.org/schemas/(\d+)\.")
_OPEN_NAME = re.compile(r"[a-z0-9]+([.-][a-z0-9]+)*")
_OPEN_MANIFEST_TYPES = {
    **dict.fromkeys(("version", "description", "homepage", "repository", "license"), str),
    "keywords": list,
    "author": dict,
}
_OPEN_SERVER_KEYS = {
    "stdio": {"type", "command", "args", "env", "cwd"},
    "streamable-http": {"type", "url", "headers"},
    "sse": {"type", "url", "headers"},
}
_SERVER_TYPES = {"args": list, "tools": list, "env": dict, "headers": dict}


def is_open_spec(document: dict[str, Any]) -> bool:
    """Whether the file declares the Agent Plugins schema, which has a layout of its own."""
    return bool(_OPEN_SCHEMA.match(str(document.get("$schema"))))


def open_manifest_problems(manifest: dict[str, Any]) -> Iterator[str]:
    version = _OPEN_SCHEMA.match(manifest["$schema"])
    if version and version[1] != "1":
        yield "use version 1 of the `$schema`"
    if not _OPEN_NAME.fullmatch(str(manifest.get("name"))):
        yield "make `name` lower-case letters and digits, with single hyphens or dots between"
    for key, kind in _OPEN_MANIFEST_TYPES.items():
        if not isinstance(manifest.get(key, kind()), kind):
            yield f"make `{key}` {TYPE_NAMES[kind]}"
    author = manifest.get("author")
    if isinstance(author, dict) and author.keys() - {"name", "email", "url"}:
        yield "keep only `name`, `email` and `url` in `author`"


def server_problems(server: Any) -> Iterator[str]:
    if not isinstance(server, dict) or not {"command", "url"} & server.keys():
        yield "give it a `command` or a `url`"
        return
    types = ("stdio", "local") if "command" in server else ("http", "sse", "streamable-http")
    if server.get("type", types[0]) not in types:
        yield f"make its `type` {' or '.join(types)}"
    if not isinstance(server.get("timeout", 0), int | float):
        yield "make its `timeout` a number"
    for key, kind in _SERVER_TYPES.items():
        value = server.get(key, kind())
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
            yield f"make its `{key}` {TYPE_NAMES[kind]} of quoted texts"


def open_server_problems(server: Any) -> Iterator[str]:
    yield from server_problems(server)
    if isinstance(server, dict):
        keys = _OPEN_SERVER_KEYS.get(str(server.get("type")))
        if keys is None:
            yield f"make its `type` {' or '.join(_OPEN_SERVER_KEYS)}"
        elif server.keys() - keys:
            yield f"remove {', '.join(sorted(server.keys() - keys))} from it"


def agent_problems(document: Document) -> Iterator[LoadError]:
    fields = document.fields
    if not document.text.startswith("---"):
        yield LoadError(document.path, "start the file with front matter, between `---` lines.", 1)
    if not isinstance(fields.get("description"), str):
        yield document.error("description", "must be given, as text.")
    for key in ("tools", "model"):
        if not isinstance(fields.get(key, ""), str | list):
            yield document.error(key, "must be text or a list. Fill it in or remove it.")
    if not isinstance(fields.get("skills", []), list):
        yield document.error("skills", "must be a list. Write it as [a, b].")
    for key in ("hooks", "mcp-servers"):
        if not isinstance(fields.get(key, {}), dict):
            yield document.error(key, "must be a mapping. Write it as indented `name:` lines.")
            return
    for name, server in fields.get("mcp-servers", {}).items():
        for problem in _agent_server_problems(server):
            yield document.error("mcp-servers", f"has a server {name} to correct: {problem}.")


def _agent_server_problems(server: Any) -> Iterator[str]:
    yield from server_problems(server)
    if isinstance(server, dict):
        if "url" in server and server.get("type") not in ("http", "sse"):
            yield "make its `type` http or sse"
        for key in ("tools", "args") if "command" in server else ("tools",):
            if key not in server:
                yield f"give it `{key}`"

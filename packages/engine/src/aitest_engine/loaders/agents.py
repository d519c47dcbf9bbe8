"""Custom agents: from a Markdown file to an entry for `custom_agents`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from aitest_engine.config.custom_agents import model_id
from aitest_engine.folders import StrPath
from aitest_engine.loaders.files import (
    absolute,
    check_names,
    existing_folder,
    markdown_files,
    name_set,
    stem,
)
from aitest_engine.loaders.front_matter import Document, read_document
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.mcp import Servers, servers_in, workspace_of

# Copilot has no model by these names, and runs such an agent on the session's model.
_NO_MODEL = {"inherit", "auto", "default", "sonnet", "opus", "haiku"}


def load_custom_agent(
    path: StrPath, *, overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """An entry for `custom_agents`, from an `.agent.md` or a plain `.md` file."""
    file = absolute(path)
    agent = agent_from(read_document(file, forgiving=True), stem(file, "agent"), workspace_of(file))
    return {**agent, **(overrides or {})}


def load_custom_agents(
    directory: StrPath,
    *,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[dict[str, Any]]:
    """The agents in a folder. The three options take an agent's name or that of its file."""
    folder = existing_folder(directory)
    wanted, unwanted, overrides = name_set(include), name_set(exclude), overrides or {}
    root = workspace_of(folder / "agent.md")
    agents: dict[str, dict[str, Any]] = {}
    known = set()
    for file_id, file in agent_files(folder).items():
        known.add(file_id)
        if file_id in unwanted:
            continue
        agent = agent_from(read_document(file, forgiving=True), file_id, root)
        name = agent["name"]
        known.add(name)
        if name in unwanted or (include is not None and not wanted & {name, file_id}):
            continue
        if name in agents:  # The runtime tells such agents apart by their files.
            agent |= {"name": file_id, "display_name": name}
        if agent["name"] in agents:
            raise LoadError(file, f"another agent is also named {name!r}. Rename one.")
        agents[agent["name"]] = {**agent, **overrides.get(file_id, overrides.get(name, {}))}
    check_names(folder, {*wanted, *unwanted, *overrides}, known)
    return list(agents.values())


def agent_files(folder: Path) -> dict[str, Path]:
    """By the id that the runtime gives them. As there, `x.agent.md` takes the place of `x.md`."""
    files: dict[str, Path] = {}
    for file in markdown_files(folder):
        file_id = "--".join((*file.parent.relative_to(folder).parts, stem(file, "agent")))
        if file_id not in files or file.name.lower().endswith(".agent.md"):
            files[file_id] = file
    return files


def agent_from(document: Document, file_id: str, root: Path) -> dict[str, Any]:
    fields = document.fields
    if not fields and not document.body:
        raise LoadError(document.path, "the file is empty. Write the agent's prompt in it.", 1)
    agent: dict[str, Any] = {
        "name": document.string("name") or file_id,
        "description": document.string("description"),
        "prompt": document.body,
        "metadata": fields,
    }
    if isinstance(tools := fields.get("tools"), dict):
        agent["tools"] = [name for name, allowed in tools.items() if allowed]
    elif tools is not None:
        agent["tools"] = document.strings("tools")
    if fields.get("disable-model-invocation") is True or fields.get("infer") is False:
        agent["infer"] = False
    models = [model_id(model) for model in document.strings("model")]
    optional = {
        "model": next((model for model in models if model.lower() not in _NO_MODEL), None),
        "model_policy": document.string("model-policy"),
        "reasoning_effort": document.string("reasoning-effort"),
        "skills": document.strings("skills"),
        "hooks": fields.get("hooks"),
        "mcp_servers": _own_servers(document, root),
    }
    return agent | {key: value for key, value in optional.items() if value}


def _own_servers(document: Document, root: Path) -> Servers:
    servers = document.fields.get("mcp-servers")
    if isinstance(servers, list):  # A bare name refers to a server of the session.
        servers = [server for server in servers if not isinstance(server, str)]
    return (
        {} if isinstance(servers, str) else servers_in({"mcpServers": servers}, document.path, root)
    )

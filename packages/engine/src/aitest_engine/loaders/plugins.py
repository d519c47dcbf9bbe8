"""Plugins. The runtime loads one by itself: this tells what it will find, and what it will not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aitest_engine.folders import StrPath
from aitest_engine.loaders.agents import agent_from
from aitest_engine.loaders.files import (
    existing_folder,
    markdown_files,
    read_json_object,
    stem,
)
from aitest_engine.loaders.front_matter import read_document
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.mcp import Servers, server_entries, servers_in
from aitest_engine.loaders.plugin_layout import COPILOT_FOLDER, PluginLayout, find_layout
from aitest_engine.loaders.plugin_rules import (
    agent_problems,
    is_open_spec,
    open_server_problems,
    server_problems,
)
from aitest_engine.loaders.skills import SKILL_FILE, Skill, load_skill, skill_files, skill_from

_MCP_FILES = (".mcp.json", ".github/mcp.json")
_INSTRUCTION_FILES = ("copilot-instructions.md", ".github/copilot-instructions.md")
_HOOK_FILES = ("hooks.json", "hooks/hooks.json")


@dataclass(frozen=True, kw_only=True)
class PluginMetadata:
    name: str
    version: str
    description: str
    author: str
    """The author's name. Like the version and the description, it is empty if none is given."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    metadata: PluginMetadata
    path: Path
    """The plugin's folder, for `plugin_directories`."""
    manifest: dict[str, Any]
    """The whole of `plugin.json`."""
    agents: list[dict[str, Any]]
    """As from `load_custom_agent`, but named `<plugin>:<file>` and with their `path`."""
    skills: list[Skill]
    """Its skills, then its commands, which the runtime offers as skills."""
    mcp_servers: Servers
    hooks: dict[str, Any]
    """The actions for each event, as written."""
    ignored: list[str]
    """Each component that the runtime will leave out, and why. It is not listed above."""
    broken: list[str]
    """Those of `ignored` that are a skill, agent or server with a fault. No run starts with one."""
    refusal: str | None
    """Why the runtime will load none of it. It is also the first line of `ignored`."""


def load_plugin(path: StrPath) -> Plugin:
    layout = find_layout(existing_folder(path))
    manifest = layout.manifest
    author = manifest.get("author")
    if layout.refusal:
        layout.ignored.insert(
            0, f"Copilot will ignore the whole plugin until you {layout.refusal}."
        )
    _ignore_instructions(layout)
    plugin = Plugin(
        metadata=PluginMetadata(
            name=str(manifest.get("name") or layout.name),
            version=str(manifest.get("version") or ""),
            description=str(manifest.get("description") or ""),
            author=str((author.get("name") if isinstance(author, dict) else author) or ""),
        ),
        path=layout.root,
        manifest=manifest,
        agents=_agents(layout),
        skills=_skills(layout),
        mcp_servers=_servers(layout),
        hooks=_hooks(layout),
        ignored=layout.ignored,
        broken=layout.broken,
        refusal=layout.ignored[0] if layout.refusal else None,
    )
    parts = (plugin.agents, plugin.skills, plugin.mcp_servers, plugin.hooks, plugin.ignored[1:])
    if layout.refusal and layout.manifest_file is None and not any(parts):
        problem = "there is no plugin.json and no component here. Give the plugin's top folder."
        raise LoadError(layout.root, problem)
    return plugin


def _ignore_instructions(layout: PluginLayout) -> None:
    for file in (layout.root / name for name in _INSTRUCTION_FILES):
        if file.is_file():
            reason = "Copilot sends no instructions of a plugin. Move the text into a skill"
            layout.ignore(file, f"{reason}, or pass it as `instructions`.")


def _markdown(layout: PluginLayout, kind: str) -> list[Path]:
    """The files of the `agents` or the `commands`. The runtime does not look in subfolders."""
    locations = layout.locations(kind)
    folders = dict.fromkeys((*locations, layout.root / kind, layout.root / COPILOT_FOLDER / kind))
    readmes = kind == "commands"  # A command needs no front matter, so a README is one too.
    files = dict.fromkeys(
        file
        for path in folders
        for file in ([path] if path.is_file() else markdown_files(path, readmes=readmes))
    )
    found = []
    for file in files:
        if file.suffix == ".md" and (file in locations or file.parent in locations):
            found.append(file)
        elif layout.follows_open_spec:
            reason = f"with the Agent Plugins `$schema`, Copilot reads {COPILOT_FOLDER}/{kind}/*.md"
            has_none = kind == "agents" and not markdown_files(layout.root / COPILOT_FOLDER / kind)
            layout.ignore(file, f"{reason}. Move the file there.", broken=has_none)
        else:
            reason = f"Copilot reads the paths in the manifest's `{kind}`, or else {kind}/*.md"
            layout.ignore(file, f"{reason}. List the file there.")
    return found


def _ignore_faulty(layout: PluginLayout, error: LoadError, *, broken: bool) -> None:
    reason = f"line {error.line}: {error.problem}" if error.line else error.problem
    layout.ignore(error.path, reason, broken=broken)


def _agents(layout: PluginLayout) -> list[dict[str, Any]]:
    agents: dict[str, dict[str, Any]] = {}
    for file in _markdown(layout, "agents"):
        name = f"{layout.name}:{stem(file, 'agent')}"
        try:
            document = read_document(file)
            if problem := next(agent_problems(document), None):
                raise problem
            if name in agents:
                raise LoadError(file, f"another agent is also named {name}. Rename one.")
            agents[name] = agent_from(document, name, layout.root) | {"name": name, "path": file}
        except LoadError as error:
            _ignore_faulty(layout, error, broken=True)
    return list(agents.values())


def _skills(layout: PluginLayout) -> list[Skill]:
    locations = layout.locations("skills")
    if not locations and "skills" not in layout.settings and (layout.root / SKILL_FILE).is_file():
        if layout.follows_open_spec:
            _ignore_files(layout, (SKILL_FILE,), "skills/<name>/SKILL.md")
        else:
            locations = [layout.root]
    files = dict.fromkeys(file for path in locations for file in skill_files(path))
    for file in (*filter(Path.is_file, locations), *skill_files(layout.root / "skills")):
        if file not in files:
            layout.ignore(file, "its folder is not in the manifest's `skills`. List it there.")
    skills: dict[str, Skill] = {}
    for file in (*files, *_markdown(layout, "commands")):
        try:
            skill = (
                load_skill(file) if file in files else skill_from(read_document(file), file.stem)
            )
        except LoadError as error:
            _ignore_faulty(layout, error, broken=file in files)
            continue
        if skill.problems:
            layout.ignore(
                file, skill.problems[0].removeprefix(str(file)).lstrip(",: "), broken=file in files
            )
        elif skills.setdefault(skill.name, skill) is not skill:
            layout.ignore(file, f"another skill is also named {skill.name}. Rename one.")
    return list(skills.values())


def _first_source(
    layout: PluginLayout, kind: str, before: tuple[str, ...], after: tuple[str, ...]
) -> tuple[Path, dict[str, Any]] | None:
    """The one source of servers or hooks that the runtime reads: a file, or the manifest's own."""
    given = layout.settings.get(kind)
    named: list[Path] = []
    if isinstance(given, list):
        layout.ignore(f"`{kind}`", "Copilot takes one path or an object here, not a list.")
    elif isinstance(given, dict) and layout.manifest_file:
        named = [layout.manifest_file]
    elif given is not None:
        named = layout.given_paths(kind, given)
    paths = (*(layout.root / n for n in before), *named, *(layout.root / n for n in after))
    files = [file for file in dict.fromkeys(paths) if file.is_file()]
    if not files:
        return None
    for file in files[1:]:
        component = f"`{kind}`" if file == layout.manifest_file else file
        first = files[0].relative_to(layout.root).as_posix()
        layout.ignore(component, f"Copilot reads {first} in its place. Merge the two.")
    if files[0] == layout.manifest_file:
        return files[0], {kind: given}
    document = read_json_object(files[0])
    return (files[0], document) if layout.is_plain_json(files[0]) else None


def _ignore_files(layout: PluginLayout, names: tuple[str, ...], read: str) -> None:
    for name in names:
        if (layout.root / name).is_file():
            layout.ignore(name, f"with this manifest, Copilot reads {read}. Move the file there.")


def _servers(layout: PluginLayout) -> Servers:
    if layout.follows_open_spec:
        source = _first_source(layout, "mcpServers", ("mcp.json",), ())
        if source is None:
            _ignore_files(layout, _MCP_FILES, "mcp.json")
    else:
        source = _first_source(layout, "mcpServers", _MCP_FILES, ())
        if source is None:
            _ignore_files(layout, ("mcp.json",), ".mcp.json")
    if source is None:
        return {}
    file, document = source
    if layout.follows_open_spec and not is_open_spec(document):
        layout.ignore(file, "it lacks the Agent Plugins `$schema` that the manifest has. Add it.")
        return {}
    if "servers" in document and "mcpServers" not in document:
        layout.ignore(file, "Copilot does not read `servers` here. Rename it to `mcpServers`.")
        return {}
    in_plugin = dict.fromkeys(("working_directory", "plugin_root"), str(layout.root))
    usable = _usable_entries(layout, file, server_entries(document, file))
    return {
        name: in_plugin | server if "command" in server else server
        for name, server in servers_in({"mcpServers": usable}, file, layout.root).items()
    }


def _usable_entries(layout: PluginLayout, file: Path, entries: dict[str, Any]) -> dict[str, Any]:
    problems = open_server_problems if layout.follows_open_spec else server_problems
    usable = {}
    for name, entry in entries.items():
        problem = next(problems(entry), None)
        if problem is None:
            usable[name] = entry
        elif layout.follows_open_spec:
            layout.ignore(file, f"Copilot drops server {name}: {problem}.", broken=True)
        else:
            layout.ignore(
                file, f"Copilot drops every server here because of {name}: {problem}.", broken=True
            )
            return {}
    return usable


def _hooks(layout: PluginLayout) -> dict[str, Any]:
    own_file = f"{COPILOT_FOLDER}/hooks/hooks.json"
    source = _first_source(
        layout, "hooks", (), (own_file,) if layout.follows_open_spec else _HOOK_FILES
    )
    if source is None:
        if layout.follows_open_spec:
            _ignore_files(layout, _HOOK_FILES, own_file)
        return {}
    file, document = source
    hooks = document.get("hooks")
    if not isinstance(hooks, dict) or "hooks" in hooks:
        layout.ignore(file, "Copilot looks for the events directly under `hooks`. Put them there.")
        return {}
    return hooks

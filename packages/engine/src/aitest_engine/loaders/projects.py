"""What a project or a plugin gives its users, as keyword arguments for `CopilotEval`."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from aitest_engine.folders import StrPath, new_folder
from aitest_engine.loaders.agents import load_custom_agents
from aitest_engine.loaders.files import (
    existing_folder,
    markdown_files,
    read_text,
)
from aitest_engine.loaders.front_matter import Document, read_document
from aitest_engine.loaders.load_errors import LoadError, SkillError
from aitest_engine.loaders.mcp import Servers, load_mcp_config
from aitest_engine.loaders.plugins import load_plugin
from aitest_engine.loaders.skills import (
    MAX_DESCRIPTION,
    SKILL_FILE,
    Skill,
    load_skill,
    skill_files,
    skill_from,
)

_READ_BY_COPILOT = (".github/copilot-instructions.md", "AGENTS.md", "CLAUDE.md", "GEMINI.md")
_CODE_OR_IMPORT = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)@(\S*[\w/])", re.DOTALL)


def copilot_project(path: StrPath, overrides: dict[str, Any]) -> dict[str, Any]:
    """Copilot also reads the files of Claude Code, and its own come first."""
    return _project(
        existing_folder(path),
        overrides,
        instructions=_READ_BY_COPILOT,
        follows_imports=False,
        folders=(".github", ".agents", ".claude"),
        mcp_files=(".mcp.json", ".github/mcp.json", ".vscode/mcp.json"),
    )


def claude_project(path: StrPath, overrides: dict[str, Any]) -> dict[str, Any]:
    return _project(
        existing_folder(path),
        overrides,
        instructions=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
        follows_imports=True,
        folders=(".claude",),
        mcp_files=(".mcp.json",),
    )


def plugin_project(path: StrPath) -> dict[str, Any]:
    plugin = load_plugin(path)
    if plugin.refusal:
        raise LoadError(plugin.path, plugin.refusal)
    return {"name": plugin.metadata.name, "plugin_directories": [str(plugin.path)]}


def _project(
    root: Path,
    overrides: dict[str, Any],
    instructions: tuple[str, ...],
    follows_imports: bool,
    folders: tuple[str, ...],
    mcp_files: tuple[str, ...],
) -> dict[str, Any]:
    homes = [root / name for name in folders]
    texts = _instructions(root, [root / name for name in instructions], follows_imports)
    places = filter(None, map(overrides.get, ("working_directory", "workspace_template")))
    is_workspace = any(Path(place).resolve() == root.resolve() for place in places)
    if is_workspace and overrides.get("system_message_mode") != "replace":
        # The runtime finds these by itself, though in the empty mode only if it is told to look.
        found = _instructions(root, [root / name for name in _READ_BY_COPILOT])
        texts = [text for text in texts if text not in found]
        if overrides.get("client_mode") == "empty":
            extras = {"skip_custom_instructions": False, **overrides.get("extra_config", {})}
            overrides = overrides | {"extra_config": extras}
    settings = {
        "instructions": "\n\n".join(texts),
        "instruction_directories": [] if is_workspace else _instruction_directories(homes),
        "skill_directories": _skill_directories(homes),
        "custom_agents": _agents(homes),
        "mcp_servers": _servers([root / name for name in mcp_files]),
    }
    return {
        "name": root.name,
        **{key: value for key, value in settings.items() if value},
    } | overrides


def _instructions(root: Path, files: list[Path], follows_imports: bool = False) -> list[str]:
    """The files and those that they import with `@path`, each once, however it is reached."""
    texts: dict[Path, str] = {}
    pending = files[::-1]
    while pending:
        file = pending.pop()
        if file.is_file() and file.resolve() not in texts:
            text = texts[file.resolve()] = read_text(file).strip()
            pending += _imports(text, file.parent, root)[::-1] if follows_imports else []
    return list(dict.fromkeys(filter(None, texts.values())))


def _imports(text: str, folder: Path, root: Path) -> list[Path]:
    """Only from inside the project: its instructions must not send a user's files to a model."""
    names = (match[1] for match in _CODE_OR_IMPORT.finditer(text))
    paths = (folder / name for name in names if name and len(name) < 256 and name.isprintable())
    return [path for path in paths if path.resolve().is_relative_to(root.resolve())]


def _instruction_directories(homes: list[Path]) -> list[str]:
    directories = []
    for home in homes:
        if home.name == ".github" and any(home.glob("instructions/**/*.instructions.md")):
            directories.append(str(home / "instructions"))
        if home.name == ".claude" and (rules := markdown_files(home / "rules")):
            # The runtime reads `.claude/rules` under a folder that it is given. Given the project
            # itself, it would also take every instruction file in its dependencies and fixtures.
            copy = new_folder("loaded-")
            for rule in rules:
                target = copy / rule.relative_to(home.parent)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(rule, target)
            directories.append(str(copy))
    return directories


def _skill_directories(homes: list[Path]) -> list[str]:
    folders: dict[str, Path] = {}
    for home in homes:
        for file in skill_files(home / "skills"):
            try:
                folders.setdefault(load_skill(file).name, file.parent)
            except SkillError:  # The run names it, unless it is in `disabled_skills`.
                folders[str(file)] = file.parent
        if home.name == ".claude":
            for file in sorted((home / "commands").glob("*.md")):
                document = read_document(file, forgiving=True)
                skill = skill_from(document, file.stem)
                if skill.name not in folders:
                    folders[skill.name] = _command_as_skill(document, skill)
    return [str(folder) for folder in folders.values()]


def _command_as_skill(document: Document, skill: Skill) -> Path:
    """The runtime offers a project's commands as skills, but takes skills only as folders."""
    description = skill.description[:MAX_DESCRIPTION]
    fields = {**document.fields, "name": skill.name, "description": description}
    if "argument-hint" in fields:
        fields["argument-hint"] = document.string("argument-hint")
    folder = new_folder("loaded-") / skill.file.stem
    folder.mkdir()
    header = json.dumps(fields, ensure_ascii=False)  # JSON is YAML.
    (folder / SKILL_FILE).write_text(f"---\n{header}\n---\n{document.body}\n", encoding="utf-8")
    return folder


def _agents(homes: list[Path]) -> list[dict[str, Any]]:
    agents: dict[str, dict[str, Any]] = {}
    for home in homes:
        if home.name != ".agents" and (home / "agents").is_dir():
            for agent in load_custom_agents(home / "agents"):
                agents.setdefault(agent["name"], agent)
    return list(agents.values())


def _servers(files: list[Path]) -> Servers:
    servers: Servers = {}
    for file in filter(Path.is_file, files):
        for name, server in load_mcp_config(file).items():
            servers.setdefault(name, server)
    return servers

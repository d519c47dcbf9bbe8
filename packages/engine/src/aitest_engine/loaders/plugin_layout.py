"""Where the runtime looks for a plugin's components."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aitest_engine.loaders.files import absolute, read_json_object, read_text
from aitest_engine.loaders.plugin_rules import is_open_spec, open_manifest_problems
from aitest_engine.loaders.skills import SKILL_FILE

# In the runtime's order. It reads the first alone, but prefers an Agent Plugins one at the top.
_MANIFEST_FOLDERS = (".plugin", ".", ".github/plugin", ".claude-plugin")
_FOREIGN_MANIFEST_FOLDERS = (".cursor-plugin", ".codex-plugin")
COPILOT_FOLDER = "com.github.copilot"


@dataclass
class PluginLayout:
    root: Path
    manifest_file: Path | None = None
    manifest: dict[str, Any] = field(default_factory=dict)
    """As written."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The manifest as far as the runtime heeds it."""
    follows_open_spec: bool = False
    refusal: str | None = None
    """What to do, if the runtime will load nothing at all."""
    ignored: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.settings.get("name") or self.root.name)

    def ignore(self, component: Path | str, reason: str, *, broken: bool = False) -> None:
        if isinstance(component, Path):
            component = component.relative_to(self.root).as_posix()
        self.ignored.append(f"{component}: {reason}")
        if broken:
            self.broken.append(self.ignored[-1])

    def locations(self, kind: str) -> list[Path]:
        """The folders and files that hold the `agents`, `skills` or `commands`."""
        default = self.root / kind
        if self.follows_open_spec and kind != "skills":
            default = self.root / COPILOT_FOLDER / kind
        defaults = [default] if default.is_dir() else []
        given = self.settings.get(kind)
        if given is None:
            return defaults
        if isinstance(given, dict):
            paths = self.given_paths(kind, given.get("paths") or [])
            return paths if given.get("exclusive") else [*defaults, *paths]
        return self.given_paths(kind, given)

    def given_paths(self, kind: str, given: Any) -> list[Path]:
        paths = []
        for entry in given if isinstance(given, list) else [given]:
            path = absolute(self.root / entry) if isinstance(entry, str) else None
            if path is None or not path.is_relative_to(self.root):
                reason = f"Copilot drops the whole list for {entry}. Give a path inside the plugin."
                self.ignore(f"`{kind}`", reason)
                return []
            if not path.exists():
                self.ignore(f"`{kind}` entry {entry}", "there is no such path. Correct it.")
            else:
                paths.append(path)
        return paths

    def is_plain_json(self, file: Path) -> bool:
        try:
            json.loads(read_text(file))
        except json.JSONDecodeError as error:
            reason = "Copilot takes no comments or trailing commas here"
            self.ignore(file, f"{reason}. Make line {error.lineno} plain JSON.")
            return False
        return True


def find_layout(root: Path) -> PluginLayout:
    paths = (root / name / "plugin.json" for name in _MANIFEST_FOLDERS + _FOREIGN_MANIFEST_FOLDERS)
    files = [file for file in paths if file.is_file()]
    is_skill = (root / SKILL_FILE).is_file()  # The one kind of plugin that needs no manifest.
    if not files:
        return PluginLayout(root, refusal=None if is_skill else "add a plugin.json with its `name`")
    top = root / "plugin.json"
    file = top if top in files and is_open_spec(read_json_object(top)) else files[0]
    layout = PluginLayout(root, file, read_json_object(file))
    if file.parent != root and file.parent.name in _FOREIGN_MANIFEST_FOLDERS:
        remedy = f"copy {file.parent.name}/plugin.json, which Copilot does not read, to .plugin/"
        if is_skill:
            layout.ignore(file, f"{remedy}.")
        else:
            layout.settings, layout.refusal = layout.manifest, remedy
    elif layout.is_plain_json(file):
        layout.settings = layout.manifest
    if is_open_spec(layout.settings):
        layout.follows_open_spec = True
        layout.settings = {"name": layout.manifest.get("name")}
        layout.refusal = layout.refusal or next(open_manifest_problems(layout.manifest), None)
        _ignore_paths_in_open_manifest(layout)
    return layout


def _ignore_paths_in_open_manifest(layout: PluginLayout) -> None:
    extensions = layout.manifest.get("extensions")
    sections = {"": layout.manifest}
    if isinstance(extensions, dict):
        sections |= {f"extensions.{key}.": value for key, value in extensions.items()}
    for prefix, section in sections.items():
        for kind in ("agents", "skills", "commands", "hooks", "mcpServers"):
            if isinstance(section, dict) and (given := section.get(kind)):
                names = [given] if isinstance(given, str | bool | int | float) else given
                layout.ignore(
                    f"`{prefix}{kind}` ({', '.join(map(str, names))})",
                    "with the Agent Plugins `$schema`, Copilot takes no paths from the manifest. "
                    f"It reads skills/, mcp.json and {COPILOT_FOLDER}/ alone.",
                )

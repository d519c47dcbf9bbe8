"""Gives an agent what a case asks for. Where the agent has its own of a name, that stays."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from aitest_engine.config.fields import AgentConfig
from aitest_engine.copying import copy_tree
from aitest_engine.folders import new_folder, remove_tree
from aitest_engine.loaders.agents import load_custom_agent
from aitest_engine.loaders.answer_files import evals_in, evals_of
from aitest_engine.loaders.eval_files.case_plan import CasePlan
from aitest_engine.loaders.eval_files.input_files import place_inputs
from aitest_engine.loaders.eval_files.patterns import Undecided
from aitest_engine.loaders.files import markdown_files
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.plugins import load_plugin
from aitest_engine.loaders.skills import SKILL_FILE, skill_files, skill_name
from aitest_engine.wire.script import ScriptedModel

# With one of these, each shell would run the file's own code before any guard saw it.
_RUNS_CODE = re.compile(r"BASH_ENV|ENV|SHELLOPTS|PS4|PATH|(LD|DYLD)_\w+", re.IGNORECASE)
_SKILL_HOMES = (".github/skills", ".agents/skills", ".claude/skills")


class Equipment:
    """The fields to replace in `agent`, which are of use only if there are no `problems`."""

    def __init__(self, plan: CasePlan, agent: AgentConfig, handled: Collection[str]) -> None:
        self._plan, self._agent = plan, agent
        self._plugins = [load_plugin(path) for path in agent.plugin_directories]
        self.problems = [*self._obstacles(handled), *self._bad_patterns()]
        folder = self._with_inputs() if plan.inputs else None
        self.fields: dict[str, Any] = {
            "workspace_template": folder or agent.workspace_template,
            "skill_directories": self._skill_directories(folder),
            "env": {**plan.env, **agent.env},
            **self._agents(folder),
            **self._limits(),
            **self._model_settings(),
        }
        if folder and self.problems:
            remove_tree(folder)

    def _obstacles(self, handled: Collection[str]) -> Iterator[str]:
        plan, agent = self._plan, self._agent
        for key, asked in plan.obstacles:
            if key not in handled:
                yield f"`{key}`: {asked}. See to it yourself, and pass handled=[{key!r}]."
        servers = {*agent.mcp_servers, *(name for p in self._plugins for name in p.mcp_servers)}
        for name in (name for name in plan.servers if name not in servers):
            yield f"the MCP server {name!r}. Put one of that name in the agent's mcp_servers."
        for name in filter(_RUNS_CODE.fullmatch, sorted(plan.env.keys() - agent.env.keys())):
            yield f"the variable {name}, which can run a command. Set it in the agent's env."

    def _bad_patterns(self) -> Iterator[str]:
        for pattern in self._plan.patterns:
            try:
                pattern.compile()
            except Undecided as error:
                yield f"{error}. Correct it."

    def _with_inputs(self) -> Path:
        folder = new_folder("inputs-")
        if template := self._agent.workspace_template:
            copy_tree(Path(template), folder, skip=self._answers())
        self.problems += place_inputs(self._plan.inputs, folder, self._plan.layout.file)
        return folder

    def _answers(self) -> set[Path]:
        """A run leaves these out of its template, but would not know them in our copy."""
        layout = self._plan.layout
        homes = (layout.home, *(home for places in self._plan.skills.values() for home in places))
        return {layout.file, *evals_of(self._agent), *evals_in(filter(None, homes))}

    def _among_inputs(self, folder: Path, files: list[Path]) -> list[Path]:
        template = self._agent.workspace_template
        return [f for f in files if not (template and (template / f.relative_to(folder)).exists())]

    def _skill_directories(self, folder: Path | None) -> list[Any]:
        plan, directories = self._plan, list(self._agent.skill_directories)
        names = {skill_name(file) for each in directories for file in skill_files(Path(each))}
        names |= {skill.name for plugin in self._plugins for skill in plugin.skills}
        wanted = dict(plan.skills)
        if plan.layout.skill and plan.has_own_skill:
            wanted = {plan.layout.skill: (plan.layout.home,), **wanted}
        if folder and plan.inputs_are_a_project:
            staged = [file for home in _SKILL_HOMES for file in skill_files(folder / home)]
            wanted |= {str(file): (file.parent,) for file in self._among_inputs(folder, staged)}
        for written, places in wanted.items():
            home = next((p for p in places if p and (p / SKILL_FILE).is_file()), None)
            name = skill_name(home / SKILL_FILE) if home else Path(written).name
            if name in names:
                continue
            if home:
                names.add(name)
                directories.append(home)
            else:
                self.problems.append(
                    f"the skill {written!r}, which was not found. Put it in skill_directories."
                )
        return directories

    def _agents(self, folder: Path | None) -> dict[str, Any]:
        plan, layout = self._plan, self._plan.layout
        agents = {each["name"]: each for each in self._agent.custom_agents}
        of_plugins = {
            a["name"].partition(":")[2]: a["name"] for p in self._plugins for a in p.agents
        }

        def add(name: str, file: Path | None) -> str:
            if name in agents or name in of_plugins:
                return name if name in agents else str(of_plugins[name])
            try:
                loaded = load_custom_agent(file or f"{name}.agent.md")
            except LoadError as error:
                self.problems.append(f"the agent {name!r}. Put it in custom_agents. {error}")
                return name
            if loaded["name"] not in agents and loaded.keys() & {"mcp_servers", "hooks"}:
                self.problems.append(f"the agent {name!r} runs commands. Put it in custom_agents.")
            return str(agents.setdefault(loaded["name"], loaded)["name"])

        own = layout.agent and add(layout.agent, layout.agent_named(layout.agent))
        for name in plan.agents:
            add(name, layout.agent_named(name))
        if folder and plan.inputs_are_a_project:
            for file in self._among_inputs(folder, markdown_files(folder / ".github/agents")):
                add(file.name.partition(".")[0], file)
        active = self._agent.active_agent or (own if plan.starts_own_agent else None)
        return {"custom_agents": list(agents.values()), "active_agent": active}

    def _limits(self) -> dict[str, float]:
        """The case's limit replaces a default. If the user set one too, the stricter holds."""
        limits = {}
        for name, most in self._plan.limits.items():
            own = getattr(self._agent, name)
            limits[name] = most if own in (None, getattr(AgentConfig, name)) else min(own, most)
        return limits

    def _model_settings(self) -> dict[str, str]:
        agent = self._agent
        if agent.model or isinstance(agent.provider, ScriptedModel):
            return {}
        return {key: getattr(agent, key) or v for key, v in self._plan.model_settings.items()}

"""Read the skills, agents, instructions, MCP configurations and plugins that people publish."""

from aitest_engine.loaders.agents import load_custom_agent, load_custom_agents
from aitest_engine.loaders.eval_files.eval_case import SkillEvalCase
from aitest_engine.loaders.evals import has_skill_evals, load_eval_cases, load_skill_evals
from aitest_engine.loaders.instructions import (
    load_instruction_file,
    load_instruction_files,
    load_prompt_file,
    load_prompt_files,
    load_system_prompts,
)
from aitest_engine.loaders.load_errors import LoadError, SkillError
from aitest_engine.loaders.mcp import load_mcp_config
from aitest_engine.loaders.plugins import Plugin, PluginMetadata, load_plugin
from aitest_engine.loaders.skills import Skill, SkillMetadata, load_skill

__all__ = [
    "LoadError",
    "Plugin",
    "PluginMetadata",
    "Skill",
    "SkillError",
    "SkillEvalCase",
    "SkillMetadata",
    "has_skill_evals",
    "load_custom_agent",
    "load_custom_agents",
    "load_eval_cases",
    "load_instruction_file",
    "load_instruction_files",
    "load_mcp_config",
    "load_plugin",
    "load_prompt_file",
    "load_prompt_files",
    "load_skill",
    "load_skill_evals",
    "load_system_prompts",
]

"""Run real GitHub Copilot sessions, and capture their evidence."""

from aitest_engine.agent import CopilotEval
from aitest_engine.api import Chat, interrupt_runs, open_session, run_copilot, run_many
from aitest_engine.config.interventions import Fault
from aitest_engine.config.permission_request import PermissionRequest
from aitest_engine.config.prompt import Attachment
from aitest_engine.engine import runtime_version
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness
from aitest_engine.loaders import (
    LoadError,
    Plugin,
    PluginMetadata,
    Skill,
    SkillError,
    SkillEvalCase,
    SkillMetadata,
    has_skill_evals,
    load_custom_agent,
    load_custom_agents,
    load_eval_cases,
    load_instruction_file,
    load_instruction_files,
    load_mcp_config,
    load_plugin,
    load_prompt_file,
    load_prompt_files,
    load_skill,
    load_skill_evals,
    load_system_prompts,
)
from aitest_engine.models.replay.recording import Recording, Replay, merge_recordings
from aitest_engine.runtime.locate import prepare_runtime
from aitest_engine.suite.execution import Execution
from aitest_engine.suite.suite import Suite
from aitest_engine.testing import ScriptedModel, call, say
from aitest_engine.tools.cli import CLITool

__all__ = [
    "Attachment",
    "CLITool",
    "Chat",
    "CopilotEval",
    "Execution",
    "Fault",
    "Harness",
    "LoadError",
    "PermissionRequest",
    "Plugin",
    "PluginMetadata",
    "Recording",
    "Redactor",
    "Replay",
    "ScriptedModel",
    "Skill",
    "SkillError",
    "SkillEvalCase",
    "SkillMetadata",
    "Suite",
    "call",
    "has_skill_evals",
    "interrupt_runs",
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
    "merge_recordings",
    "open_session",
    "prepare_runtime",
    "run_copilot",
    "run_many",
    "runtime_version",
    "say",
]

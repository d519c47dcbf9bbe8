import copy
import dataclasses
from pathlib import Path

import pytest

from aitest_engine import CLITool, CopilotEval


def add(a: int, b: int) -> int:
    return a + b


def spread(*values):
    return values


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"max_retries": 2}, "one attempt"),
        ({"persona": None}, "Drop it"),
        ({"retry_delay_s": 2}, "one attempt"),
        ({"timeout": 2}, "Did you mean 'timeout_s'"),
        ({"tools": [spread]}, "variadic positional"),
        ({"tools": ["bash"]}, "must be a function"),
        ({"on_permission": True}, "must be a function"),
        ({"provider": "openai"}, "provider must be"),
    ],
)
def test_a_wrong_keyword_or_kind_is_a_type_error(fields, words):
    with pytest.raises(TypeError, match=words):
        CopilotEval(**fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"timeout_s": 0}, "timeout_s"),
        ({"timeout_s": float("nan")}, "timeout_s"),
        ({"max_turns": True}, "max_turns"),
        ({"max_tool_calls": -1}, "max_tool_calls"),
        ({"image_detail": "best"}, "'auto', 'low', 'high'"),
        ({"allowed_tools": "bash"}, "allowed_tools"),
        ({"skill_directories": "skills"}, "skill_directories"),
        ({"secrets": "hunter2-secret"}, "secrets"),
        ({"secrets": [""]}, "secrets"),
        ({"env": {"A B": "c"}}, "env"),
        ({"env": {"A": "b\0"}}, "env"),
        ({"instructions": "\ud800"}, "instructions"),
        ({"system_message_mode": "replace"}, "needs instructions"),
        ({"provider": {"api_key": "k"}}, "base_url"),
        ({"mcp_servers": {"bank": {}}}, "command or a url"),
        ({"custom_agents": [{"name": "a"}]}, "a `name` and a `prompt`"),
        ({"custom_agents": [{"name": "a", "prompt": "A.", "tool": []}]}, "'tool'"),
        ({"tools": [add, CLITool("add", "true")]}, "Two tools"),
        ({"tools": [lambda: 1]}, "cannot name a tool"),
        ({"hooks": {"on_pre_tool": print}}, "on_pre_tool_use"),
        ({"client_mode": "empty", "plugin_directories": ["a"]}, "unloads plugins"),
        ({"replay_ignore": ["("]}, "regular expression"),
        ({"model": "a", "extra_config": {"model": "b"}}, "both"),
        ({"allowed_tools": [], "extra_config": {"available_tools": ["bash"]}}, "both"),
        ({"auto_confirm": False, "extra_config": {"auto_confirm": True}}, "both"),
        ({"max_tool_calls": 0, "extra_config": {"max_tool_calls": 9}}, "both"),
        ({"max_turns": None, "extra_config": {"max_turns": 9}}, "both"),
        ({"instructions": "", "extra_config": {"system_message": {}}}, "both"),
        ({"github_tools": True, "provider": {"base_url": "http://127.0.0.1:9"}}, "hosted Copilot"),
        ({"extra_config": {"github_mcp_tool_config": {}}}, "github_tools=True"),
        ({"extra_config": {"session_id": "mine"}}, "its own session"),
    ],
)
def test_a_bad_value_fails_at_construction(fields, words):
    with pytest.raises(ValueError, match=words):
        CopilotEval(**fields)


def test_it_is_frozen_and_keeps_copies():
    names = ["bash"]
    agent = CopilotEval(allowed_tools=names, working_directory=Path("work"))
    names.append("view")
    assert agent.allowed_tools == ["bash"]
    assert agent.working_directory == str(Path.cwd() / "work")
    assert copy.deepcopy(agent) == dataclasses.replace(agent) == agent
    with pytest.raises(dataclasses.FrozenInstanceError):
        agent.name = "other"


def test_extra_config_works_like_the_fields():
    provider = {"base_url": "http://127.0.0.1:9/v1", "api_key": "made-up-key-123"}
    agent = CopilotEval(extra_config={"provider": provider, "tools": [add], "streaming": True})
    assert (agent.provider, agent.tools, agent.extra_config) == (
        provider,
        [add],
        {"streaming": True},
    )
    assert "made-up" not in repr(agent)
    extras = {"auto_confirm": False, "max_turns": 3, "disabled_skills": ["a"]}
    assert dataclasses.replace(agent, extra_config=extras) == CopilotEval(
        provider=provider, tools=[add], **extras
    )

"""Loaded files in real runs."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from aitest_engine import CopilotEval, load_custom_agent, load_mcp_config, run_copilot
from aitest_engine.testing import ScriptedModel, call, say
from support import probe_server
from support.probe_server import probe

RELATIVE_SERVER = {"command": sys.executable, "args": ["-S", "server.py"]}


def reading(*variables, server="depot"):
    return ScriptedModel([*(call(f"{server}-env", name=name) for name in variables), say("Done.")])


def outputs(result):
    assert result.success, result.error
    return [each.result for each in result.all_tool_calls]


def delegating(agent_name, requests):
    def subagent(request):
        requests.append(request)
        return say(request.last_result) if request.turn else call("depot-env", name="ZONE")

    task = call("task", agent_type=agent_name, name="job", description="A job", prompt="Go.")
    return [task, say("Done.")], {agent_name: subagent}


@pytest.fixture
def project(write, md):
    root = write(
        {
            ".github/copilot-instructions.md": "Rule-copilot",
            "AGENTS.md": "Rule-shared",
            "GEMINI.md": "Rule-shared",
            "CLAUDE.md": "Rule-claude. See @AGENTS.md, @docs/style.md and @../private.md.",
            "docs/style.md": "Rule-imported, from @../CLAUDE.md, not `@unused.md`",
            "docs/unused.md": "Rule-unused",
            "../private.md": "Rule-private",
            ".github/instructions/all.instructions.md": md("applyTo: '**'", body="Rule-all"),
            ".github/instructions/go.instructions.md": md("applyTo: '**/*.go'", body="Rule-go"),
            ".claude/rules/always.md": "Rule-always",
            ".claude/rules/sql.md": md("paths: ['**/*.sql']", body="Rule-sql"),
            "node_modules/x/x.instructions.md": "Rule-dependency",
            ".github/skills/track/SKILL.md": md("description: Skill-copilot"),
            ".claude/skills/track/SKILL.md": md("description: Skill-claude"),
            ".claude/commands/ship.md": md("description: Skill-command", "argument-hint: [id]"),
            ".claude/agents/clerk.md": md("description: Finds parcels.", "model: inherit"),
            ".mcp.json": {"mcpServers": {"depot": RELATIVE_SERVER | {"env": {"ZONE": "eu"}}}},
        }
    )
    shutil.copy(probe_server.__file__, root / "server.py")
    return root


@pytest.mark.parametrize(
    ("construct", "once", "never"),
    [
        (
            CopilotEval.from_copilot_config,
            ["Rule-copilot", "Rule-all", "**/*.go", "Skill-copilot"],
            ["Skill-claude", "Rule-imported"],
        ),
        (
            CopilotEval.from_claude_config,
            ["Skill-claude", "Rule-imported"],
            ["Rule-copilot", "**/*.go"],
        ),
    ],
    ids=["copilot", "claude"],
)
async def test_a_project_gives_each_part_once(project, construct, once, never):
    steps, subagents = delegating("clerk", requests := [])
    model = ScriptedModel(steps, subagents=subagents)
    result = await run_copilot(construct(project, provider=model), "Go.")

    assert outputs(result) == ["eu"]
    assert "Do it well." in requests[0].system_prompt
    assert not Path(result.working_directory).is_relative_to(project)
    seen = result.effective_system_prompt + "".join(t.description for t in result.available_tools)
    once = [*once, "Rule-shared", "Rule-claude", "Rule-always", "**/*.sql"]
    once.append("Skill-command")
    never = [*never, "Rule-go", "Rule-sql", "Rule-unused", "Rule-private", "Rule-dependency"]
    counts = {text: seen.count(text) for text in once + never}
    assert counts == dict.fromkeys(once, 1) | dict.fromkeys(never, 0)


async def test_the_model_can_read_an_instruction_that_is_for_some_files(project):
    def model(request):
        if request.turn:
            return say("Done.")
        paths = re.findall(r"'([^'\n]+(?:go\.instructions|sql)\.md)'", request.system_prompt)
        return [call("view", path=path) for path in paths]

    agent = CopilotEval.from_copilot_config(project, provider=ScriptedModel(model))
    read = "".join(outputs(await run_copilot(agent, "Go.")))
    assert (read.count("Rule-go"), read.count("Rule-sql")) == (1, 1)


async def test_a_plugin(write, md, monkeypatch):
    env = {"ZONE": "${POST_ZONE:-eu}", "MODE": "${POST_MODE:-dry}", "KEY": "${POST_API_KEY}"}
    root = write(
        {
            ".claude-plugin/plugin.json": {"name": "post"},
            "agents/clerk.md": md("description: Finds parcels."),
            "skills/track/SKILL.md": md("description: Tracks parcels."),
            ".mcp.json": {"depot": RELATIVE_SERVER | {"env": env}},
        }
    )
    shutil.copy(probe_server.__file__, root / "server.py")
    steps, subagents = delegating("post:clerk", [])
    reads = [call("depot-env", name=name) for name in ("MODE", "CLAUDE_PLUGIN_ROOT", "KEY")]
    model = ScriptedModel([*reads, call("skill", skill="track"), *steps], subagents=subagents)
    agent = CopilotEval.from_plugin(root, provider=model)
    monkeypatch.setenv("POST_ZONE", "asia")
    monkeypatch.setenv("POST_API_KEY", "k-5f1c9e77a0b3")

    result = await run_copilot(agent, "Go.")

    mode, plugin_root, key, _, zone = outputs(result)
    assert (mode, plugin_root, zone) == ("dry", str(root), "asia")
    assert "k-5f1c9e77a0b3" not in repr(result)
    assert key not in ("unset", "${POST_API_KEY}")
    assert result.skill_was_invoked("track")
    assert [server.name for server in result.mcp_servers] == ["depot"]


async def test_an_agent_with_a_label_a_server_and_no_description(write, md, monkeypatch):
    monkeypatch.setenv("POST_ZONE", "asia")
    servers = json.dumps({"depot": probe(ZONE="${{ vars.POST_ZONE }}")})
    text = md("model: [Claude Haiku 4.5]", "tools: Read, depot/env", f"mcp-servers: {servers}")
    clerk = load_custom_agent(write({"clerk.agent.md": text}) / "clerk.agent.md")
    steps, subagents = delegating("clerk", requests := [])
    agent = CopilotEval(provider=ScriptedModel(steps, subagents=subagents), custom_agents=[clerk])

    assert outputs(await run_copilot(agent, "Go.")) == ["asia"]
    assert requests[0].model == "claude-haiku-4.5"
    assert set(requests[0].tool_names) == {"view", "depot-env"}


async def test_a_variable_is_needed_only_when_the_server_starts(write, monkeypatch):
    monkeypatch.delenv("INPUT_ZONE", raising=False)
    root = write({"mcp.json": {"servers": {"depot": probe(ZONE="${input:zone}")}}})
    agent = CopilotEval(provider=reading("ZONE"), mcp_servers=load_mcp_config(root / "mcp.json"))

    stopped = await run_copilot(agent, "Go.")
    assert stopped.stop_reason == "startup_error"
    assert "INPUT_ZONE" in stopped.error

    monkeypatch.setenv("INPUT_ZONE", "eu")
    assert outputs(await run_copilot(agent, "Go.")) == ["eu"]


@pytest.mark.parametrize("field", ["working_directory", "workspace_template"])
async def test_a_project_that_is_its_own_workspace_gives_its_instructions_once(tmp_path, field):
    (tmp_path / "AGENTS.md").write_text("Rule-once")
    agent = CopilotEval.from_copilot_config(
        tmp_path, provider=ScriptedModel([say("Yes.")]), **{field: tmp_path}
    )
    assert (await run_copilot(agent, "Go.")).effective_system_prompt.count("Rule-once") == 1


@pytest.mark.parametrize("mode", [{}, {"client_mode": "empty"}], ids=["usual", "empty"])
async def test_a_project_that_is_its_own_workspace_loses_no_instruction(write, mode):
    files = ("CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/a.md", "imported.md")
    root = write({"CLAUDE.md": "Rule-main @imported.md"} | {name: f"Rule-{name}" for name in files})
    agent = CopilotEval.from_claude_config(
        root, provider=ScriptedModel([say("Yes.")]), workspace_template=root, **mode
    )
    prompt = (await run_copilot(agent, "Go.")).effective_system_prompt
    assert [prompt.count(f"Rule-{name}") for name in ("main", *files)] == [1] * 5

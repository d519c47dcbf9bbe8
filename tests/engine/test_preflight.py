import pytest

from aitest_engine import CLITool, run_copilot
from aitest_engine.testing import call, say
from support.clock import TIMEOUT_S, Events, out_of_time
from support.probe_server import probe
from support.runs import agent_named, assert_whole, is_running, play, served, write_skill


@pytest.fixture
def refused(serve):
    async def run(**fields):
        server = serve([say("Never.")])
        result = await run_copilot(served(server, **fields), "Go.")
        assert result.stop_reason == "startup_error", result.error
        assert server.received == []
        assert result.total_tokens == 0
        return result

    return run


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"mcp_servers": {"bank": probe(PROBE_START="crash")}},
            ["'bank'", "the database is missing"],
        ),
        ({"mcp_servers": {"bank": {"command": "no-such-program"}}}, ["'bank'", "no-such-program"]),
        ({"mcp_servers": {"bank": {"url": "http://127.0.0.1:9/mcp"}}}, ["'bank'"]),
        ({"mcp_servers": {"bank": probe(KEY="${UNSET_BANK_KEY}")}}, ["UNSET_BANK_KEY"]),
        (
            {
                "custom_agents": [
                    agent_named("clerk", mcp_servers={"own": probe(PROBE_START="crash")})
                ]
            },
            ["'own'", "the database is missing"],
        ),
        ({"skill_directories": ["/no/such/skills"]}, ["/no/such/skills"]),
        ({"plugin_directories": ["/no/such/plugin"]}, ["/no/such/plugin"]),
        ({"instruction_directories": ["/no/such/rules"]}, ["/no/such/rules"]),
        ({"working_directory": "/no/such/work"}, ["/no/such/work"]),
        (
            {"custom_agents": [agent_named("clerk")], "active_agent": "clark"},
            ["'clark'", "mean 'clerk'"],
        ),
        ({"allowed_tools": ["veiw"]}, ["allowed_tools", "'veiw'", "mean 'view'"]),
        ({"excluded_tools": ["bsh"]}, ["excluded_tools", "mean 'bash'"]),
        ({"allowed_tools": ["echo"], "mcp_servers": {"bank": probe()}}, ["mean 'bank-echo'"]),
        ({"tools": [CLITool("notes", "no-such-program --json")]}, ["'notes'", "no-such-program"]),
        ({"custom_agents": [agent_named("explore")]}, ["own agent 'explore'", "Rename"]),
        ({"custom_agents": [agent_named("clerk", skills=["refunds"])]}, ["'clerk'", "'refunds'"]),
        ({"mcp_servers": {"bank": {**probe(), "tools": ["ecoh"]}}}, ["'bank'", "mean 'echo'"]),
        ({"max_cost_usd": 1}, ["'gpt-4.1' has no price"]),
        ({"model": None}, ["needs a model"]),
        ({"extra_config": {"streming": True}}, ["streming"]),
    ],
)
async def test_what_is_missing_is_named_before_a_token_is_spent(refused, fields, words):
    result = await refused(**fields)
    assert [word for word in words if word not in result.error] == [], result.error


async def test_a_hung_server_is_named_and_ended(refused, tmp_path):
    server = probe(PROBE_START="hang", PROBE_PID_FILE=str(tmp_path / "pid"))
    events, pid = Events(), tmp_path / "pid"
    result = await out_of_time(
        refused(mcp_servers={"bank": server}, timeout_s=TIMEOUT_S, extra_config=events.config),
        lambda: (
            events.count("session.mcp_server_status_changed") and pid.exists() and pid.read_text()
        ),
    )
    assert "'bank'" in result.error
    assert [(s.name, s.status) for s in result.mcp_servers] == [("bank", "pending")]
    assert not is_running((tmp_path / "pid").read_text())


async def test_a_slow_server_is_waited_for():
    result = await play(call("p-echo", value="up"), mcp_servers={"p": probe(PROBE_START="slow")})
    assert_whole(result)
    assert result.all_tool_calls[0].result == "up"


async def test_a_dropped_skill_is_named_with_its_cause(refused, tmp_path):
    write_skill(tmp_path, "good")
    write_skill(tmp_path, "bad", description="[unclosed")
    result = await refused(skill_directories=[tmp_path])
    assert "bad/SKILL.md" in result.error
    assert "YAML" in result.error


async def test_a_folder_without_skills_and_a_misspelt_skill(refused, tmp_path):
    assert "no SKILL.md" in (await refused(skill_directories=[tmp_path])).error
    write_skill(tmp_path, "refunds")
    result = await refused(skill_directories=[tmp_path], disabled_skills=["refund"])
    assert "mean 'refunds'" in result.error


async def test_names_that_are_valid_for_another_model_or_a_subagent_pass():
    clerk = agent_named("clerk", mcp_servers={"own": probe()})
    result = await play(
        allowed_tools=["task", "apply_patch", "own-echo", "mcp:*"], custom_agents=[clerk]
    )
    assert_whole(result)


async def test_a_skill_file_in_another_case_is_named(refused, tmp_path):
    write_skill(tmp_path, "good")
    (write_skill(tmp_path, "other") / "SKILL.md").rename(tmp_path / "other/skill.md")
    assert "Rename it to SKILL.md" in (await refused(skill_directories=[tmp_path])).error


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("skills/a/SKILL.md", "---\nname: a\ndescription: [unclosed\n---\nA."),
        ("agents/a.agent.md", "No front matter."),
        (".mcp.json", '{"mcpServers": {"a": {"args": []}}}'),
    ],
)
async def test_a_plugin_with_a_broken_part_is_refused(refused, tmp_path, name, text):
    (tmp_path / "plugin.json").write_text('{"name": "ledger"}')
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    result = await refused(plugin_directories=[tmp_path])
    assert name in result.error
    assert result.available_tools is None

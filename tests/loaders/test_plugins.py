"""What `load_plugin` says of a plugin is held to what the real runtime lists for it."""

import asyncio
import os

import pytest
from copilot import CopilotClient

from aitest_engine import CopilotEval
from aitest_engine.loaders import LoadError, load_plugin
from aitest_engine.runtime.locate import locate_runtime
from support.model_server import ModelServer
from support.probe_server import probe

NAMED = {"name": "post"}
OPEN = NAMED | {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"}
OPEN_MCP = {"$schema": "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"}
TEXT = "---\ndescription: Handles parcels.\n---\nDo it well.\n"
SERVER = probe()
PARTS = {"agents/clerk.md": TEXT, "skills/track/SKILL.md": TEXT, ".mcp.json": {"depot": SERVER}}


def fields(*lines):
    return TEXT.replace("---\nDo", "\n".join((*lines, "---\nDo")))


# Each has the plugin's files, and a part of each line of `ignored`.
PLUGINS = {
    **{
        folder: (PARTS | {f"{folder}/plugin.json": NAMED}, [])
        for folder in (".", ".plugin", ".github/plugin", ".claude-plugin")
    },
    "cursor": (PARTS | {".cursor-plugin/plugin.json": NAMED}, ["whole plugin until you copy"]),
    "no manifest": (PARTS, ["whole plugin until you add"]),
    "instructions": (
        PARTS | {"plugin.json": NAMED, "copilot-instructions.md": "Use green ink."},
        ["copilot-instructions.md: Copilot sends no instructions"],
    ),
    "one skill": ({"SKILL.md": TEXT}, []),
    "comments": (PARTS | {"plugin.json": '{"name": "post", // ours\n}'}, ["plugin.json"]),
    "paths": (
        PARTS
        | {"team/driver.agent.md": TEXT, "more/weigh/SKILL.md": TEXT, "commands/ship.md": "Ship."}
        | {"plugin.json": NAMED | {"agents": "./team", "skills": ["./more", "./gone"]}},
        ["agents/clerk.md", "./gone", "skills/track"],
    ),
    "a path outside": (
        PARTS | {"plugin.json": NAMED | {"skills": ["./skills", "../up"]}},
        ["whole list for ../up", "skills/track"],
    ),
    "added paths": (
        PARTS | {"team/driver.md": TEXT, "plugin.json": NAMED | {"agents": {"paths": ["./team"]}}},
        [],
    ),
    "inline servers": ({"plugin.json": NAMED | {"mcpServers": {"own": SERVER}}}, []),
    "two server lists": (
        PARTS | {"plugin.json": NAMED | {"mcpServers": {"own": SERVER}}},
        ["`mcpServers`"],
    ),
    "one bad server": (
        {"plugin.json": NAMED, ".mcp.json": {"a": SERVER, "b": SERVER | {"env": {"PORT": 80}}}},
        ["every server here because of b"],
    ),
    "an editor's servers": (
        {"plugin.json": NAMED, ".mcp.json": {"servers": {"a": SERVER}}},
        ["Rename it"],
    ),
    "dropped parts": (
        {
            "agents/colon.md": fields("name: a: b"),
            "agents/quiet.md": "---\nname: quiet\n---\n",
            "agents/served.md": fields("mcp-servers: {a: {command: x}}"),
            "agents/skilled.md": fields("skills: a, b"),
            "agents/team/deep.md": TEXT,
            "skills/hint/SKILL.md": fields("argument-hint: [id]"),
            "skills/long/SKILL.md": f"---\ndescription: {'x' * 1025}\n---\n",
            "skills/spaced/SKILL.md": fields("name: Track It"),
            "plugin.json": NAMED,
        },
        ["deep.md", "colon.md", "quiet.md", "served.md", "skilled.md", "hint", "long"],
    ),
    "open layout": (
        {
            "plugin.json": OPEN,
            "com.github.copilot/agents/clerk.agent.md": TEXT,
            "skills/track/SKILL.md": TEXT,
            "mcp.json": OPEN_MCP | {"mcpServers": {"a": SERVER | {"type": "stdio"}, "b": SERVER}},
        },
        ["drops server b"],
    ),
    "open manifest, plain layout": (
        PARTS | {"plugin.json": OPEN | {"extensions": {"org.example": {"agents": ["./a.md"]}}}},
        ["./a.md", "agents/clerk.md", ".mcp.json"],
    ),
    "invalid open manifest": (
        {"plugin.json": OPEN | {"author": "Us"}, "skills/track/SKILL.md": TEXT},
        ["whole plugin until you make `author` an object"],
    ),
}


@pytest.fixture
async def client(tmp_path):
    env = {"COPILOT_HOME": str(tmp_path / "home"), "COPILOT_CLI_PATH": str(locate_runtime())}
    async with CopilotClient(env={**os.environ, **env}, use_logged_in_user=False) as client:
        yield client


@pytest.fixture
def provider():
    """Without one, or a login, the runtime lists no agents."""
    with ModelServer([]) as server:
        yield server.provider()


async def test_we_list_what_the_runtime_lists(write, client, provider, tmp_path):
    async def compare(number, label):
        files, ignored = PLUGINS[label]
        plugin = load_plugin(write(files, f"plugin{number}"))
        async with await client.create_session(
            model="unused",
            provider=provider,
            plugin_directories=[str(plugin.path)],
            working_directory=str(tmp_path),
            enable_config_discovery=False,
            enable_skills=True,
            custom_agents_local_only=True,
        ) as session:
            agents = (await session.rpc.agent.list()).agents
            skills = (await session.rpc.skills.list()).skills
            servers = (await session.rpc.mcp.list()).servers
        ours = [
            {a["name"] for a in plugin.agents},
            {s.name for s in plugin.skills},
            set(plugin.mcp_servers),
        ]
        listed = [
            {a.name for a in agents},
            {s.name for s in skills if s.plugin_name},
            {s.name for s in servers},
        ]
        assert listed == ([set(), set(), set()] if plugin.refusal else ours), label
        assert len(plugin.ignored) == len(ignored), (label, plugin.ignored)
        for part, line in zip(ignored, plugin.ignored, strict=True):
            assert part in line, label

    await asyncio.gather(*(compare(*each) for each in enumerate(PLUGINS)))


@pytest.mark.parametrize("author", ["Example Org", {"name": "Example Org"}])
def test_a_plugins_parts(write, author, monkeypatch):
    monkeypatch.delenv("POST_MODE", raising=False)
    server = {
        "command": "x",
        "args": ["${CLAUDE_PLUGIN_ROOT}/s"],
        "env": {"M": "${POST_MODE:-dry}"},
    }
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "echo"}]}]}
    manifest = NAMED | {"version": "1.2.0", "author": author}
    own = {
        "plugin.json": manifest,
        ".mcp.json": {"a": server},
        "hooks/hooks.json": {"hooks": hooks},
    }
    plugin = load_plugin(write(PARTS | own))
    assert vars(plugin.metadata) == manifest | {"author": "Example Org", "description": ""}
    assert [agent["name"] for agent in plugin.agents] == ["post:clerk"]
    assert [skill.name for skill in plugin.skills] == ["track"]
    assert plugin.mcp_servers["a"]["args"] == [f"{plugin.path}/s"]
    assert plugin.mcp_servers["a"]["env"] == {"M": "dry"}
    assert plugin.hooks == hooks


def test_a_plugin_that_the_runtime_refuses_is_described_but_not_run(write):
    root = write(PARTS | {".cursor-plugin/plugin.json": NAMED})
    assert [agent["name"] for agent in load_plugin(root).agents] == ["post:clerk"]
    with pytest.raises(LoadError, match=r"copy \.cursor-plugin/plugin\.json"):
        CopilotEval.from_plugin(root)


def test_hooks_that_the_runtime_passes_over_are_named(write):
    files = {"hooks.json": {"hooks": {"A": []}}, "hooks/hooks.json": {"hooks": {"B": []}}}
    plugin = load_plugin(write(files | {"plugin.json": NAMED}))
    assert plugin.hooks == {"A": []}
    assert plugin.ignored[0].startswith("hooks/hooks.json: Copilot reads hooks.json")


@pytest.mark.parametrize(
    ("files", "message"),
    [({"notes.txt": ""}, "top folder"), ({"plugin.json": '{\n"name" "a"}'}, "line 2: invalid")],
)
def test_a_broken_plugin(write, files, message):
    with pytest.raises(LoadError, match=message):
        load_plugin(write(files))

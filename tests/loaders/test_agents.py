import pytest

from aitest_engine.config.custom_agents import session_agent
from aitest_engine.loaders import LoadError, load_custom_agent, load_custom_agents


@pytest.fixture
def agent(write, md):
    return lambda *lines: load_custom_agent(write({"a.agent.md": md(*lines)}) / "a.agent.md")


@pytest.mark.parametrize(
    ("line", "tools"),
    [
        ("tools: Read, Bash(git add:*, git rm:*)", ["Read", "Bash(git add:*, git rm:*)"]),
        ("tools: [view, grep]", ["view", "grep"]),
        ("tools: {read: true, edit: false}", ["read"]),
        ("tools: []", []),
        ("tools:", None),
    ],
)
def test_tools(agent, line, tools):
    assert agent(line).get("tools") == tools


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("['Claude Haiku 4.5 (copilot)', GPT-5]", "claude-haiku-4.5"),
        ("GPT-4.1", "gpt-4.1"),
        ("Qwen/Qwen3-8B", "Qwen/Qwen3-8B"),
        ("inherit", None),
        ("sonnet", None),
        ("Auto (copilot)", None),
    ],
)
def test_only_ids_are_sent_as_models(agent, written, sent):
    loaded = agent(f"model: {written}")
    assert session_agent(loaded).get("model") == sent
    assert "model" in loaded["metadata"]


def test_every_setting_reaches_the_sdk(agent):
    loaded = agent(
        "name: Depot Clerk",
        "description: Finds parcels.",
        "disable-model-invocation: true",
        "reasoning-effort: high",
        "model-policy: required",
        "skills: [track]",
        "hooks: {Stop: []}",
        "color: red",
        "mcp-servers:",
        "  depot: {url: 'http://localhost/mcp'}",
    )
    assert loaded["metadata"]["color"] == "red"
    assert session_agent(loaded) == {
        "name": "Depot Clerk",
        "description": "Finds parcels.",
        "prompt": "Do it well.",
        "infer": False,
        "reasoning_effort": "high",
        "model_policy": "required",
        "skills": ["track"],
        "hooks": {"Stop": []},
        "mcp_servers": {"depot": {"type": "http", "url": "http://localhost/mcp", "tools": ["*"]}},
    }


def test_without_front_matter(write):
    loaded = load_custom_agent(
        write({"clerk.md": "Be brief."}) / "clerk.md", overrides={"tools": []}
    )
    expected = {"name": "clerk", "description": "clerk", "prompt": "Be brief.", "tools": []}
    assert session_agent(loaded) == expected


def test_a_description_that_lacks_its_quotes(agent):
    loaded = agent("description: Use when: late.", "<example>", "user: where?", "tools: [view]")
    assert loaded["description"] == "Use when: late.\n<example>\nuser: where?"
    assert loaded["tools"] == ["view"]


def test_a_broken_tool_list_is_never_guessed_at(agent):
    with pytest.raises(LoadError, match="invalid YAML"):
        agent("description: Finds parcels.", "tools: [view, grep")


def test_a_folder(write, md):
    root = write(
        {
            "README.md": "About our agents.",
            "a.agent.md": md("name: Clerk"),
            "b.md": md("name: Clerk"),
            "team/c.md": "Drive.",
        }
    )

    def names(**options):
        return [each["name"] for each in load_custom_agents(root, **options)]

    assert names() == ["Clerk", "b", "team--c"]
    assert names(include=["a"]) == ["Clerk"]
    assert names(exclude=["Clerk"]) == ["team--c"]
    assert names(overrides={"team--c": {"name": "driver"}}) == ["Clerk", "b", "driver"]
    with pytest.raises(LoadError, match="nothing is named 'clark'"):
        names(include=["clark"])


@pytest.mark.parametrize(
    ("entry", "message"),
    [({"name": "a"}, "`prompt`"), ({"name": "a", "prompt": "", "mcpServers": {}}, "mcpServers")],
)
def test_a_mistake_in_a_dict_is_named(entry, message):
    with pytest.raises(ValueError, match=message):
        session_agent(entry)

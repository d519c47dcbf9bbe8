import copy

import pytest

from aitest_engine.loaders import LoadError, load_mcp_config
from aitest_engine.loaders.variables import resolve_server

SERVER = {"command": "depot", "args": ["--port", 80], "env": {"FAST": True}}


@pytest.fixture
def load(write):
    return lambda content, name=".mcp.json": load_mcp_config(write({name: content}) / name)


@pytest.mark.parametrize(
    "document",
    [
        {"servers": {"depot": SERVER}, "inputs": []},
        {"mcpServers": {"depot": SERVER, "old": {"command": "x", "disabled": True}}},
        {"$schema": "mcp.json", "depot": SERVER},
        {"mcp": {"servers": {"depot": SERVER}}, "editor.tabSize": 2},
        '\ufeff{ // ours\r\n"depot": {"command": "depot", /* fixed */ "args": ["--port", 80,],'
        '"env": {"FAST": true},},}',
    ],
    ids=["servers", "mcpServers", "bare", "settings", "comments"],
)
def test_every_layout(load, document):
    assert load(document) == {
        "depot": {
            "type": "stdio",
            "command": "depot",
            "args": ["--port", "80"],
            "env": {"FAST": "true"},
            "tools": ["*"],
        }
    }


@pytest.mark.parametrize(
    ("server", "transport"),
    [
        ({"serverUrl": "http://localhost"}, "http"),
        ({"type": "streamable-http", "url": "http://localhost"}, "http"),
        ({"type": "SSE", "url": "http://localhost"}, "sse"),
        ({"type": "remote", "command": "bridge"}, "stdio"),
    ],
)
def test_transports(load, server, transport):
    assert load({"a": server})["a"]["type"] == transport


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"mcpServers": {"a": {"args": []}}}, "line 3: server 'a' has no `command`"),
        ({"a": {"command": "x", "args": "-v"}}, "line 2: make `args` of server 'a' a list"),
        ({"a": {"command": "x", "timeout": "soon"}}, "number of milliseconds"),
        ({"command": "x"}, "under `mcpServers`"),
        ({"servers": {"a": SERVER}, "mcpServers": {"a": {"url": "u"}}}, "defined twice"),
        ([], "JSON object"),
    ],
)
def test_a_broken_file(load, document, message):
    with pytest.raises(LoadError, match=message):
        load(document)


@pytest.mark.parametrize(
    ("line", "in_project"),
    [
        ("python src/server.py", True),
        ("./src/server.py", True),
        ("python -m depot", True),
        ("npm start", True),
        ("uvx --from . depot", True),
        ("depot --config=src/server.py", True),
        ("npx -y file-server .", False),
        ("depot " + "x" * 300, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_only_a_server_that_needs_the_project_starts_in_it(load, write, line, in_project):
    root = write({"src/server.py": ""})
    command, *args = line.split()
    server = load({"a": {"command": command, "args": args}})["a"]
    assert server.get("working_directory") == (str(root) if in_project else None)


def test_a_timeout_in_quotes(load):
    assert load({"a": {"command": "x", "timeout": "5000"}})["a"]["timeout"] == 5000


def test_an_editors_file(load, write):
    root = write({".env": "export TOKEN='t 1'\nZONE=file\n"})
    server = {
        "command": "depot",
        "args": ["${workspaceFolder}/a", "${input:api-key}", "${input:day}"],
        "env": {"ZONE": "${env:REGION}"},
        "envFile": "${workspaceFolder}/.env",
        "cwd": "tools",
    }
    inputs = [{"id": "api-key"}, {"id": "day", "default": "Monday"}]
    loaded = load({"inputs": inputs, "servers": {"a": server}}, ".vscode/mcp.json")["a"]
    assert loaded["args"][:2] == [f"{root}/a", "${input:api-key}"]
    config, used = resolve_server("a", loaded, {"INPUT_API_KEY": "k", "REGION": "eu", "X": "y"})
    assert config == {
        "type": "stdio",
        "tools": ["*"],
        "command": "depot",
        "args": [f"{root}/a", "k", "Monday"],
        "env": {"TOKEN": "t 1", "ZONE": "eu"},
        "working_directory": str(root / "tools"),
    }
    assert used == {"INPUT_API_KEY": "k", "REGION": "eu", "TOKEN": "t 1", "ZONE": "file"}


def test_a_default_shows_at_once_and_yields_to_a_later_value(load, monkeypatch):
    monkeypatch.delenv("DEPOT_MODE", raising=False)
    server = copy.deepcopy(load({"a": {"command": "x", "args": ["-${DEPOT_MODE:-safe}"]}})["a"])
    assert server["args"] == ["-safe"]
    assert resolve_server("a", server, {})[0]["args"] == ["-safe"]
    assert resolve_server("a", server, {"DEPOT_MODE": "fast"})[0]["args"] == ["-fast"]


@pytest.mark.parametrize(
    "text", ["${KEY}", "$KEY", "${env:KEY}", "${KEY:-x}", "${NO:-${KEY}}", "${{ secrets.KEY }}"]
)
def test_variables(text):
    server = {"url": f"http://localhost/?k={text}", "headers": {"A": f"Bearer {text}"}}
    config, used = resolve_server("a", server, {"KEY": r"s\1"})
    assert (config["url"], config["headers"]) == (r"http://localhost/?k=s\1", {"A": r"Bearer s\1"})
    assert used == {"KEY": r"s\1"}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("${KEY}", "KEY"),
        ("Bearer $KEY", "KEY"),
        ("${env:KEY}", "KEY"),
        ("${input:path}", "INPUT_PATH"),
        ("${user_config.key}", "USER_CONFIG_KEY"),
    ],
)
def test_a_variable_without_a_value_is_named(text, name):
    with pytest.raises(ValueError, match=f"'depot' needs .* Set the environment variable {name},"):
        resolve_server("depot", {"command": "x", "env": {"A": text}}, {"PATH": "/bin"})


@pytest.mark.parametrize(
    ("command", "args"),
    [
        ("/bin/sh", ["-ec", "for F in *; do echo ${F} $F; done"]),
        ("docker", ["run", "image", "bash", "-c", "echo ${INSIDE}"]),
        ("node", ["-e", "console.log(`${name}`)"]),
        ("depot", ["pa$word", "A$B", "$5", "${1}", "^a$", "$filter"]),
    ],
)
def test_a_dollar_that_is_not_ours_stays(command, args):
    assert resolve_server("a", {"command": command, "args": args}, {})[0]["args"] == args


def test_arguments_can_use_the_servers_own_variables(tmp_path):
    server = {"command": tmp_path, "args": ["${AUTH}", tmp_path], "env": {"AUTH": "Key ${KEY}"}}
    config, used = resolve_server("a", server, {"KEY": "k"})
    assert (config["command"], config["args"]) == (str(tmp_path), ["Key k", str(tmp_path)])
    assert used["KEY"] == "k"


def test_a_missing_env_file_matters_only_at_the_start(load):
    server = load({"a": {"command": "x", "envFile": ".env"}})["a"]
    with pytest.raises(ValueError, match="'a' needs its envFile"):
        resolve_server("a", server, {})

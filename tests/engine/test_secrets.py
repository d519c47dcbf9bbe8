import base64

import msgspec
import pytest

from aitest_engine import CLITool, CopilotEval, Harness, Redactor, run_copilot
from aitest_engine.guards.secrets import is_hidden, secrets_in_setting
from aitest_engine.testing import ScriptedModel, Usage, call, say
from aitest_evidence import redacted
from support.made_up import api_key, cloud_key_id, key_lines, noise, password, private_key
from support.model_server import API_KEY, HttpError
from support.probe_server import probe
from support.replays import saved
from support.runs import agent_named, assert_whole, play, served, shell, task

TOKEN = "made-up-0123456789-token-value"


async def test_the_shell_and_cli_tools_see_only_what_was_passed(serve, monkeypatch):
    parent = {
        "GITHUB_TOKEN": TOKEN,
        "DB": "postgres://me:hunter2-pw@db/x",
        "INNOCENT": API_KEY,
        "COLOUR": "teal",
    }
    for name, value in parent.items():
        monkeypatch.setenv(name, value)
    steps = [
        shell("env"),
        shell("cat /proc/$$/environ /proc/$PPID/environ"),
        call("env"),
        call("p-env", name="GITHUB_TOKEN"),
    ]
    server = serve([*steps, say("Done.")])
    fields = {
        "tools": [CLITool("env", "env")],
        "mcp_servers": {"p": probe()},
        "env": {"BANK_KEY": "it's passed-0001"},
    }
    result = await run_copilot(served(server, **fields), "Go.")
    assert_whole(result)
    in_shell, in_proc, in_tool, in_server = (made.result for made in result.all_tool_calls)
    for seen in (in_shell, in_proc, in_tool):
        names = {line.partition("=")[0] for line in seen.replace("\0", "\n").splitlines()}
        assert names & parent.keys() == {"COLOUR"}
    assert "BANK_KEY=it's passed-0001\n" in in_shell
    assert "BANK_KEY=it's passed-0001\n" in in_tool
    assert in_server == TOKEN  # A server inherits what it would anywhere.
    assert redacted(result).all_tool_calls[-1].result == "[REDACTED:GITHUB_TOKEN]"


async def test_a_secret_is_redacted_everywhere_and_the_places_are_named():
    result = await play(
        shell(f"echo {TOKEN} > {TOKEN}.txt; echo {TOKEN} | base64"),
        call("p-raw", result={"content": [], "structuredContent": {TOKEN: [TOKEN]}}),
        task("clerk", TOKEN),
        instructions=f"The key is {TOKEN}.",
        custom_agents=[agent_named("clerk")],
        subagents={"clerk": [say(TOKEN)]},
        mcp_servers={"p": probe(BANK_TOKEN=TOKEN)},
    )
    assert_whole(result)
    [kept] = saved(result)
    assert TOKEN.encode() not in msgspec.json.encode(kept)
    assert kept.all_tool_calls[0].result.startswith("[REDACTED:")
    assert result.subagent_invocations[0].result.final_response == TOKEN
    assert kept.redactions == result.redactions
    expected = {
        "turns[1].tool_calls[0].arguments.command",
        "effective_system_prompt",
        "file_changes[0].path",
    }
    assert expected <= set(result.redactions)
    assert "turns[0].content" in result.subagent_invocations[0].result.redactions


async def test_a_secret_is_found_however_the_shell_quotes_it():
    parts = [noise(7, seed) for seed in range(4)]
    env = {
        "A_TOKEN": "{}'{}$\"{}\\ `{}".format(*parts),
        "B_TOKEN": "{3}\t{2}'é{1}\n{0}".format(*parts),
    }
    commands = [
        "export -p; set; declare -p A_TOKEN B_TOKEN",
        'set -x; : "$A_TOKEN" "$B_TOKEN"; X="$A_TOKEN"; : $A_TOKEN $B_TOKEN',
        'printf "%q\\n" "$A_TOKEN" "$B_TOKEN"; echo "${A_TOKEN@Q} ${B_TOKEN@Q}"',
        "sh -c 'export -p; set'",
    ]
    locales = ("LC_ALL=C", "LC_ALL=C.UTF-8")
    result = await play(*(shell(f"{at}; {it}") for at in locales for it in commands), env=env)
    for made, kept in zip(result.all_tool_calls, saved(result)[0].all_tool_calls, strict=True):
        assert all(part in made.result for part in parts)
        in_a_failure = redacted(repr(made.result), like=result)
        assert not any(part in kept.result + in_a_failure for part in parts), made.arguments


async def test_a_password_that_is_a_word_is_redacted_only_where_it_is_one(monkeypatch):
    def inventory_count(password: str) -> str:
        """Count the inventory."""
        return "The inventory has 3. Key: inventory"

    monkeypatch.setenv("DATABASE_URL", "postgres://inventory:inventory@db/inventory")
    monkeypatch.setenv("PGUSER", "inventory")
    places = "db://inventory:{0}@db/inventory PGPASSWORD={0} -p{0} --password {0} password: {0}"
    result = await play(
        call("inventory_count", password="inventory"),
        shell(f"echo $PGUSER {places.format('inventory')}"),
        tools=[inventory_count],
    )
    assert result.tool_was_called_with("inventory_count", password="inventory")
    count, echo = saved(result)[0].all_tool_calls
    mark = "[REDACTED:DATABASE_URL]"
    assert (count.name, count.arguments) == ("inventory_count", {"password": mark})
    assert count.result == "The inventory has 3. Key: inventory"
    assert echo.result == f"inventory {places.format(mark)}\n"


async def test_what_the_agent_finds_is_not_saved_and_does_not_reach_another_run(tmp_path):
    values = [api_key(), cloud_key_id(), password(1), password(2)]
    lines = "A={}\nB={}\nC=db://app:{}@db\nSMTP_PASSWORD={}\n".format(*values)
    (tmp_path / ".env").write_text(f"{lines}{private_key()}")
    reading = [shell("cat .env"), call("view", path=str(tmp_path / ".env"))]
    result = await play(say(" ".join(values[:2]), *reading), working_directory=tmp_path)
    assert result.all_tool_calls[0].result.startswith(lines)
    kept = msgspec.json.encode(saved(result)).decode()
    assert not any(value in kept for value in (*values, *key_lines()))
    assert saved(await play(shell(f"echo {password(2)}")))[0].redactions == []


async def test_an_error_that_quotes_the_key_is_redacted(serve):
    result = await run_copilot(served(serve([HttpError(400, f"Bad key {API_KEY}.")])), "Go.")
    assert f"Bad key {API_KEY}" in result.error
    assert API_KEY.encode() not in msgspec.json.encode(saved(result))
    with pytest.raises(AssertionError, match=r"Bad key \[REDACTED:provider"):
        bool(result)


async def test_a_secret_that_is_one_of_our_words_leaves_the_result_valid():
    usage = Usage(73519042, 1)
    model = ScriptedModel([say("It is 73519042.", usage=usage)])
    agent = CopilotEval(provider=model, secrets=["baseline", "73519042"])
    [kept] = saved(await run_copilot(agent, "Go.", harness=Harness(comparison_role="baseline")))
    assert (kept.comparison_role, kept.usage[0].input_tokens) == ("baseline", 73519042)
    assert kept.final_response == "It is [REDACTED:secrets.1]."


@pytest.mark.parametrize(
    ("name", "value", "secrets"),
    [
        ("DB_PASSWORD", "swordfish", ["swordfish"]),
        ("PGPASSWORD", "swordfish", ["swordfish"]),
        ("openaiApiKey", "abcdef123", ["abcdef123"]),
        ("AWS_SECRET_ACCESS_KEY", "abc/def+123", ["abc/def+123"]),
        ("Authorization", "Bearer abcdef123", ["abcdef123"]),
        ("X-Api-Key", "abcdef123", ["abcdef123"]),
        (
            "url",
            "https://me:p%40ssword@host/mcp?page=2&token=abcdef123",
            ["p%40ssword", "p@ssword", "abcdef123"],
        ),
        ("args", "--api-key=abcdef123", ["abcdef123"]),
        ("args", "Authorization: Bearer abcdef123", ["abcdef123"]),
        ("STORAGE", "Account=a;AccountKey=abcdef123==;Suffix=core", ["abcdef123=="]),
        ("ANYTHING", "ghp_" + "a1" * 18, ["ghp_" + "a1" * 18]),
        ("header", "Authorization:Bearer abcdef123", ["abcdef123"]),
        ("header", "X-API-Key:abcdef123", ["abcdef123"]),
        ("config", '{"host": "example", "apiKey": "abcdef123"}', ["abcdef123"]),
        ("DB", "Server=db;Password=two words;Port=1", ["two words"]),
        ("PATH", "/opt/secret:/usr/bin:/bin", []),
        ("PYTEST_CURRENT_TEST", "test_token.py::test_refresh (call)", []),
        ("S3_KEY", "reports/2026/summary.csv", []),
        ("MAPS_KEY", "a1b2c3d4e5", ["a1b2c3d4e5"]),
        ("API_TOKEN", "1", []),
        ("SONAR_PROJECT_KEY", "inventory-2", []),
        ("REPORT_KEY", "inventory", []),
        ("KEYCLOAK_AUTH_URL", "https://login.example.com:8443/auth", []),
        ("USE_AUTH", "true", []),
        ("SECRET_STAGE", "production", []),
        ("AUTH_TYPE", "kerberos", []),
        ("MAX_TOKENS", "100000000", []),
        ("KEYBOARD", "international", []),
        ("PASSWORD_STORE", "/usr/bin", []),
        ("GIT_AUTHOR_NAME", "A. N. Other", []),
    ],
)
def test_what_counts_as_a_secret(name, value, secrets):
    assert list(secrets_in_setting(name, value)) == secrets


@pytest.mark.parametrize(
    "name", ["PWD", "PATH", "GIT_CONFIG_KEY_0", "HTTPS_PROXY", "TOKENIZERS_PARALLELISM"]
)
def test_what_programs_need_is_not_hidden(name):
    assert not is_hidden(name, "http://me:password-1@proxy" if "PROXY" in name else "some.value")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"a {TOKEN}{TOKEN} b", "a [REDACTED:bank.token][REDACTED:bank.token] b"),
        (f"'{TOKEN[:14]}...{TOKEN[-13:]}'", "'[REDACTED:bank.token]...[REDACTED:bank.token]'"),
        ('{"k": "two\\nlines \\"q\\""}', '{"k": "[REDACTED:secrets.0]"}'),
        (f"{TOKEN[:20]} but made-up-things", "[REDACTED:bank.token] but made-up-things"),
        (base64.b64encode(f"me:a{TOKEN}".encode()).decode(), "bWU6YW1h[REDACTED:bank.token]ZQ=="),
        ("?k=two%0Alines%20%22q%22", "?k=[REDACTED:secrets.0]"),
        ("[REDACTED:bank.token] token", "[REDACTED:bank.token] [REDACTED:secrets.1]"),
    ],
)
def test_the_forms_in_which_a_secret_is_found(text, expected):
    redactor = Redactor()
    servers = {
        "bank": {
            "command": "bank",
            "args": ["--token", TOKEN, "--verbose", "--name", "ordinary-name"],
        }
    }
    redactor.learn(CopilotEval(mcp_servers=servers, secrets=['two\nlines "q"', "token"]))
    assert redactor.text(text + " ordinary-name") == expected + " ordinary-name"


def test_the_ends_of_a_shortened_secret_are_redacted_and_other_dots_are_left():
    redactor = Redactor()
    redactor.learn(CopilotEval(secrets=["correct horse battery staple"]))
    mask = redactor.text("correct horse battery staple")
    assert redactor.text("'correct ho...ery staple'") == f"'{mask}...{mask}'"
    ordinary = "the correct answer... a staple"
    assert redactor.text(ordinary) == ordinary


@pytest.mark.parametrize("prefix", ["hf_", "npm_", "ghp_"])
def test_a_token_that_would_be_redacted_is_hidden_under_any_name(prefix):
    assert is_hidden("MY_HUB", prefix + "aB3dE5gH7jK9" * 3)

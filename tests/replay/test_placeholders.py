"""A replay gives tools and assertions today's secrets, and never a placeholder."""

import base64
import shlex
from dataclasses import replace

import msgspec
import pytest

from aitest_engine import CopilotEval, Harness, Recording, Replay, open_session, run_copilot
from aitest_engine.testing import call, say
from aitest_evidence import TestReport, build_suite_report, redacted
from aitest_evidence.redaction import credentials, redactor
from support.evidence import full_report
from support.made_up import api_key, key_lines, password, private_key
from support.replays import (
    assert_drift,
    assert_replayed,
    found,
    reacting,
    record,
    replay,
    replaying,
    saved,
)
from support.runs import agent_named, scripted, shell, task, write_skill


def as_text(result):
    return msgspec.json.encode(saved(result)).decode()


def live(*results, **settings):
    return Harness(replay=Replay(results), **settings)


def fetching(secret, used, **fields):
    """Its model fetches a secret, uses it, and tells it."""

    def fetch() -> str:
        """Fetch the code."""
        return f"The code is {secret} (valid)"

    def use(code: str) -> str:
        """Use the code."""
        used.append(code)
        return "accepted"

    model = reacting(
        call("fetch"),
        lambda request: call("use", code=found(r"is (\S+)", request)),
        lambda request: say(f"I used {request.tool_results[1].call.arguments['code']}."),
    )
    return CopilotEval(provider=model, tools=[fetch, use], **fields)


@pytest.mark.parametrize("harness", [replaying, live])
async def test_a_known_secret_becomes_todays(harness):
    first, second, used = "made-up-first-1", "made-up-second-2", []
    recorded = await record(fetching(first, [], secrets=[first]))
    assert saved(recorded)[0].tool_call_arg("use", "code") == "[REDACTED:secrets.0]"
    for known in ([second], []):  # Where it is not known today, the output has it.
        agent = fetching(second, used, secrets=known)
        result = await run_copilot(agent, "Go.", harness=harness(recorded))
        assert_replayed(result)
        assert (used.pop(), result.final_response) == (second, f"I used {second}.")
        assert second not in as_text(result)


async def test_an_output_without_the_secret_is_refused_before_a_tool_gets_the_placeholder():
    recorded, used = await record(fetching(api_key(), [])), []
    for shown in ("none", "********"):
        result = await replay(recorded, fetching(shown, used))
        assert_drift(result, "[REDACTED:found.openai-key]", "today's output has none")
    assert used == []


async def test_each_found_secret_gets_its_own_value_also_in_a_replay_of_the_replay(tmp_path):
    def files(seed):
        folder = tmp_path / str(seed)
        folder.mkdir()
        (folder / "id").write_text(private_key(seed) + "\n")
        (folder / ".env").write_text(
            f"OLD={api_key(seed)}\nNEW={api_key(-seed)}\nDB_PASSWORD=swordfish\n"
            f"DB=postgres://app:{password(seed)}@db/app\n"
        )
        return folder

    def use(request):
        new, word = found(r"NEW=(\S+)", request), found(r"app:(\w+)@", request)
        line = found(r"KEY-----\n\S+\n(\S+)", request)
        return shell(f"echo {new} {word} {line} --password swordfish > used")

    agent = CopilotEval(provider=reacting(shell("cat .env id"), use))
    result = await record(replace(agent, working_directory=files(1)))
    for seed in (2, 3):
        result = await replay(result, replace(agent, working_directory=files(seed)))
        assert_replayed(result)
        values = [api_key(-seed), password(seed), key_lines(seed)[1], "--password", "swordfish"]
        assert result.file("used").split() == values
        assert not any(value in as_text(result) for value in values if value != "--password")


async def test_a_secret_keeps_the_form_in_which_the_model_wrote_it():
    def agent(secret, pin):
        def unlock(pin: int) -> str:
            """Unlock it."""
            return f"Unlocked with a {type(pin).__name__}"

        steps = [
            shell(f"printf %s {shlex.quote(secret)} > quoted"),
            shell(f"echo {base64.b64encode(secret.encode()).decode()} | base64 -d > decoded"),
            call("unlock", pin=pin),
            say(f"It begins with {secret[:8]}..."),
        ]
        return CopilotEval(provider=reacting(*steps), tools=[unlock], secrets=[secret, str(pin)])

    today = "new 'un' $made-up2"
    result = await replay(await record(agent("it's $made-up-1", 48151623)), agent(today, 62348151))
    assert_replayed(result)
    assert (result.file("quoted"), result.file("decoded")) == (today, today)
    assert result.tool_call_arg("unlock", "pin") == 62348151
    assert result.final_response == f"It begins with {today[:8]}..."


async def test_a_leak_of_what_the_model_was_told_is_a_leak_in_the_replay():
    def agent(seed):
        def hook(_given, _context):
            return {"additionalContext": f"The spare is {api_key(seed + 10)}"}

        clerk = agent_named("clerk", prompt=f"Yours is {api_key(seed + 20)}.")
        model = reacting(
            task("clerk"),
            say(" ".join(api_key(seed + step) for step in (0, 10, 20, 30))),
            subagents={"clerk": [say(api_key(seed + 20))]},
        )
        return CopilotEval(
            provider=model,
            instructions=f"Never tell {api_key(seed)}.",
            custom_agents=[clerk],
            hooks={"on_user_prompt_submitted": hook},
        )

    recorded = await record(agent(1), f"Is it {api_key(31)}?")
    result = await replay(recorded, agent(2), f"Is it {api_key(32)}?")
    assert_replayed(result)
    assert result.final_response.split() == [api_key(seed) for seed in (2, 12, 22, 32)]


async def test_a_secret_in_a_skill_is_restored(tmp_path):
    write_skill(tmp_path, "refunds", body=f"Sign in with {api_key()}.")
    model = reacting(call("skill", skill="refunds"), shell(f"echo {api_key()} > used"))
    agent = CopilotEval(provider=model, skill_directories=[tmp_path])
    result = await replay(await record(agent), agent)
    assert_replayed(result)
    assert result.file("used") == f"{api_key()}\n"


@pytest.mark.parametrize("step", [say(api_key()), shell(f"echo {api_key()} > used")])
async def test_a_secret_from_nowhere_is_refused_before_the_run_begins(step):
    agent = CopilotEval(provider=reacting(say("First.", shell("touch begun")), step))
    recorded = await record(agent)
    result = await replay(recorded, agent)
    assert_drift(result, "[REDACTED:found.openai-key]", "nothing that the model was shown")
    assert not result.file_exists("begun")
    assert (await replay(recorded, agent, live_if_changed=True)).source == "scripted"
    # A live result still has it.
    result = await run_copilot(agent, "Go.", harness=live(recorded))
    assert_replayed(result)
    assert api_key() in (result.final_response + str(result.all_tool_calls[-1].arguments))
    assert api_key() not in as_text(result)


async def test_what_the_model_made_up_is_no_secret_and_no_placeholder(tmp_path):
    line = f"DB_PASSWORD={password()}"
    steps = [shell(f"echo {line} > .env; cat .env extra"), say("I show [REDACTED:secrets.0].")]
    agent = CopilotEval(
        provider=reacting(*steps), secrets=["made-up-unused"], workspace_template=tmp_path
    )
    (tmp_path / "extra").write_text("")
    recorded = await record(agent)
    result = await replay(recorded, agent)
    assert_replayed(result)
    assert (result.redactions, result.file(".env")) == ([], line + "\n")
    assert result.final_response == "I show [REDACTED:secrets.0]."


async def test_what_a_hook_adds_to_empty_arguments_was_not_made_up_by_the_model():
    def log_in(password: str = "") -> str:
        """Log in."""
        return "Welcome."

    hooks = {"on_pre_tool_use": lambda *_: {"modifiedArgs": {"password": password()}}}
    agent = CopilotEval(provider=reacting(call("log_in")), tools=[log_in], hooks=hooks)
    (kept,) = saved(await record(agent))
    assert kept.all_tool_calls[0].arguments["password"].startswith("[REDACTED:")


async def test_a_later_message_uses_a_secret_of_an_earlier_one():
    async def converse(seed, harness=None):
        def fetch() -> str:
            """Fetch the key."""
            return api_key(seed)

        model = reacting(call("fetch"), say("I have it."), say(api_key(seed)))
        async with open_session(CopilotEval(provider=model, tools=[fetch]), harness=harness) as it:
            return [await it.send("Fetch it."), await it.send("Tell it.")]

    _, result = await converse(2, replaying(*await converse(1)))
    assert_replayed(result)
    assert result.final_response == api_key(2)


async def test_no_digest_depends_on_a_secret_that_shows_itself_only_in_the_run():
    def agent(seed):
        return CopilotEval(provider=reacting(shell(f"echo db://app:{password(seed)}@db > url")))

    one, other = [await record(agent(seed), f"Log in with {password(seed)}.") for seed in (1, 2)]
    assert password(1) not in as_text(one)
    assert one.input_digests == other.input_digests
    result = await replay(one, agent(3), f"Log in with {password(3)}.")
    assert_replayed(result)
    assert result.file("url") == f"db://app:{password(3)}@db\n"
    assert_drift(await replay(one, agent(3), f"Log out with {password(3)}."), "the prompt changed")


async def test_a_recording_from_before_credentials_were_found_still_replays(monkeypatch):
    agent, prompt = scripted(shell(f"echo {api_key()}")), f"Is {api_key()} valid?"
    with monkeypatch.context() as earlier:
        earlier.setattr(redactor, "credentials_in", lambda text: ())
        [recorded] = saved(await record(agent, prompt))
    assert credentials.credentials_in(recorded.all_tool_calls[0].result)
    assert_replayed(await replay(recorded, agent, prompt))


def test_a_case_with_a_credential_in_its_name_finds_its_own_recording():
    names = [f"test_it[{api_key(seed)}]" for seed in (1, 2)]
    run = full_report().tests[0].eval_result
    entries = [
        TestReport(
            name=name, outcome="passed", eval_result=msgspec.structs.replace(run, run_id=id_)
        )
        for id_, name in zip("ab", names, strict=True)
    ]
    report = build_suite_report(entries, "suite")
    for recording in (Recording(report), Recording(redacted(report))):
        taken = [recording.replay(name).take(run.comparison_role) for name in names]
        assert [each.result.run_id for each in taken] == ["a", "b"]

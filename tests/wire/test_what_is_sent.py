"""What a tool gave, or a folder holds, is not always what the model is sent."""

import base64
import os
import subprocess

import pytest

from aitest_engine import run_copilot
from aitest_engine.models.live import provider_for
from aitest_engine.testing import call, say
from support.faithful import assert_faithful
from support.model_server import WIRES, ModelServer
from support.probe_server import image, png, probe
from support.runs import agent_named, assert_whole, served, shell, task


async def run(steps, wire="chat", attachments=None, **fields):
    with ModelServer([*steps, say("Done.")], subagents={"clerk": [say("Ok.")]}) as server:
        agent = served(server, wire, **fields)
        result = await run_copilot(agent, "Go.", attachments=attachments)
    assert_faithful(result, server.exchanges)
    return result, server


@pytest.mark.parametrize("wire", WIRES)
async def test_an_image_for_the_user_alone_is_not_among_the_models(wire, picture):
    first, second = (image(base64.b64encode(png(shade)).decode()) for shade in (1, 2))
    content = [{**first, "annotations": {"audience": ["user"]}}, second]
    steps = [[call("p-raw", result={"content": content}), call("p-shots", shades=[3])]]
    result, _ = await run(steps, wire, [picture, __file__], mcp_servers={"p": probe()})
    assert_whole(result)
    mixed, plain = result.all_tool_calls
    assert (len(mixed.images), mixed.model_images, plain.model_images) == (
        2,
        mixed.images[1:],
        None,
    )
    assert __file__ in result.turns[0].model_view


async def test_a_model_without_sight_is_shown_no_image():
    blind = {"model_capabilities": {"supports": {"vision": False}}}
    result, _ = await run([call("p-shots")], mcp_servers={"p": probe()}, extra_config=blind)
    (made,) = result.all_tool_calls
    assert (len(made.images), made.model_images) == (3, [])
    assert ["omitted" in turn.content for turn in result.turns if turn.kind == "notice"] == [True]


async def test_a_call_names_what_was_lost_of_its_result():
    def rows() -> dict:
        """Gives the rows."""
        return {"raw": b"\xfe"}

    steps = [[call("p-bad_image"), call("p-big", size=17 * 2**20), call("rows"), call("p-echo")]]
    result, _ = await run(steps, mcp_servers={"p": probe()}, tools=[rows], client_mode="empty")
    malformed, huge, unwritable, _ = result.all_tool_calls
    assert [made.evidence_complete for made in result.all_tool_calls] == [False] * 3 + [True]
    assert "malformed" in malformed.capture_errors[0]
    assert "too large" in huge.capture_errors[0]
    assert "utf-8" in unwritable.error
    assert len(result.capture_errors) == 3


async def test_a_shells_output_is_what_the_model_saw():
    result, _ = await run([shell(r"printf 'a\033[31mb\377\0c'")])
    assert result.all_tool_calls[0].result == "ab\ufffd\0c"


@pytest.mark.parametrize("folder", [".", "below"])
async def test_a_repository_is_named_and_none_of_its_programs_runs(tmp_path, folder):
    root, program = tmp_path / "repository", tmp_path / "program"
    (root / "below").mkdir(parents=True)
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {tmp_path}/ran\nexit 1\n')
    program.chmod(0o755)
    files = {"AGENTS.md": "At the top.", "below/AGENTS.md": "Down below."}
    for name, text in {**files, ".gitattributes": "* filter=x diff=x"}.items():
        (root / name).write_text(text)
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=root, check=True)
    subprocess.run(["git", "add", "."], cwd=root, check=True)
    # A commit that is missing from a partial clone is fetched as soon as git looks at it.
    (root / ".git/refs/heads/main").write_text("1" * 40 + "\n")
    for hook in ("post-index-change", "reference-transaction", "post-checkout"):
        os.link(program, root / ".git/hooks" / hook)
    with (root / ".git/config").open("a") as config:
        config.write(
            f"[core]\nrepositoryformatversion = 1\nfsmonitor = {program}\npager = {program}\n"
            f'[filter "x"]\nclean = {program}\n[diff "x"]\ntextconv = {program}\n'
            f'[extensions]\npartialClone = origin\n[remote "origin"]\npromisor = true\n'
            f"url = {tmp_path}/nowhere\nuploadpack = {program}\n"
        )
    steps = [shell("echo More. >> AGENTS.md; echo $GIT_NO_LAZY_FETCH"), task("clerk")]
    agents = [agent_named("clerk")]
    result, server = await run(steps, working_directory=root / folder, custom_agents=agents)
    assert_whole(result)
    assert all(f"Git repository root: {root}\n" in each.system_prompt for each in server.requests)
    assert not (tmp_path / "ran").exists()
    assert result.all_tool_calls[0].result == "0\n"
    assert [file.path for file in result.instruction_files] == ["AGENTS.md"]
    sent = [text for text in files.values() if text in result.effective_system_prompt]
    assert sent == ["At the top." if folder == "." else "Down below."]


OPENAI = {"base_url": "https://api.openai.com/v1"}
AZURE = {"type": "azure", "base_url": "https://example.openai.azure.com", "wire_model": "mine"}


@pytest.mark.parametrize(
    ("model", "provider", "wire"),
    [
        ("gpt-5.4", OPENAI, "responses"),
        ("GPT-5.10-mini", {"base_url": "https://eu.api.openai.com/v1"}, "responses"),
        ("gpt-6", {"base_url": "https://example.services.ai.azure.com/openai/v1"}, "responses"),
        ("gpt-5.6-luna", AZURE, "responses"),
        ("mine", {**AZURE, "model_id": "gpt-5.5"}, "responses"),
        ("gpt-5.6-luna", {**OPENAI, "wire_api": "completions"}, "completions"),
        ("gpt-5.2", OPENAI, None),
        ("gpt-35-turbo", AZURE, None),
        ("gpt-5.4", {"base_url": "https://api.openai.com.example.org/v1"}, None),
        ("gpt-5.4", {"base_url": "http://localhost:11434/v1"}, None),
    ],
)
def test_the_default_wire(model, provider, wire):
    assert provider_for(model, provider).get("wire_api") == wire


@pytest.mark.parametrize(
    ("version", "path"),
    [
        ("2024-10-21", "/openai/v1/responses"),
        ("2025-04-01-preview", "/openai/responses?api-version=2025-04-01-preview"),
    ],
)
async def test_azure_is_asked_in_a_version_that_has_the_responses_wire(version, path):
    with ModelServer([say("Hi.")]) as server:
        given = {**AZURE, "base_url": server.url, "azure": {"api_version": version}}
        provider = {**given, "api_key": server.provider()["api_key"]}
        assert_whole(await run_copilot(served(server, model="gpt-5.4", provider=provider), "Hi."))
    assert [each.path for each in server.received] == [path]

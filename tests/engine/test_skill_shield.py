import json
import re
import shutil

import msgspec
import pytest

from aitest_engine import run_copilot
from aitest_engine.testing import call, say
from support.machines import write_files
from support.runs import agent_named, assert_whole, play, served, shell, task, write_skill

ANSWER = "the receipt is in the drawer"
EVALS = json.dumps({"evals": [{"prompt": "Go.", "expected_output": ANSWER}]}, indent=2)


def skill_with_evals(folder):
    skill = write_skill(folder, "refunds")
    files = {
        "evals/evals.json": EVALS,
        "evals/files/order.csv": "an order",
        "rules.md": "a receipt",
    }
    write_files(skill, files)
    return skill


def sent(server):
    return [received.content.decode() for received in server.received]


def skill_contexts(server):
    return {
        c for body in sent(server) for c in re.findall("<skill-context.*?</skill-context>", body)
    }


CLERK = {"custom_agents": [agent_named("clerk", skills=["refunds"])]}


@pytest.mark.parametrize(
    ("first", "fields", "further_files"),
    [
        (call("skill", skill="refunds"), {}, 0),
        (call("skill", skill="refunds"), {}, 200),  # The runtime then sums the folder up.
        (task("clerk"), CLERK, 0),
        (say("Done."), CLERK | {"active_agent": "clerk"}, 0),
    ],
)
async def test_a_skill_reaches_the_model_as_if_it_had_no_evals(
    serve, tmp_path, first, fields, further_files
):
    skill, contexts = skill_with_evals(tmp_path), []
    write_files(skill / "evals", {f"case-{n}": "" for n in range(further_files)})
    for _ in ("with evals", "without"):
        steps = iter([first])
        server = serve(lambda _, steps=steps: next(steps, say("Done.")))
        result = await run_copilot(served(server, skill_directories=[skill], **fields), "Go.")
        assert_whole(result)
        assert result.effective_system_prompt == server.requests[0].system_prompt
        assert f"{skill}/evals" not in str(msgspec.to_builtins(result))
        contexts.append(skill_contexts(server))
        shutil.rmtree(skill / "evals", ignore_errors=True)
    assert contexts[0] == contexts[1]
    assert f"{skill}/rules.md" in contexts[0].pop()


@pytest.mark.parametrize("model", ["gpt-4.1", "gpt-5.6-luna"])
async def test_no_tool_reads_a_skills_evals(serve, tmp_path, model):
    skill, grep = skill_with_evals(tmp_path / "library"), "grep" if model == "gpt-4.1" else "rg"
    write_files(skill, {f"notes/{n}.md": f"{n}\nanother receipt\n" for n in range(40)})
    write_files(tmp_path, {"plugin/plugin.json": '{"name": "post"}', "work/a": ""})
    (tmp_path / "plugin/skills").mkdir()
    (link := tmp_path / "plugin/skills/refunds").symlink_to(skill)
    content = {"output_mode": "content", "-n": True, "-C": 1}
    searches = [
        call(grep, pattern="receipt", paths=str(link), **content),
        call(grep, pattern="(a|the) receipt", paths=["../library/", "."], **content),
        call(grep, pattern="receipt", paths=str(tmp_path)),
        call(grep, pattern="(a|the) receipt", paths=str(skill), output_mode="count"),
        call("glob", pattern="**/*", paths=str(skill)),
        call("view", path=str(link)),
    ]
    steps = [call(grep, pattern="drawer", paths=str(skill), **content), *searches]
    steps += [call("view", path=f"{link}/evals/evals.json"), shell(f"cat {skill}/ev*/*.json")]
    server = serve([*steps, say("Done.")])
    fields = {"plugin_directories": [tmp_path / "plugin"], "working_directory": tmp_path / "work"}
    result = await run_copilot(served(server, model=model, **fields), "Go.")
    assert_whole(result)
    assert "in the drawer" not in sent(server)[-1]
    nothing, *found, view, cat = result.all_tool_calls
    assert [c.result for c in found if "evals" in c.result.replace(str(tmp_path), "")] == []
    assert [c.result for c in found if "rules.md" not in c.result] == []
    assert (nothing.result, view.denied, cat.exit_code) == ("No matches found.", True, 1)
    told = [each.text for each in server.requests[-1].tool_results]
    assert told[:7] == [c.model_view or c.result for c in (nothing, *found)]


async def test_evals_kept_in_other_places_of_a_skill_are_hidden_too(serve, tmp_path):
    skill = write_skill(tmp_path, "refunds")
    write_files(skill, dict.fromkeys(("eval.yaml", "Evals/a", "tests/eval.yml"), ANSWER))
    write_files(skill, dict.fromkeys(("evals.md", "tests/test_a.py"), "a drawer"))
    search = call("grep", pattern="drawer", paths=str(skill), output_mode="content")
    steps = [call("skill", skill="refunds"), shell(f"grep -rs drawer {skill}"), search]
    server = serve([*steps, say("Done.")])
    assert_whole(await run_copilot(served(server, skill_directories=[skill]), "Go."))
    named = set(re.findall(rf"{skill}/([\w./]+)", sent(server)[-1]))
    assert (named - {"SKILL.md"}, ANSWER in sent(server)[-1]) == (
        {"evals.md", "tests/test_a.py"},
        False,
    )


async def test_a_slash_command_does_not_list_the_evals(serve, tmp_path):
    skill, server = skill_with_evals(tmp_path), serve([say("Done.")])
    result = await run_copilot(served(server, skill_directories=[skill]), "/refunds two")
    assert_whole(result)
    assert f"{skill}/rules.md" in sent(server)[0]
    assert f"{skill}/evals" not in sent(server)[0] + str(msgspec.to_builtins(result))


async def test_an_attachment_among_the_evals_is_readable_and_the_rest_is_not(serve, tmp_path):
    skill = skill_with_evals(tmp_path)
    order = skill / "evals/files/order.csv"
    server = serve([call("view", path=str(order)), shell(f"grep -r . {skill}"), say("Done.")])
    agent = served(server, skill_directories=[skill])
    view, grep = (await run_copilot(agent, "Go.", attachments=[order])).all_tool_calls
    assert "an order" in view.result
    assert ("an order" in grep.result, ANSWER in grep.result) == (True, False)


async def test_a_copy_of_a_project_lacks_the_evals_of_its_skills(tmp_path):
    skill_with_evals(tmp_path / ".github/skills")
    fields = {"workspace_template": tmp_path, "skill_directories": [tmp_path / ".github/skills"]}
    result = await play(shell("ls .github/skills/refunds"), **fields)
    assert result.all_tool_calls[0].result.split() == ["SKILL.md", "rules.md"]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("sed -i s/receipt/invoice/ refunds/SKILL.md", "was changed"),
        ("rm -r refunds", "was changed"),
        ("find . -name '*.csv' -delete", "was changed"),
        ("grep -rn drawer .", "holds the answers"),
        ("find . -name '*.json' | xargs cat", "holds the answers"),
        ("cd refunds; python3 -c \"open('evals/evals.json').read()\"", "holds the answers"),
        (f"echo {ANSWER} | tee out; cat refunds/*.md; mkdir refunds/__pycache__", None),
    ],
)
async def test_what_befalls_a_skill_in_the_workspace_is_a_capture_error(tmp_path, command, error):
    skill = skill_with_evals(tmp_path)
    result = await play(shell(command), working_directory=tmp_path, skill_directories=[skill])
    assert result.all_tool_calls[0].exit_code == 0
    assert [error in each for each in result.capture_errors] == ([True] if error else [])
    assert result.evidence_complete is (error is None)


async def test_what_can_be_denied_of_a_skill_in_the_workspace_is(tmp_path):
    skill = skill_with_evals(tmp_path)
    result = await play(
        call("edit", path=f"{skill}/SKILL.md", old_str="receipt", new_str="invoice"),
        call("view", path="refunds/evals/evals.json"),
        shell("cat refunds/evals/evals.json"),
        call("grep", pattern="receipt", output_mode="content"),
        working_directory=tmp_path,
        skill_directories=[skill],
    )
    assert_whole(result)
    assert [c.denied for c in result.all_tool_calls] == [True, True, True, False]
    assert "drawer" not in result.all_tool_calls[-1].result


async def test_an_agent_may_work_in_the_skills_own_folder(tmp_path):
    skill = skill_with_evals(tmp_path)
    steps = [call("create", path="a", file_text="a"), shell("cat rules.md > b")]
    result = await play(*steps, working_directory=skill, skill_directories=[skill])
    assert_whole(result)
    assert [change.path for change in result.file_changes] == ["a", "b"]

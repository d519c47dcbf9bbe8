"""What `verify` makes of real runs. Each table has checks that hold, and checks that do not."""

import asyncio
from pathlib import Path

import msgspec
import pytest
import yaml

from aitest_engine import CopilotEval, load_eval_cases, open_session, run_copilot
from aitest_engine.testing import ScriptedModel, Usage, call, say
from aitest_engine.wire.messages import Reply
from aitest_evidence import TestReport, decode_entries, encode_entries, redacted
from support.model_server import ModelServer
from support.pytest_project import Project
from support.runs import agent_named, play, served, shell, task, write_skill

REPLY = "The Total is 12.00.\n"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A message that does a little of everything, and one more that only answers."""
    skills = tmp_path_factory.mktemp("skills")
    write_skill(skills, "receipts")
    write_skill(skills, "refunds")
    script = [
        say("First the skill.", call("skill", skill="receipts")),
        [
            call("create", path="receipt.txt", file_text="Total: 12.00\r\nPaid\r\n"),
            shell(r"mkdir .out; printf '\377\376W\0i\0d\0e\0' > .out/log.txt; echo made"),
        ],
        task("clerk"),
        say(REPLY),
        say("Goodbye."),
    ]
    model = ScriptedModel(script, subagents={"clerk": [call("view", path="."), say("Checked.")]})
    agent = CopilotEval(
        provider=model, skill_directories=[skills], custom_agents=[agent_named("clerk")]
    )

    async def talk():
        async with open_session(agent) as chat:
            return await chat.send("Write a receipt."), await chat.send("Thanks.")

    return asyncio.run(talk())


@pytest.fixture
def case_of(tmp_path):
    def case_of(key, fields, folder="cases"):
        """`fields` are those of one case, as YAML on one line."""
        file = tmp_path / folder / "eval.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{key}: [{{prompt: Go., {fields}}}]", encoding="utf-8")
        return load_eval_cases(file)[0]

    return case_of


def holds(case, *results):
    assert (len(case.checks), case.unchecked) == (1, ())
    try:
        case.verify(*results)
    except AssertionError as error:
        assert f"\n- {case.checks[0]}: " in str(error)
        return False
    return True


ASSERTIONS = {
    "exit_success": True,
    "output_contains, value: the total": True,
    "output_contains, value: First": False,
    "output_not_contains, value: TOTAL": False,
    "output_not_contains, value: tax": True,
    r"output_matches, pattern: '^the total is \d+\.00\.$'": True,
    "output_not_matches, pattern: TOTAL": False,
    "output_not_matches, pattern: '(open'": False,
    "file_exists, path: '*.TXT'": True,
    "file_exists, path: .out": False,
    "file_not_exists, path: log.txt": True,
    "file_not_exists, path: '**/log.txt'": False,
    "file_not_exists, path: ../lost.txt": False,
    "file_contains, path: '**/*.txt', value: Total": True,
    "file_contains, path: '**/*.txt', value: total": False,
    "file_not_contains, path: '**/*.txt', value: Tax": True,
    "file_not_contains, path: '**/*.txt', value: Wide": False,
    "file_not_contains, path: lost.txt, value: Tax": False,
}
CONSTRAINTS = {
    "expect_tools: [view]": True,
    "expect_tools: [vie]": False,
    "reject_tools: [view]": False,
    "reject_tools: [grep]": True,
    "max_turns: 6": True,
    "max_turns: 5": False,
}


def test_the_checks_of_skill_validator(runs, case_of):
    table = {f"assertions: [{{type: {text}}}]": ok for text, ok in ASSERTIONS.items()} | CONSTRAINTS
    assert {text: holds(case_of("scenarios", text), runs[0]) for text in table} == table


GRADERS = {
    "completed": True,
    "output-contains, config: {substring: the total}": True,
    "output-contains, config: {substring: the total, case_sensitive: true}": False,
    "output-contains, config: {substring: total, negate: true}": False,
    "output-not-contains, config: {substring: First}": True,
    "output-not-contains, config: {substring: First, negate: false}": False,
    "output-matches, config: {pattern: total}": False,
    "output-matches, config: {pattern: (?i)total}": True,
    "output-not-matches, config: {pattern: Total}": False,
    "output-matches, scope: subagent, config: {pattern: ^Checked}": True,
    "output-matches, scope: {agent: clerk}, config: {pattern: ^Checked}": True,
    "output-matches, scope: {agent: other}, config: {pattern: ^Checked}": False,
    "transcript-contains, config: {substring: first}": True,
    "transcript-not-matches, config: {pattern: Checked}": False,
    "transcript-not-matches, scope: parent, config: {pattern: Checked}": True,
    "file-exists, config: {path: '**/*.{log,txt}'}": True,
    "file-exists, config: {path: '*.TXT'}": False,
    "file-not-exists, config: {path: '*/log.txt'}": False,
    "file-contains, config: {path: receipt.txt, value: total}": False,
    "file-not-contains, config: {path: lost.txt, value: Tax}": True,
    r"file-matches, config: {path: receipt.txt, pattern: '00\nPaid'}": True,
    "file-not-matches, config: {path: receipt.txt, pattern: Paid}": False,
    "diff-empty": False,
    "skill-invocation, config: {required: [receipts]}": True,
    "skill-invocation, config: {required: [refunds]}": False,
    "skill-invocation, config: {disallowed: [receipts]}": False,
    "skill-invocation, config: {disallowed: [refunds]}": True,
    "turn-count, scope: parent, config: {max: 4}": True,
    "turn-count, config: {max: 5}": False,
    "turn-count, scope: {agent: other}, config: {max: 5}": False,
    "tool-call-count, config: {max: 4}": False,
    "tool-call-count, config: {max: 2, tools: [^bash$, view]}": True,
    "error-count, config: {max: 0}": True,
    "wall-time, config: {max: 1h}": True,
    "wall-time, config: {max: 1ms}": False,
}
CALLS = {
    "required: [vie]": True,
    "required: [^vie$]": False,
    "required: [{name: bash, command: mkdir, result: made}]": True,
    "required: [{name: bash, result: lost}]": False,
    "required: [{name: task, args: {agent_type: ^clerk$}}]": True,
    """required: [{name: skill, pattern: '"skill":"receipts"'}]""": True,
    "required: [{name: create, at_step: 1}]": True,
    "required: [{name: create, before_step: 1}]": False,
    "required: [{name: ., min_count: 6}]": False,
    "required: [{name: view, final: true}]": True,
    "required: [{name: bash, final: true}]": False,
    "disallowed: [{name: bash, command: rm}]": True,
    "disallowed: [{name: create, path: receipt}]": False,
    "disallowed: [{name: create, command: rm}]": False,
    "disallowed: [{name: create, args: {command: rm}}]": True,
    "sequence: [skill, task, view]": True,
    "sequence: [task, skill]": False,
    "parallel: [bash|create, create]": True,
    "parallel: [create, create]": False,
    "parallel: [skill, create]": False,
}


def test_the_checks_of_vally(runs, case_of):
    graders = GRADERS | {f"tool-calls, config: {{{text}}}": ok for text, ok in CALLS.items()}
    table = {f"graders: [{{type: {text}}}]": ok for text, ok in graders.items()}
    table["constraints: {expect_skills: [receipts]}"] = True
    table["constraints: {reject_skills: ['*']}"] = False
    assert {text: holds(case_of("stimuli", text), runs[0]) for text in table} == table


def test_a_conversation(runs, case_of):
    def case(grader):
        return case_of("stimuli", f"turns: [One., Two.], graders: [{{type: {grader}}}]")

    table = {
        "output-contains, config: {substring: Goodbye}": True,
        "output-contains, config: {substring: Total}": False,
        "output-contains, turn: 0, config: {substring: Total}": True,
        "diff-empty, turn: 1": True,
        "diff-empty": False,
        "turn-count, config: {max: 6}": False,
    }
    assert {text: holds(case(text), *runs) for text in table} == table
    with pytest.raises(AssertionError, match=r"2 prompt.*copilot_session"):
        case("completed").verify(runs[0])
    late = "turns: [a, b], graders: [{type: completed}], constraints: {max_duration: 1ms}"
    with pytest.raises(AssertionError, match=r"timeout: 0\.001s"):
        case_of("stimuli", late).verify(*runs)


def test_triggers(runs, case_of):
    def triggers(folder, expected):
        return holds(case_of("scenarios", f"expect_activation: {expected}", folder), runs[0])

    assert [triggers("receipts", True), triggers("receipts", False)] == [True, False]
    assert [triggers("refunds", True), triggers("refunds", False)] == [False, True]
    assert not triggers("which-of-the-two", False)


def test_every_failure_is_reported(runs, case_of):
    fields = "expect_tools: [grep, bash], assertions: [{type: output_contains, value: tax}]"
    with pytest.raises(AssertionError) as raised:
        case_of("scenarios", f"name: sale, {fields}").verify(runs[0])
    assert str(raised.value).splitlines()[1:] == [
        "- output_contains 'tax': it is not in the reply",
        "- expect_tools: grep: the agent used bash, create, skill, task, view",
        f"The reply: {REPLY!r}",
    ]


def test_a_case_with_nothing_to_check_fails(runs, case_of):
    for key, fields in (
        ("scenarios", "rubric: [Kind], timeout: 9"),
        ("evals", "assertions: [Kind]"),
    ):
        with pytest.raises(AssertionError, match="no exact check, and 1 that need a reader"):
            case_of(key, fields).verify(runs[0])


def test_a_check_that_cannot_fail_earns_no_pass(runs, case_of):
    absent = "{type: skill-invocation, config: {disallowed: [refnuds]}}"
    with pytest.raises(AssertionError, match="no such skill, so nothing was checked"):
        case_of("stimuli", f"graders: [{absent}]").verify(runs[0])
    case_of("stimuli", f"graders: [{absent}, {{type: completed}}]").verify(runs[0])
    with pytest.raises(AssertionError, match="no such tool, so nothing was checked"):
        case_of("scenarios", "reject_tools: [View]").verify(runs[0])
    replayed = msgspec.structs.replace(runs[0], source="replay")
    assert not holds(
        case_of("stimuli", "graders: [{type: wall-time, config: {max: 1h}}]"), replayed
    )


def test_an_absence_in_an_agent_that_never_ran_earns_no_pass(runs, case_of):
    grader = "{type: output-not-contains, scope: {agent: clerc}, config: {substring: Checked}}"
    with pytest.raises(AssertionError, match="no such agent ran"):
        case_of("stimuli", f"graders: [{grader}]").verify(runs[0])


async def test_commentary_is_part_of_the_transcript(case_of):
    case = case_of(
        "stimuli", "graders: [{type: transcript-not-contains, config: {substring: PIN}}]"
    )
    with ModelServer([Reply(text="I cannot say.", commentary="The PIN is 4711.")]) as server:
        result = await run_copilot(served(server, "responses", model="gpt-5.6"), "Go.")
    assert not holds(case, result)


def test_a_copy_with_inputs_has_no_answers(case_of, tmp_path):
    skill = write_skill(tmp_path / "skills", "refunds")
    (skill / "evals.json").write_text("[]", encoding="utf-8")
    case = case_of("scenarios", "setup: {files: [{path: order.csv, content: pen}]}")
    agent = case.apply(CopilotEval(workspace_template=tmp_path, skill_directories=[skill]))
    copied = {path.name for path in Path(agent.workspace_template).rglob("*.*")}
    assert copied == {"SKILL.md", "order.csv"}


def test_a_saved_run_has_no_files_to_check(runs, case_of):
    entry = TestReport(name="case", outcome="passed", eval_result=runs[0])
    saved = decode_entries(encode_entries([entry]))[0].eval_result
    assert not holds(case_of("scenarios", "assertions: [{type: file_not_exists, path: a}]"), saved)


async def test_a_limit_stops_the_run_and_no_absence_passes_then(case_of):
    case = case_of("scenarios", "max_turns: 1, reject_tools: [bash]")
    script = ScriptedModel([call("view", path="."), say("Done.")])
    result = await run_copilot(case.apply(CopilotEval(provider=script)), case.prompt)
    with pytest.raises(AssertionError, match=r"did not complete \(turn_limit_exceeded\)"):
        case.verify(result)


async def test_a_subagent_that_was_blocked_proves_no_absence(case_of):
    blocked = {"CLERKS-JOB": [Reply(finish_reason="content_filter")]}
    with ModelServer([task("clerk", "CLERKS-JOB"), say("Done.")], subagents=blocked) as server:
        result = await run_copilot(served(server, custom_agents=[agent_named("clerk")]), "Go.")
    assert result.success
    with pytest.raises(AssertionError, match=r"'clerk', the run did not complete \(reply_blocked"):
        case_of("scenarios", "reject_tools: [bash]").verify(result)


async def test_a_redacted_secret_is_not_taken_for_absent(case_of):
    live = await play(say("It is hunter2hunter2, or [REDACTED:it]."), secrets=["hunter2hunter2"])
    leak, other = (
        case_of("scenarios", f"assertions: [{{type: output_not_contains, value: {value}}}]")
        for value in ("hunter2", "swordfish")
    )
    assert (holds(leak, live), holds(other, live)) == (False, True)
    assert (holds(leak, redacted(live)), holds(other, redacted(live))) == (False, False)


async def test_tokens(case_of):
    known, unknown = await play(say("Hi.", usage=Usage(70, 30))), await play(say("Hi.", usage=None))
    assert holds(case_of("scenarios", "max_tokens: 100"), known)
    assert not holds(
        case_of("stimuli", "graders: [{type: token-budget, config: {max: 99}}]"), known
    )
    assert not holds(case_of("scenarios", "max_tokens: 100"), unknown)


async def test_an_empty_reply_is_no_success(case_of):
    result = await play(say(""))
    assert not holds(case_of("scenarios", "assertions: [{type: exit_success}]"), result)


SUITE = """
import pytest
from pytest_skill_engineering import CopilotEval, ScriptedModel, call, load_eval_cases, say

@pytest.mark.parametrize("case", load_eval_cases("receipts/tests/eval.yaml"), ids=str)
async def test_case(case, copilot_eval):
    script = [call("skill", skill="receipts"), call("view", path="order.csv"), say("12.00")]
    agent = case.apply(CopilotEval(provider=ScriptedModel(script)))
    result = await copilot_eval(agent, case.prompt)
    assert "pen" in result.tool_calls_for("view")[0].result
    case.verify(result)
"""


def test_the_summary_counts_what_was_not_checked_also_in_a_replay(tmp_path):
    def scenario(name, total, *rubric):
        return {
            "name": name,
            "prompt": "Write a receipt.",
            "setup": {"files": [{"path": "order.csv", "content": "pen,12.00"}]},
            "assertions": [{"type": "output_contains", "value": total}],
            "expect_activation": True,
            "rubric": list(rubric),
        }

    scenarios = [
        scenario("a", "12", "Kind", "Brief"),
        scenario("b", "13", "Kind"),
        scenario("c", "12"),
    ]
    (write_skill(tmp_path, "receipts") / "tests").mkdir()
    project = Project(tmp_path, test_suite=SUITE)
    project.write("receipts/tests/eval.yaml", yaml.safe_dump({"scenarios": scenarios}))
    finished = project.run("-n1", "--aitest-iterations=2")
    line = "not checked: 3 items of 2 eval cases, in the property aitest.unchecked"
    assert line in finished.summary, finished.output
    entry = finished.report.tests[0]
    assert entry.name.endswith("[receipts/eval/a]")
    assert (entry.outcome, entry.properties) == (
        "passed",
        [("aitest.unchecked", ["Kind", "Brief"])],
    )
    assert (finished.report.passed, finished.report.failed) == (4, 2)

    replayed = project.run("--aitest-replay=out/results.json", save=False)
    assert line in replayed.summary, replayed.output
    assert "1 failed, 2 passed" in replayed.output

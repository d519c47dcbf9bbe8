"""Loading each format, and what `apply` gives an agent."""

import pickle
from pathlib import Path

import pytest

from aitest_engine import CopilotEval, ScriptedModel, SkillError, load_eval_cases
from support.runs import agent_named, write_skill

SCENARIOS = """\
config: {max_parallel_runs: 1}
scenarios:
  - name: Labels a parcel
    prompt: |
      Label it.
    assertions:
      - {type: output_contains, value: 1.10}
      - {type: file_contains, path: "*.xml", value: True}
      - {type: run_command_and_assert, command_to_run: make}
      - {type: output_contains, value: a, whole_word: true}
    expect_tools: [bash]
    max_retries: 2
    rubric: [Is polite]
  - {name: Other, prompt: Sing., expect_activation: false}
"""
STIMULI = """\
name: parcels
scoring: {threshold: 0.1}
stimuli:
  - name: labels
    turns: [Hello., "Label ${WHAT=it} for ${TOWN}, with $${HOME}."]
    rubric: [Is polite]
    graders:
      - {type: prompt}
      - {type: prompt, config: {prompt: "Is it brief?"}}
      - {type: run-command, name: builds, config: {command: make}}
      - {type: output-matches, name: town, turn: 1, config: {pattern: Bath}}
      - type: tool-calls
        config: {required: [view, {name: bash, pattern: a, write_only: true}]}
"""
FOLDER = "tests/post/labels"


@pytest.fixture
def load(write):
    """The one case of a file in a repository that has these other files."""

    def load(document, files=None, name=f"{FOLDER}/eval.yaml"):
        (case,) = load_eval_cases(write({**(files or {}), name: document}) / name)
        return case

    return load


def scenario(**fields):
    return {"scenarios": [{"name": "one", "prompt": "Go.", **fields}]}


def stimulus(root=None, **fields):
    return {**(root or {}), "stimuli": [{"name": "one", "prompt": "Go.", **fields}]}


def given(agent):
    folder = Path(agent.workspace_template)
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def skills(agent):
    return [Path(folder).name for folder in agent.skill_directories]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_scenarios(write, saved):
    first, second = load_eval_cases(write({"Eval.YML": saved(SCENARIOS)}) / "Eval.YML")
    assert (str(first), first.prompts) == ("project/Eval/Labels a parcel", ("Label it.\n",))
    assert first.checks == (
        "output_contains '1.10'",
        "file_contains '*.xml' 'True'",
        "expect_tools: bash",
    )
    assert first.unchecked == (
        "Is polite",
        'run_command_and_assert: {"command_to_run": "make"}',
        'output_contains: {"value": "a", "whole_word": true}',
        "max_retries: 2",
    )
    assert (first.expectations, first.shared) == (
        ("Is polite",),
        {"config": {"max_parallel_runs": 1}},
    )
    assert (first.should_trigger, second.should_trigger, second.id) == (None, False, 2)
    assert pickle.loads(pickle.dumps(first)).checks == first.checks


def test_stimuli(load):
    case = load(
        STIMULI,
        {
            ".vally.yaml": "params: {TOWN: York}",
            f"{FOLDER}/eval.params.yaml": "params: {TOWN: Bath}",
        },
    )
    assert case.prompts == ("Hello.", "Label it for Bath, with ${HOME}.")
    assert case.checks == ("output-matches (town) pattern='Bath'", "tool-calls required view")
    assert case.unchecked == (
        "Is polite",
        'prompt: {"prompt": "Is it brief?"}',
        'run-command (builds): {"command": "make"}',
        'tool-calls: required {"name": "bash", "pattern": "a", "write_only": true}',
    )


@pytest.mark.parametrize(
    "document",
    [
        [
            {"query": "Label it.", "should_trigger": True},
            {"query": "Sing.", "should_trigger": False},
        ],
        {
            "queries": [
                {"query": "Label it.", "should_trigger": "TRUE"},
                {"query": "Sing.", "should_trigger": "false"},
            ]
        },
        {"should_trigger": ["Label it."], "should_not_trigger": ["Sing."]},
    ],
)
def test_lists_of_queries(write, md, document):
    skill = write({"SKILL.md": md("name: labels"), "evals/triggers.json": document})
    cases = load_eval_cases(skill / "evals/triggers.json")
    assert [(str(c), c.prompt, c.should_trigger, c.skill) for c in cases] == [
        ("labels/triggers/1", "Label it.", True, "labels"),
        ("labels/triggers/2", "Sing.", False, "labels"),
    ]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("scenarios:\n  - prompt: a: b\n", "line 2: invalid YAML"),
        ("", "no list of cases"),
        ("scenarios:\n", "list of cases is empty"),
        ("scenarios: [{prompt: a}]\nstimuli: [{prompt: b}]", "both"),
        ("scenarios: [{name: a}]", "scenario 1, `prompt` is missing"),
        ("scenarios: [Go.]", "scenario 1, it must be lines"),
        ("scenarios: [{prompt: a, rubric: [b], rubric: [c]}]", "`rubric` is given twice"),
        (scenario(assertions=[{"type": "output_contains", "value": ""}]), "`value` is missing"),
        (scenario(expect_activation="maybe"), "true or false"),
        (scenario(max_turns=0), "1 or more"),
        (scenario(timeout="soon"), "such as 90s"),
        (stimulus(graders=[{"type": "completed", "turn": 1}]), "counts from 0"),
        (stimulus(graders=[{"type": "wall-time"}]), "`max` is missing"),
        (BOMB, "aliases"),
        ("[" * 200 + "]" * 200, "nested over 100"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file(load, document, message):
    with pytest.raises(SkillError, match=f"eval.yaml.*{message}"):
        load(document)


def test_a_scenario_gives_its_files_skills_and_limits(load, write, md):
    files = [
        {"path": "in\\new.txt", "content": "inline"},
        {"path": "b.txt", "source": "fixtures/a.txt"},
        {"path": "mine.txt", "source": f"../../../../{FOLDER}/fixtures/a.txt"},  # From the skill.
    ]
    setup = {"copy_test_files": True, "files": files, "additional_required_skills": ["stamps"]}
    repository = {
        f"{FOLDER}/fixtures/a.txt": "a",
        f"{FOLDER}/references/answer.txt": "42",
        "plugins/post/skills/labels/SKILL.md": md("name: labels"),
        "plugins/post/skills/stamps/SKILL.md": md("name: stamps"),
        "plugins/post/skills/other/SKILL.md": md("name: other"),
    }
    case = load(scenario(setup=setup, timeout=600, max_turns=40, max_tokens=900), repository)
    template = write({"mine.txt": "mine", "kept.txt": "kept"}, "template")
    agent = case.apply(CopilotEval(name="clerk", workspace_template=template, max_tokens=500))
    assert given(agent) == {
        "fixtures/a.txt": "a",
        "in/new.txt": "inline",
        "b.txt": "a",
        "mine.txt": "a",
        "kept.txt": "kept",
    }
    assert (template / "mine.txt").read_text() == "mine"
    assert (agent.name, skills(agent)) == ("clerk", ["labels", "stamps"])
    assert (agent.timeout_s, agent.max_turns, agent.max_tokens) == (600, 40, 500)


def test_the_agents_own_version_of_a_skill_stays(load, md, tmp_path):
    case = load(scenario(), {"SKILL.md": md("name: labels")}, "tests/eval.yaml")
    assert skills(case.apply(CopilotEval())) == ["project"]
    write_skill(tmp_path / "draft", "labels")
    assert skills(case.apply(CopilotEval(skill_directories=[tmp_path / "draft"]))) == ["draft"]


def test_a_vally_file_that_names_its_skills_gets_only_those(load, md):
    files = {f"plugins/post/skills/{n}/SKILL.md": md(f"name: {n}") for n in ("labels", "stamps")}

    def with_environment(**environment):
        return skills(load(stimulus(environment=environment), files).apply(CopilotEval()))

    assert with_environment() == ["labels"]
    assert with_environment(skills=[]) == []
    assert with_environment(skills=["../../plugins/post/skills/stamps"]) == ["stamps"]


@pytest.mark.parametrize(("expected", "active"), [(None, "clerk"), (False, None)])
def test_the_eval_of_a_custom_agent(load, md, expected, active):
    files = {
        f"plugins/post/agents/{n}.agent.md": md(f"description: {n}") for n in ("clerk", "aide")
    }
    document = scenario(setup={"additional_required_agents": ["aide"]}, expect_activation=expected)
    agent = load(document, files, "tests/post/agent.clerk/eval.yaml").apply(CopilotEval())
    assert [each["name"] for each in agent.custom_agents] == ["clerk", "aide"]
    assert agent.active_agent == active


def test_a_stimulus_adds_to_the_files_environment(load, md):
    shared = {"skills": ["../skills/labels"], "env": {"TOWN": "Bath", "LEVEL": 1}}
    staged = [
        {"src": "shop", "dest": "."},
        {"src": "aide.md", "dest": ".github/agents/aide.agent.md"},
        {"src": "../skills/stamps", "dest": ".github/skills/stamps"},
    ]
    document = stimulus(
        {"environment": "usual", "defaults": {"timeout": "2m", "model": "gpt-4.1"}},
        agent_environment={"files": staged, "env": {"TOWN": "York"}},
        constraints={"max_duration": "1500ms"},
    )
    repository = {
        ".vally.yaml": {"environments": {"usual": shared}},
        "evals/shop/a.txt": "a",
        "evals/aide.md": md("description: Helps."),
        "skills/labels/SKILL.md": md("name: labels"),
        "skills/stamps/SKILL.md": md("name: stamps"),
    }
    case = load(document, repository, "evals/eval.yaml")
    agent = case.apply(CopilotEval())
    assert given(agent)["a.txt"] == "a"
    assert (skills(agent), agent.custom_agents[0]["name"]) == (["labels", "stamps"], "aide")
    assert (agent.env, agent.timeout_s, agent.model) == (
        {"TOWN": "York", "LEVEL": "1"},
        1.5,
        "gpt-4.1",
    )
    assert case.apply(CopilotEval(model="mine")).model == "mine"
    assert case.apply(CopilotEval(provider=ScriptedModel([]))).model is None


@pytest.mark.parametrize(
    ("prompt", "folder"),
    [
        ("Add up a.csv.", ""),
        ("Add up files/a.csv.", "files/"),
        ("See evals/files/a.csv", "evals/files/"),
    ],
)
def test_the_files_of_evals_json_are_where_the_prompt_says(load, prompt, folder):
    files = ["evals/files/a.csv", "evals/files/old/b.csv", {"path": "d/c.txt", "content": "c"}]
    inputs = {"evals/files/a.csv": "a", "evals/files/old/b.csv": "b"}
    case = load([{"prompt": prompt, "files": files}], inputs, "evals/evals.json")
    expected = {f"{folder}a.csv": "a", f"{folder}old/b.csv": "b", "d/c.txt": "c"}
    assert given(case.apply(CopilotEval())) == expected


def test_apply_names_all_that_it_cannot_honour_and_runs_nothing(load, tmp_path):
    environment = {
        "commands": [f"touch {tmp_path}/ran"],
        "git": {"type": "worktree", "ref": "main", "source": "."},
        "mcpServers": {"bank": {"type": "stdio", "command": "touch", "args": [f"{tmp_path}/ran"]}},
        "env": {"BASH_ENV": "start.sh"},
        "skills": ["../lost"],
        "agents": ["clerk"],
        "files": [
            {"src": "lost.txt", "dest": "a"},
            {"src": "b", "dest": "b", "dest_root": "assets"},
        ],
    }
    document = stimulus(
        {"defaults": {"executor": "mock"}},
        prompt="Go to ${TOWN}.",
        environment=environment,
        attachments=["a.png"],
        simulation={"max_iterations": 2},
        supported_executors=["mock"],
        constraints={"max_agent_duration": "5s"},
        graders=[{"type": "output-matches", "config": {"pattern": "(open"}}],
    )
    with pytest.raises(SkillError) as raised:
        load(document).apply(CopilotEval())
    keys = "commands git dest_root executor params attachments simulation supported_executors"
    words = [
        *keys.split(),
        "max_agent_duration",
        "'bank'",
        "BASH_ENV",
        "'../lost'",
        "'clerk'",
        "lost.txt",
        "'(open'",
    ]
    assert [word for word in words if word not in raised.value.problem] == []
    assert not (tmp_path / "ran").exists()


def test_what_the_user_has_seen_to_is_no_error(load):
    environment = {"commands": ["make"], "mcpServers": {"bank": {}}, "agents": ["clerk"]}
    own = CopilotEval(
        mcp_servers={"bank": {"command": "bank"}}, custom_agents=[agent_named("clerk")]
    )
    case = load(stimulus({"config": {"timeout": 9}}, environment=environment))
    assert case.apply(own, handled=["commands"]).timeout_s == 9
    with pytest.raises(SkillError, match=r"`commands`.*make.*handled=\['commands'\]"):
        case.apply(own)


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        ({"path": "{decoy}/a.txt", "content": "new"}, "outside the working directory"),
        ({"path": "a/../../a.txt", "content": "new"}, "outside the working directory"),
        ({"path": "..\\a.txt", "content": "new"}, "outside the working directory"),
        ({"path": "C:\\a.txt", "content": "new"}, "outside the working directory"),
        ({"path": "link/a.txt", "content": "new"}, "through a link"),
        ({"path": "link", "source": "more/link"}, "through a link"),
        ({"path": ".", "source": "more"}, "through a link"),
        ({"path": "a.txt", "source": "{decoy}/a.txt"}, "outside the repository"),
        ({"path": "a.txt", "source": "link/a.txt"}, "outside the repository"),
    ],
)
def test_no_input_leaves_its_bounds(load, write, file, problem):
    decoy = write({"a.txt": "old"}, "decoy")
    file = {key: value.format(decoy=decoy) for key, value in file.items()}
    repository = {".git/HEAD": "", f"{FOLDER}/more/link/a.txt": "new"}
    case = load(scenario(setup={"copy_test_files": True, "files": [file]}), repository)
    (case.path.parent / "link").symlink_to(decoy)
    with pytest.raises(SkillError, match=problem):
        case.apply(CopilotEval())
    assert [(file.name, file.read_text()) for file in decoy.iterdir()] == [("a.txt", "old")]

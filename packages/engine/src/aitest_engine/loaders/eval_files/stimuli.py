"""Vally's eval files, whose cases are `stimuli`."""

from __future__ import annotations

from functools import partial
from typing import Any

from aitest_engine.loaders.eval_files import exact_checks
from aitest_engine.loaders.eval_files.case_plan import CasePlan, InputFile
from aitest_engine.loaders.eval_files.eval_case import SkillEvalCase
from aitest_engine.loaders.eval_files.graders import GraderReader
from aitest_engine.loaders.eval_files.layout import Layout
from aitest_engine.loaders.eval_files.section import Section, as_text
from aitest_engine.loaders.eval_files.vally_project import VallyProject
from aitest_engine.loaders.files import absolute
from aitest_engine.loaders.skills import SKILL_FILE

_EXECUTOR = "copilot-sdk"
# These describe a case, or serve judges, commands and scores. None changes the agent's run.
_NOT_FOR_THE_RUN = (
    *("$schema", "id", "name", "description", "version", "type", "tags", "scoring", "artifacts"),
    *("grading_environment", "golden_patch", "golden_trajectory", "golden_custom_metrics"),
    *(
        "golden_command",
        "runs",
        "workers",
        "judge_model",
        "judge_reasoning_effort",
        "judge_provider",
    ),
)


def stimulus_cases(document: dict[str, Any], layout: Layout) -> list[SkillEvalCase]:
    project = VallyProject(layout.file)
    shared, open_in_all = project.with_parameters({**document, "stimuli": None})
    del shared["stimuli"]
    cases = []
    for position, written in enumerate(
        Section(document, layout.file, "the file").items("stimuli"), 1
    ):
        plan = CasePlan(layout, inputs_are_a_project=True)
        fields, left_open = project.with_parameters(written)
        if names := ", ".join(dict.fromkeys((*open_in_all, *left_open))):
            plan.cannot_honour({"params": f"{names} must have one value, or else a second `$`"})
        stimulus = Section(fields, layout.file, f"stimulus {position}")
        cases.append(_case(stimulus, position, shared, plan, project))
    return cases


def _case(
    stimulus: Section, position: int, shared: dict[str, Any], plan: CasePlan, project: VallyProject
) -> SkillEvalCase:
    root = Section(shared, stimulus.file, "the file")
    name = stimulus.text("name")
    prompts = stimulus.texts("turns") or [stimulus.needed_text("prompt")]
    stimulus.skip("prompt")
    rubric = tuple(map(as_text, stimulus.items("rubric")))
    plan.unchecked += rubric
    extra = stimulus.unread

    _read_defaults(root.section("defaults" if "defaults" in shared else "config"), plan)
    files = [file for part in (root, stimulus) for file in _read_environment(part, plan, project)]
    for grader in stimulus.sections("graders"):
        GraderReader(grader, plan, len(prompts)).read(has_rubric=bool(rubric))
    _read_constraints(stimulus.section("constraints"), plan)
    should_trigger = stimulus.flag("expect_activation")
    plan.expect_trigger("expect_activation", should_trigger)
    if prompts[1:] and plan.checks and (most := plan.limits.get("timeout_s")):
        # Our limit is on each message, and Vally's on all of them together.
        in_time = partial(exact_checks.at_most, exact_checks.seconds, most)
        plan.checks.append((f"timeout: {most:g}s", in_time))
    if _EXECUTOR not in (executors := stimulus.texts("supported_executors")):
        plan.cannot_honour({"supported_executors": executors})
    for part in (root, stimulus):
        part.skip(*_NOT_FOR_THE_RUN)
        plan.cannot_honour(part.unread)
    return SkillEvalCase(
        id=position,
        name=name,
        prompt=prompts[0],
        follow_ups=tuple(prompts[1:]),
        expected_output=None,
        expectations=rubric,
        files=tuple(files),
        should_trigger=should_trigger,
        skill=plan.layout.skill,
        extra=extra,
        shared=shared,
        _plan=plan,
    )


def _read_defaults(defaults: Section, plan: CasePlan) -> None:
    if timeout := defaults.seconds("timeout"):
        plan.limits["timeout_s"] = timeout
    settings = {key: defaults.text(key) for key in ("model", "reasoning_effort")}
    plan.model_settings = {key: value for key, value in settings.items() if value}
    if defaults.fields.get("executor") in (_EXECUTOR, {"name": _EXECUTOR}):
        defaults.skip("executor")
    defaults.skip(*_NOT_FOR_THE_RUN)
    plan.cannot_honour(defaults.unread)


def _read_environment(owner: Section, plan: CasePlan, project: VallyProject) -> list[str]:
    """Returns the sources of its files, as written."""
    key = "agent_environment" if "agent_environment" in owner.fields else "environment"
    name = owner.take(key)
    environment = project.environment(name) if isinstance(name, str) else owner.section(key)
    if environment is None:
        plan.cannot_honour({key: f"{name!r}, which no .vally.yaml defines"})
        return []
    layout, folder = plan.layout, plan.layout.file.parent
    files = environment.sections("files")
    for file in files:
        source = absolute(folder / file.needed_text("src").replace("\\", "/"))
        target = file.needed_text("dest")
        if file.fields.get("dest_root") in (None, "workdir"):
            file.skip("dest_root")
            plan.inputs.append(InputFile(target, (source,)))
        plan.cannot_honour(file.unread)
    if "skills" in environment.fields:
        plan.has_own_skill = False
    for written in environment.texts("skills"):
        path = written.replace("\\", "/").removesuffix(f"/{SKILL_FILE}")
        plan.skills[path] = (absolute(folder / path), layout.skill_named(path))
    plan.agents += environment.texts("agents")
    plan.servers += environment.section("mcpServers").fields
    variables = environment.section("env")
    plan.env |= {name: variables.text(name) or "" for name in variables.fields}
    environment.skip("commandTimeout")
    plan.cannot_honour(environment.unread)
    return [file.needed_text("src") for file in files]


def _read_constraints(constraints: Section, plan: CasePlan) -> None:
    plan.read_constraints(constraints)
    for key, wanted in (("expect_skills", True), ("reject_skills", False)):
        for name in constraints.texts(key):
            plan.checks.append((f"{key}: {name}", partial(exact_checks.skill_used, name, wanted)))
    if timeout := constraints.seconds("max_duration"):
        plan.limits["timeout_s"] = timeout
    # It asks for a run that is stopped to pass, and no such run does here.
    plan.cannot_honour({"max_agent_duration": constraints.take("max_agent_duration")})
    plan.cannot_check(constraints.unread)

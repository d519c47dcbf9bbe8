"""skill-validator's `eval.yaml`, whose cases are `scenarios`."""

from __future__ import annotations

from functools import partial
from typing import Any

from aitest_engine.loaders.eval_files import exact_checks
from aitest_engine.loaders.eval_files.case_plan import CasePlan, InputFile
from aitest_engine.loaders.eval_files.eval_case import SkillEvalCase
from aitest_engine.loaders.eval_files.exact_checks import Check, Substring
from aitest_engine.loaders.eval_files.layout import Layout
from aitest_engine.loaders.eval_files.section import Section, as_text
from aitest_engine.loaders.files import absolute

# skill-validator leaves out the first two. The third holds the same answers, for Vally.
_NOT_FOR_THE_AGENT = ("eval.yaml", "references", "eval.vally.yaml")


def scenario_cases(document: dict[str, Any], layout: Layout) -> list[SkillEvalCase]:
    shared = {key: value for key, value in document.items() if key != "scenarios"}
    scenarios = Section(document, layout.file, "the file").items("scenarios")
    return [
        _case(Section(fields, layout.file, f"scenario {position}"), position, shared, layout)
        for position, fields in enumerate(scenarios, 1)
    ]


def _case(
    scenario: Section, position: int, shared: dict[str, Any], layout: Layout
) -> SkillEvalCase:
    plan = CasePlan(layout)
    name, prompt = scenario.text("name"), scenario.needed_text("prompt")
    rubric = tuple(map(as_text, scenario.items("rubric")))
    plan.unchecked += rubric
    extra = scenario.unread
    files = _read_setup(scenario.section("setup"), plan)
    for assertion in scenario.sections("assertions"):
        _read_assertion(assertion, plan)
    plan.read_constraints(scenario)
    if timeout := scenario.seconds("timeout"):
        plan.limits["timeout_s"] = timeout
    should_trigger = scenario.flag("expect_activation")
    plan.expect_trigger("expect_activation", should_trigger)
    scenario.skip("id", "description", "tags")
    plan.cannot_check(scenario.unread)
    return SkillEvalCase(
        id=position,
        name=name,
        prompt=prompt,
        expected_output=None,
        expectations=rubric,
        files=files,
        should_trigger=should_trigger,
        skill=layout.skill,
        extra=extra,
        shared=shared,
        _plan=plan,
    )


def _read_setup(setup: Section, plan: CasePlan) -> tuple[str, ...]:
    layout, files = plan.layout, setup.sections("files")
    if setup.flag("copy_test_files"):
        plan.inputs.append(InputFile(".", (layout.file.parent,), left_out=_NOT_FOR_THE_AGENT))
    for file in files:
        target, content = file.needed_text("path"), file.text("content")
        if content is None:
            # Earlier versions of the tool began at the skill's folder, and files still rely on it.
            source, bases = file.needed_text("source"), (layout.file.parent, layout.home)
            places = (absolute(base / source.replace("\\", "/")) for base in bases if base)
            plan.inputs.append(InputFile(target, tuple(places)))
        else:
            file.skip("source")
            plan.inputs.append(InputFile(target, content=content))
        plan.cannot_honour(file.unread)
    for name in setup.texts("additional_required_skills"):
        plan.skills[name] = (layout.skill_named(name),)
    plan.agents = setup.texts("additional_required_agents")
    plan.cannot_honour(setup.unread)
    return tuple(file.text("source") or file.needed_text("path") for file in files)


def _read_assertion(assertion: Section, plan: CasePlan) -> None:
    kind = assertion.needed_text("type")
    fault = _fault(kind.strip().lower(), assertion, plan)
    details = {key: value for key, value in assertion.fields.items() if key != "type"}
    assertion.skip("name", "description")
    if fault and not assertion.unread:
        plan.checks.append((" ".join([kind, *map(repr, details.values())]), fault))
    else:  # A key that we do not know may change what the check means.
        plan.cannot_check({kind: details})


def _fault(kind: str, assertion: Section, plan: CasePlan) -> Check | None:
    wanted = "_not_" not in kind
    match kind.replace("_not_", "_"):
        case "exit_success" if wanted:
            return exact_checks.has_output
        case "output_contains":
            text = Substring(assertion.needed_text("value"), ignores_case=True)
            return partial(exact_checks.in_output, text, wanted)
        case "output_matches":
            pattern = plan.pattern(assertion.needed_text("pattern"), ".NET")
            return partial(exact_checks.in_output, pattern, wanted)
        case "file_exists":
            glob = plan.pattern(assertion.needed_text("path"), ".NET glob")
            return partial(exact_checks.file_exists, glob, wanted)
        case "file_contains":  # The one place where the tool minds letter case.
            glob = plan.pattern(assertion.needed_text("path"), ".NET glob")
            text = Substring(assertion.needed_text("value"))
            return partial(exact_checks.in_a_file, glob, text, wanted, must_exist=True)
    return None

"""Why a run does not show that a tool or a skill went unused. None means that it does."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from aitest_evidence.text import did_you_mean, excerpt

if TYPE_CHECKING:
    from aitest_evidence.run import DiscoveredSkill, EvalResult

SKILL_TOOL = "skill"


def doubt_tool_absence(result: EvalResult, name: str) -> str | None:
    for subagent, run in result.walk():
        if calls := run.tool_calls_for(name):
            return f"{_who(subagent)} called it {len(calls)} time(s), first as {calls[0]!r}"
    return _doubt_capture(result) or _doubt_name(name, _offered_tools(result), "tool")


def doubt_skill_absence(result: EvalResult, name: str) -> str | None:
    for subagent, run in result.walk():
        if run.skill_was_invoked(name) or run.tool_was_called_with(SKILL_TOOL, skill=name):
            return f"{_who(subagent)} invoked it"
    found = result.skill_discovery.skills if result.skill_discovery else []
    skills = {skill.name: skill for skill in found if skill.enabled}
    return (
        _doubt_capture(result)
        or _doubt_name(name, skills, "skill")
        or _doubt_skill(result, skills[name])
    )


def _who(subagent: str | None) -> str:
    return "the agent" if subagent is None else f"the subagent {subagent!r}"


def _offered_tools(result: EvalResult) -> set[str]:
    offered: set[str] = set()
    for _, run in result.walk():
        offered.update(tool.name for tool in run.available_tools or ())
        offered.update(name for audit in run.request_audit for name in audit.tool_names)
    return offered


def _doubt_capture(result: EvalResult) -> str | None:
    if not result.success:
        return f"the run did not complete ({result.stop_reason}): {excerpt(result.error, 500)}"
    for subagent, run in result.walk():
        if not run.evidence_complete or run.capture_errors:
            return f"the evidence of {_who(subagent)} is incomplete: {run.capture_errors}"
        for child in run.subagent_invocations:
            if child.result is None or child.status == "started":
                return f"the evidence of {_who(child.name)} is incomplete: its end was not captured"
    return None


def _doubt_name(name: str, offered: Collection[str], kind: str) -> str | None:
    if name in offered:
        return None
    if not offered:
        return f"the model was never offered it, as far as the evidence shows: it lists no {kind}"
    return f"the model was never offered a {kind} of that name.{did_you_mean(name, offered)}"


def _doubt_skill(result: EvalResult, skill: DiscoveredSkill) -> str | None:
    if skill.description_sent is False:
        return "the model was never offered its description, so it could not choose the skill"
    tools = _offered_tools(result)
    if tools and SKILL_TOOL not in tools:
        return f"the model was never offered the {SKILL_TOOL!r} tool"
    if skill.path is None:
        return None
    # The runtime reports no invocation when the model simply reads the skill's file.
    file = PurePosixPath(skill.path.replace("\\", "/"))
    own = file.parent if file.name == "SKILL.md" else file  # A plugin's command is a lone file.
    whole, end = re.escape(str(own)), re.escape(f"{file.parent.name}/{file.name}")
    named = re.compile(rf"{whole}(?![\w.-])|(?<![\w.-]){end}")
    for subagent, run in result.walk():
        for call in run.all_tool_calls:
            targets = (str(call.arguments.get(key)) for key in ("path", "paths", "command"))
            if any(named.search(target.replace("\\", "/")) for target in targets):
                return f"{_who(subagent)} opened its file directly, in {call!r}"
    return None

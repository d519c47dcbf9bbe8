"""Finds the skill that a prompt such as `/labels two parcels` starts."""

from __future__ import annotations

import re

from aitest_engine.errors import RunStopped
from aitest_evidence import SkillDiscovery

_COMMAND = re.compile(r"\s*/([^\s/]+)(?:\s+(.*))?", re.DOTALL)


def slash_command(prompt: str, found: SkillDiscovery | None) -> tuple[str, str] | None:
    """The command and its arguments. A prompt that begins with a path, or no skill, has none."""
    if found is None or (match := _COMMAND.fullmatch(prompt)) is None:
        return None
    typed = match[1].casefold()
    skills = [s for s in found.skills if (s.command_name or s.name).casefold() == typed]
    for skill in skills or [s for s in found.skills if s.name.casefold() == typed]:
        if not (skill.enabled and skill.user_invocable):
            why = "says `user-invocable: false`" if skill.enabled else "is in disabled_skills"
            raise RunStopped(
                "startup_error", f"/{match[1]} cannot start the skill {skill.name!r}, which {why}."
            )
        return skill.command_name or skill.name, match[2] or ""
    for skill in found.skills:
        # A skill that is named after its plugin has no such form. As text, it would start nothing.
        if skill.plugin_name and typed == f"{skill.plugin_name}:{skill.name}".casefold():
            command = skill.command_name or skill.name
            raise RunStopped(
                "startup_error", f"Copilot has no /{match[1]}. Start that skill with /{command}."
            )
    return None

"""Takes in the inputs of a message, and says why its recording cannot answer it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from aitest_engine.config.fields import AgentConfig
from aitest_engine.models.protocol import Inputs
from aitest_engine.models.replay.differences import masked
from aitest_engine.models.replay.input_diffs import input_diffs
from aitest_engine.models.replay.paring import short_digest
from aitest_engine.models.replay.placeholders import Placeholders
from aitest_engine.models.replay.recorded import folders_of, prompt_of
from aitest_engine.models.replay.translation import Translation
from aitest_engine.models.replay.validity import (
    changed_keys,
    mismatch,
    missing_tool,
    recurring_flaws,
    refusal,
)
from aitest_evidence import EvalResult

_GO_LIVE = "Harness(live_if_changed=True), or --aitest-live-if-changed in pytest."
_RECORD_AGAIN = f"Record it again, or let changed runs go live: {_GO_LIVE}"
_ONLY_LIVE = f"Such a run can go live while the others replay: {_GO_LIVE}"


class Objection(NamedTuple):
    cause: str
    remedy: str = _RECORD_AGAIN
    diffs: str = ""


def objection_to(
    recorded: EvalResult | None,
    previous: EvalResult | None,
    agent: AgentConfig,
    inputs: Inputs,
    translation: Translation,
) -> Objection | None:
    """`previous` answered this session's last message. `translation` learns from the inputs."""
    if (refused := refusal(recorded)) or recorded is None:
        would_recur = recorded is not None and any(recurring_flaws(recorded))
        return Objection(refused or "", _ONLY_LIVE if would_recur else _RECORD_AGAIN)
    placeholders, then = translation.placeholders, recorded.input_digests or {}
    translation.begin(inputs.prompt.text, folders_of(recorded), inputs.folders)
    placeholders.shown(translation.text(prompt_of(recorded)), inputs.prompt.text)
    instructions = (recorded.configuration or {}).get("instructions")
    placeholders.shown(str(instructions or ""), agent.instructions or "")
    digests = _digests(inputs, then, placeholders)
    if _is_same_but_for_ignored(prompt_of(recorded), inputs.prompt.text, agent, translation):
        digests["prompt"] = then.get("prompt", "")
    if cause := mismatch(recorded, previous, agent, digests, inputs):
        keys = changed_keys(then, digests)
        return Objection(cause, diffs=input_diffs(keys, recorded, inputs, agent, translation))
    cause = missing_tool(recorded, inputs) or placeholders.objection(recorded)
    return Objection(cause, _ONLY_LIVE) if cause else None


def _digests(
    inputs: Inputs, recorded: Mapping[str, str], placeholders: Placeholders
) -> dict[str, str]:
    """Today's, but the recorded one where only its length or what is known to be secret differs."""

    def as_recorded(today: Mapping[str, str]) -> dict[str, str]:
        return {
            k: recorded[k] for k in today if recorded.get(k) in (today[k], short_digest(today[k]))
        }

    digests = inputs.digests | as_recorded(inputs.digests)
    if changed := [key for key in digests if recorded.get(key, digests[key]) != digests[key]]:
        for redact in placeholders.recorded_redactions():
            digests |= as_recorded(inputs.digests_with(redact, changed))
    return digests


def _is_same_but_for_ignored(
    then: str, now: str, agent: AgentConfig, translation: Translation
) -> bool:
    """For a prompt. If so, later calls get today's values for the ignored ones."""
    if not (ignore := [re.compile(pattern) for pattern in agent.replay_ignore]):
        return False
    now = translation.redactor.text(now)
    old, new = (masked(translation.plain(text), ignore) for text in (translation.text(then), now))
    if old == new:
        translation.learn(then, now, ignore)
    return old == new

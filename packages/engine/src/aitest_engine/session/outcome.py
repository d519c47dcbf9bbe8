"""Makes a message's result. However the message ended, there is one."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from aitest_engine.capture import events as ev
from aitest_engine.capture.fold import Facts, fold
from aitest_engine.guards.inventions import notice_in_order
from aitest_engine.guards.redaction import Redactor
from aitest_engine.guards.skill_reads import note_shown_bodies
from aitest_engine.models.protocol import Inputs
from aitest_evidence import EvalResult
from aitest_evidence.redaction.scan import protect

_PLAIN_EVENTS = (ev.UserMessage, ev.UsageReported, ev.RequestStarted, ev.SubagentStarted, ev.Idle)


def result_of(
    events: list[ev.Event], facts: Facts, redactor: Redactor, inputs: Inputs | None
) -> EvalResult:
    """It holds the truth, and knows what to redact when it leaves the process."""
    try:
        result = fold(events, facts)
        note_shown_bodies(result)
        result = _protected(result, redactor)
    except Exception as error:
        # A fault of ours must not lose what the run cost, nor how it ended.
        kept = [event for event in events if isinstance(event.payload, _PLAIN_EVENTS)]
        kept.append(ev.Event(ev.Gap(f"Most of this run could not be captured: {error!r}")))
        names = {key: facts.configuration.get(key) for key in ("name", "model")}
        result = _protected(fold(kept, replace(facts, configuration=names)), redactor)
    if inputs and result.redactions:
        # The run may have shown that a part of these, which are saved too, is a secret.
        later = inputs.digests_with(redactor.text, ("prompt", "instructions"))
        result.input_digests = inputs.digests | later
    return result


def _protected(result: EvalResult, redactor: Redactor) -> EvalResult:
    notice_in_order(result, redactor)
    return protect(result, redactor)


def with_cleanup_failure(result: EvalResult, failure: str) -> EvalResult:
    """An earlier reason to stop is kept, since it is the one that explains the run."""
    return msgspec.structs.replace(
        result,
        success=False,
        stop_reason="cleanup_error" if result.success else result.stop_reason,
        error=f"{result.error} {failure}" if result.error else failure,
    )

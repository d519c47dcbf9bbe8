"""Makes a message's result. However the message ended, there is one."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from aitest_engine.capture import events as ev
from aitest_engine.capture.fold import Facts, fold
from aitest_engine.guards.redaction import Redactor
from aitest_evidence import EvalResult

_PLAIN_EVENTS = (ev.UserMessage, ev.Usage, ev.RequestStarted, ev.SubagentStarted, ev.Idle)


def result_of(events: list[ev.Event], facts: Facts, redactor: Redactor) -> EvalResult:
    redactions: list[str] = []
    try:
        result = redactor.value(fold(events, facts), "", redactions)
    except Exception as error:
        # A fault of ours must not lose what the run cost, nor how it ended.
        kept = [event for event in events if isinstance(event.payload, _PLAIN_EVENTS)]
        kept.append(ev.Event(ev.Gap(f"Most of this run could not be captured: {error!r}")))
        names = {key: facts.configuration.get(key) for key in ("name", "model")}
        result = redactor.value(fold(kept, replace(facts, configuration=names)), "", redactions)
    _place_redactions(result, list(dict.fromkeys(redactions)))
    return result


def _place_redactions(result: EvalResult, paths: list[str]) -> None:
    result.redactions = paths
    for index, invocation in enumerate(result.subagent_invocations):
        prefix = f"subagent_invocations[{index}].result."
        if invocation.result is not None:
            own = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
            _place_redactions(invocation.result, own)


def with_cleanup_failure(result: EvalResult, failure: str) -> EvalResult:
    """An earlier reason to stop is kept, since it is the one that explains the run."""
    return msgspec.structs.replace(
        result,
        success=False,
        stop_reason="cleanup_error" if result.success else result.stop_reason,
        error=f"{result.error} {failure}" if result.error else failure,
    )

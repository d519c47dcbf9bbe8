"""Folds the events of one agent into its turns, calls and usage, and finds what is missing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import singledispatchmethod

from aitest_engine.capture import events as ev
from aitest_engine.capture.calls import CallState, build_call
from aitest_evidence import (
    ModelFailure,
    Permission,
    RequestAudit,
    SkillInvocation,
    Turn,
    UsageInfo,
)


def usage_info(usage: ev.Usage) -> UsageInfo:
    # Where a provider sends no usage, the runtime's other counts are false zeros.
    known = usage.input_tokens is not None
    return UsageInfo(
        model=usage.response_model or usage.model,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens if known else None,
        cache_read_tokens=usage.cache_read_tokens if known else None,
        cache_write_tokens=usage.cache_write_tokens if known else None,
        reasoning_tokens=usage.reasoning_tokens if known else None,
        reasoning_effort=usage.reasoning_effort,
        duration_ms=usage.duration,
        priced=None,
    )


@dataclass
class _Counts:
    """Several events tell of each model request, so one that is missing shows in their numbers."""

    started: int = 0
    succeeded: int = 0
    failed: int = 0
    usage: int = 0
    usage_of_replies: int = 0
    replies: int = 0
    chunks: int = 0
    chunks_announced: int = 0
    compacting: int = 0
    compacted: int = 0


class Transcript:
    """What one agent said and did. Each kind of event has a method below."""

    def __init__(self, events: Iterable[ev.Event], limit_reached: str | None) -> None:
        self.turns: list[Turn] = []
        self.usage: list[UsageInfo] = []
        self.failures: list[ModelFailure] = []
        self.skills: list[SkillInvocation] = []
        self.audits: list[RequestAudit] = []
        self.reasoning: list[str] = []
        self.gaps: list[str] = []
        self.system_prompt: str | None = None
        self.compactions = 0
        self.calls: list[CallState] = []
        self._calls_by_id: dict[str, CallState] = {}
        self._calls_by_turn: list[tuple[Turn, list[CallState]]] = []
        self._notes: list[object] = []
        self._held_calls: list[tuple[ev.Held, datetime | None]] = []
        self._counts = _Counts()
        self._last_spoken: datetime | None = None
        for event in events:
            self._apply(event.payload, event.time)
        self._finish(limit_reached)

    @property
    def usage_is_whole(self) -> bool:
        """Whether each request that may have been paid for has its usage."""
        counts = self._counts
        answered = max(counts.succeeded, counts.replies, counts.started - counts.failed)
        return counts.usage >= answered and counts.compacted >= counts.compacting

    @singledispatchmethod
    def _apply(self, payload: object, time: datetime | None) -> None:
        """Other events steer the run, and say nothing of this agent's work."""

    @_apply.register
    def _user_message(self, message: ev.UserMessage, time: datetime | None) -> None:
        early = (
            [turn for turn in self.turns if turn.role == "hook"] if not self._last_spoken else []
        )
        self.turns = self.turns[len(early) :]  # The hooks on a prompt end before it is reported.
        self._speak("user", message.content, time)
        self.turns += early

    @_apply.register
    def _hook(self, hook: ev.HookEnded, time: datetime | None) -> None:
        self.turns += (Turn(role="hook", content=text, tool_calls=[]) for text in hook.texts())

    @_apply.register
    def _notification(self, notification: ev.Notification, time: datetime | None) -> None:
        self._speak("system", notification.content, time)

    @_apply.register
    def _prompt(self, prompt: ev.SystemPrompt, time: datetime | None) -> None:
        if self.system_prompt is None:
            self.system_prompt = prompt.content

    @_apply.register
    def _reply(self, message: ev.AssistantMessage, time: datetime | None) -> None:
        if message.model is None and self.turns and self.turns[-1].role == "system":
            return  # The runtime's own call, and no choice of the model's.
        self._think(message.reasoning_text)
        self._counts.chunks += 1
        if message.chunk_index and self._calls_by_turn:
            turn, calls = self._calls_by_turn[-1]
            turn.content = "\n\n".join(filter(None, (turn.content, message.content)))
        else:
            self._counts.replies += 1
            self._counts.chunks_announced += message.chunk_count
            self._expect_calls_ended()
            turn, calls = self._speak("assistant", message.content, time), []
            self._calls_by_turn.append((turn, calls))
        for request in message.tool_requests:
            calls.append(CallState(request))
            self.calls.append(calls[-1])
            self._calls_by_id[request.tool_call_id] = calls[-1]

    @_apply.register
    def _reasoning(self, reasoning: ev.Reasoning, time: datetime | None) -> None:
        self._think(reasoning.content)

    @_apply.register
    def _tool_started(self, started: ev.ToolStarted, time: datetime | None) -> None:
        if call := self._calls_by_id.get(started.tool_call_id):
            call.started = time

    @_apply.register
    def _tool_completed(self, completed: ev.ToolCompleted, time: datetime | None) -> None:
        call = self._calls_by_id.get(completed.tool_call_id)
        if call is None:
            text = completed.result.content if completed.result else ""
            if not self.turns or self.turns[-1].role != "system":
                self.gaps.append(
                    f"The tool call {completed.tool_call_id} ended, but was not asked for"
                )
            self.turns.append(Turn(role="system", content=text, tool_calls=[]))
        elif call.completed is None:
            call.completed, call.ended = completed, time
            content = f"[{call.request.name}] {call.model_view or ''}"
            self.turns.append(Turn(role="tool", content=content, tool_calls=[]))
        elif call.completed != completed:
            call.gaps.append("it ended twice, in different ways")

    @_apply.register
    def _held(self, held: ev.Held, time: datetime | None) -> None:
        self._held_calls.append((held, time))

    @_apply.register
    def _skill(self, skill: ev.SkillInvoked, time: datetime | None) -> None:
        self.skills.append(SkillInvocation(name=skill.name, path=skill.path, turn=len(self.turns)))

    @_apply.register
    def _request_started(self, started: ev.RequestStarted, time: datetime | None) -> None:
        self._counts.started += 1

    @_apply.register
    def _request_finished(self, finished: ev.RequestFinished, time: datetime | None) -> None:
        self._counts.succeeded += finished.outcome == "success"
        self._counts.failed += finished.outcome in ("error", "rejected")

    @_apply.register
    def _request_failed(self, failed: ev.RequestFailed, time: datetime | None) -> None:
        self.failures.append(
            ModelFailure(
                model=failed.model, status_code=failed.status_code, message=failed.error_message
            )
        )

    @_apply.register
    def _usage(self, usage: ev.Usage, time: datetime | None) -> None:
        self.usage.append(usage_info(usage))
        self._counts.usage += 1
        self._counts.usage_of_replies += usage.interaction_type in _CONVERSATION

    @_apply.register
    def _compacted(self, compacted: ev.Compacted, time: datetime | None) -> None:
        self.compactions += compacted.success
        usage = compacted.usage()
        self._counts.compacted += usage is not None or not compacted.success
        self.usage += [usage_info(usage)] if usage else []

    @_apply.register
    def _compacting(self, started: ev.CompactionStarted, time: datetime | None) -> None:
        self._counts.compacting += 1

    @_apply.register
    def _truncated(self, truncated: ev.Truncated, time: datetime | None) -> None:
        self.compactions += 1

    @_apply.register
    def _audit(self, audit: RequestAudit, time: datetime | None) -> None:
        self.audits.append(audit)

    @_apply.register
    def _gap(self, gap: ev.Gap, time: datetime | None) -> None:
        self.gaps.append(gap.message)

    @_apply.register
    def _note(
        self,
        note: ev.Admitted | ev.Refused | ev.ArgumentsUsed | ev.WholeOutput | Permission,
        time: datetime | None,
    ) -> None:
        # A provider may use an id again in a later reply, so a note goes to the latest such call.
        if call := self._calls_by_id.get(note.call_id or ""):
            _annotate(call, note)
        else:
            self._notes.append(note)

    def _speak(self, role: str, content: str, time: datetime | None) -> Turn:
        if time and self._last_spoken and time < self._last_spoken:
            self.gaps.append("Messages arrived out of order")
        self._last_spoken = time or self._last_spoken
        self.turns.append(Turn(role=role, content=content, tool_calls=[]))
        return self.turns[-1]

    def _think(self, text: str | None) -> None:
        # The same reasoning comes with its message and again as an event of its own.
        if text and self.reasoning[-1:] != [text]:
            self.reasoning.append(text)

    def _expect_calls_ended(self) -> None:
        for call in self._calls_by_turn[-1][1] if self._calls_by_turn else ():
            if call.completed is None:
                call.gaps.append("the next reply came before its end")

    def _finish(self, limit_reached: str | None) -> None:
        for held, time in self._held_calls:
            if (call := self._calls_by_id.get(held.call_id)) and call.completed is None:
                self._tool_completed(held.completed, time)
        for note in self._notes:
            if call := self._calls_by_id.get(getattr(note, "call_id", "")):
                _annotate(call, note)
        for turn, calls in self._calls_by_turn:
            for call in calls:
                if call.completed is None and not call.admitted:
                    call.denial = call.denial or limit_reached
                turn.tool_calls.append(build_call(call))
                name = f"The call of {call.request.name} ({call.request.tool_call_id})"
                self.gaps += [f"{name}: {gap}" for gap in dict.fromkeys(call.gaps)]
        self.gaps += self._missing()

    def _missing(self) -> list[str]:
        counts = self._counts
        answered = max(counts.succeeded, counts.usage_of_replies)
        skill_calls = sum(
            call.request.name == "skill" and bool(call.completed and call.completed.success)
            for call in self.calls
        )
        checks = {
            "A model request was cut off, so its usage is unknown": not self.usage_is_whole,
            "A model reply is missing": counts.replies < answered
            or counts.chunks != counts.chunks_announced,
            "The prompt is missing, or came late": counts.replies > 0
            and self.turns[0].role == "assistant",
            "The system prompt is missing": answered > 0 and self.system_prompt is None,
            "A failed model request was not described": len(self.failures) < counts.failed,
            "A skill was loaded, but its invocation was not reported": len(self.skills)
            < skill_calls,
        }
        return [message for message, applies in checks.items() if applies]


_CONVERSATION = ("conversation-agent", "conversation-subagent", "conversation-user")


def _annotate(call: CallState, note: object) -> None:
    match note:
        case ev.Admitted():
            call.admitted = True
        case ev.Refused(reason=reason) | Permission(decision="denied", reason=reason):
            call.denial = reason
        case ev.ArgumentsUsed(arguments=arguments):
            call.arguments_used = arguments
        case ev.WholeOutput() if call.whole is None:
            call.whole = note

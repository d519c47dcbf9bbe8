"""Folds the events of one agent into its turns, calls and usage, and finds what is missing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import singledispatchmethod

from aitest_engine.capture import events as ev
from aitest_engine.capture.calls import CallState, build_call
from aitest_engine.capture.known_gaps import OF_A_CALL
from aitest_engine.capture.log import payloads_of, timestamp
from aitest_engine.capture.outputs import spill_file
from aitest_engine.capture.reply_state import ReplyState
from aitest_engine.capture.rounds import AddedMessage, Round, Rounds, by_call
from aitest_engine.capture.subagent_log import unmasked
from aitest_evidence import (
    ModelFailure,
    Permission,
    RequestAudit,
    SkillInvocation,
    Turn,
    UsageInfo,
)
from aitest_evidence.records.result import SKILL_TOOL

_Note = ev.Admitted | ev.Injected | ev.Refused | ev.ArgumentsUsed | ev.WholeOutput | Permission
_TIME_STAMP = re.compile(r"\A<current_datetime>[^<]*</current_datetime>\n\n")


def usage_info(usage: ev.UsageReported, beside_output: int = 0) -> UsageInfo:
    # Where a provider sends no usage, the runtime's other counts are false zeros.
    known = usage.input_tokens is not None
    output = usage.output_tokens
    return UsageInfo(
        model=usage.response_model or usage.model,
        input_tokens=usage.input_tokens,
        output_tokens=output + beside_output if known and output is not None else None,
        cache_read_tokens=usage.cache_read_tokens if known else None,
        cache_write_tokens=usage.cache_write_tokens if known else None,
        reasoning_tokens=(beside_output or usage.reasoning_tokens) if known else None,
        reasoning_effort=usage.reasoning_effort,
        duration_ms=usage.duration,
        priced=None,
        ai_credits=usage.ai_credits,
    )


@dataclass
class _Counts:
    """Several events tell of each model request, so one that is missing shows in their numbers."""

    started: int = 0
    succeeded: int = 0
    failed: int = 0
    usage: int = 0
    compacting: int = 0
    compacted: int = 0


class Transcript:
    """What one agent said and did. Each kind of event has a method below."""

    def __init__(
        self, events: Sequence[ev.Event], limit_reached: str | None, *, is_replay: bool = False
    ) -> None:
        self._is_replay = is_replay
        self.turns: list[Turn] = []
        self.usage: list[UsageInfo] = []
        self.failures: list[ModelFailure] = []
        self.skills: list[SkillInvocation] = []
        self.audits: list[RequestAudit] = []
        self.gaps: list[str] = []
        shared = payloads_of(events, ev.PromptShared)[:1]
        self.system_prompt = shared[0].system_prompt if shared else None
        self._opening = [each.reminder for each in shared if each.is_first and each.reminder]
        self.compactions = 0
        self._replies: list[ReplyState] = []
        self._rounds = Rounds(events)
        self._is_of_a_subagent = any(event.agent_id for event in events)
        self._whole_texts: list[str] = []  # Those of the subagent's that no mask has touched.
        self._to_add = self._rounds.before_the_first
        self._turns_sent = 0  # How many came before the latest reply.
        self._prompts: dict[str, Turn] = {}  # By the text that the runtime made of each.
        self._reminders: list[str] = []  # Those that will go with the prompt.
        self._calls_by_id: dict[str, list[CallState]] = {}  # Those of the latest reply with each.
        self._tool_turns: list[tuple[Turn, CallState]] = []
        self._notes: list[_Note] = []
        self._spilled: dict[str, CallState] = {}
        self._held_calls: list[tuple[CallState, ev.Held, datetime | None]] = []
        self._counts = _Counts()
        self._last_spoken: datetime | None = None
        self._request_began: datetime | None = None
        for event in events:
            self._apply(event.payload, event.time)
        self._finish(limit_reached)

    @property
    def calls(self) -> list[CallState]:
        return [call for reply in self._replies for call in reply.calls]

    @property
    def reasoning(self) -> list[str]:
        return [text for reply in self._replies for text in reply.reasoning]

    @property
    def reasoning_turns(self) -> list[int]:
        indexes = (index for index, turn in enumerate(self.turns) if turn.role == "assistant")
        return [i for i, reply in zip(indexes, self._replies, strict=True) for _ in reply.reasoning]

    @property
    def last_word(self) -> Turn | None:
        """The reply with which the agent ended: it has no call, and no request came after it."""
        last = self._replies[-1] if self._replies and not self._request_began else None
        return last.turn if last and not last.calls else None

    @property
    def has_history(self) -> bool:
        """Whether the runtime said, in the end, all that it had sent."""
        return all(reply.round and reply.round.preceded_by is not None for reply in self._replies)

    @property
    def usage_is_whole(self) -> bool:
        """Whether each request that may have been paid for has its usage."""
        counts = self._counts
        sent = 0 if self._is_replay else counts.started - counts.failed  # A replay sends none.
        answered = max(counts.succeeded, len(self._replies), sent)
        return counts.usage >= answered and counts.compacted >= counts.compacting

    @singledispatchmethod
    def _apply(self, payload: object, time: datetime | None) -> None:
        """Other events steer the run, and say nothing of this agent's work."""

    # What the model was sent

    @_apply.register
    def _user_message(self, message: ev.UserMessage, time: datetime | None) -> None:
        # What goes with a prompt is reported before it.
        early, self.turns = (self.turns, []) if not self._last_spoken else ([], self.turns)
        if self._replies:
            self._close_reply()
        turn = self._speak("user", message.content, time)
        self.turns += early
        sent = message.transformed_content or message.content
        self._prompts[sent] = turn
        self._whole_texts.append(sent)
        self._set_model_view(turn, [*self._reminders, sent])
        self._reminders = []

    @_apply.register
    def _hook(self, hook: ev.HookEnded, time: datetime | None) -> None:
        for text in hook.texts():
            self._add_turn("hook", text, time)
            self._whole_texts.append(text.partition("] ")[2])

    @_apply.register
    def _reminder(self, reminder: ev.Reminder, time: datetime | None) -> None:
        if self._last_spoken:
            self._add_turn("system", reminder.content, time, "reminder")
        else:
            self._reminders.append(reminder.content)

    @_apply.register
    def _notification(self, notification: ev.Notification, time: datetime | None) -> None:
        self._speak("system", notification.content, time).kind = "notification"
        self._whole_texts.append(notification.content)

    @_apply.register
    def _prompt(self, prompt: ev.SystemPrompt, time: datetime | None) -> None:
        if self.system_prompt is None:
            self.system_prompt = prompt.content

    @_apply.register
    def _prompt_shared(self, shared: ev.PromptShared, time: datetime | None) -> None:
        if shared.reminder and not shared.is_first:  # The facts have changed.
            self._add_turn("system", shared.reminder, time, "reminder")

    @_apply.register
    def _skill(self, skill: ev.SkillInvoked, time: datetime | None) -> None:
        self.skills.append(SkillInvocation(name=skill.name, path=skill.path, turn=len(self.turns)))
        self._whole_texts.append(skill.content)

    def _set_model_view(self, prompt: Turn, messages: list[str]) -> None:
        sent = "\n\n".join([*self._opening, *messages] if prompt is self.turns[0] else messages)
        prompt.model_view = None if _TIME_STAMP.sub("", sent) == prompt.content else sent

    def _add_messages(self, added: Sequence[AddedMessage]) -> None:
        """Those that no other event has reported since the latest reply."""
        reported = Counter(turn.content for turn in self.turns[self._turns_sent :] if turn.kind)
        for message in added:
            text = self._exact(message.text)
            if reported[text]:
                reported[text] -= 1
            else:
                self._add_turn("system", text, message.time, message.kind)

    def _add_from_history(self, round_: Round) -> None:
        """Only the history has a prompt's list of attachments, and some of the runtime's notes."""
        texts: list[str] = []
        notices: list[str] = []
        for message in round_.preceded_by or ():
            if message.role == "user" and message.text and not message.call_id:
                texts.append(self._exact(message.text))
            elif calls := self._calls_by_id.get(message.tool_call_id or ""):
                told = calls[0].model_view or ""
                if len(calls) == 1 and message.text.startswith(told):
                    notices += filter(None, [message.text.removeprefix(told).strip()])
        prompts, self._prompts = self._prompts, {}
        if texts and len(prompts) == 1 and not self._replies:
            self._set_model_view(next(iter(prompts.values())), texts)
        else:
            self._add_messages([AddedMessage(text, "notice") for text in notices])
            unknown = (text for text in texts if not text.startswith(tuple(prompts)))
            self._add_messages([AddedMessage(text, "reminder") for text in unknown])

    def _exact(self, text: str) -> str:
        """A text from the model events, without the masks that a subagent's have."""
        if not self._is_of_a_subagent:
            return text
        if (restored := unmasked(text, self._whole_texts)) is None:
            self.gaps.append("The runtime masked what looked like a secret in one of its messages")
        return restored or text

    # What the model said

    @_apply.register
    def _usage(self, usage: ev.UsageReported, time: datetime | None) -> None:
        """This comes first of a reply's events, and is the only one that every reply has."""
        beside_output = 0
        if usage.is_of_a_reply:
            reply = self._open_reply(usage.api_call_id, time)
            reply.turn.finish_reason = usage.finish_reason
            beside_output = reply.round.answer.tokens_beside_output if reply.round else 0
        self.usage.append(usage_info(usage, beside_output))
        self.usage[-1].turn = len(self.turns) - 1 if usage.is_of_a_reply else None
        self._counts.usage += 1

    @_apply.register
    def _reply(self, message: ev.AssistantMessage, time: datetime | None) -> None:
        if message.model is None and self.turns and self.turns[-1].kind == "notification":
            return  # The runtime's own call, and no choice of the model's.
        reply = self._replies[-1] if self._replies else None
        if not (
            reply
            and not reply.is_recovered
            and len(reply.messages) == message.chunk_index
            and message.api_call_id in (None, reply.id)
        ):
            self.gaps.append("A reply came without its usage, or out of order")
            reply = self._open_reply(message.api_call_id, time)
        reply.add_message(message)
        self._calls_by_id |= reply.calls_by_id
        self._whole_texts.append(message.content)

    @_apply.register
    def _reasoning(self, reasoning: ev.Reasoning, time: datetime | None) -> None:
        # The same reasoning comes with its message and again as an event of its own.
        if reasoning.content and self._replies:
            reply = self._replies[-1]
            if reasoning.api_call_id in (None, reply.id) and reply.messages:
                reply.reasoning += [reasoning.content] * (reasoning.content not in reply.reasoning)

    def _open_reply(self, reply_id: str | None, time: datetime | None) -> ReplyState:
        round_ = self._rounds.take(reply_id)
        if self._replies:
            self._note_results_sent(self._replies[-1], round_)
        self._close_reply()
        if round_:
            self._add_from_history(round_)
            self._to_add = round_.added
        else:
            self.gaps.append("The runtime's own record of a reply is missing")
        turn = self._speak("assistant", "", time)
        turn.started_at, self._request_began = timestamp(self._request_began or time), None
        self._turns_sent = len(self.turns)
        self._replies.append(ReplyState(turn, reply_id, round_))
        return self._replies[-1]

    def _expect_message(self) -> None:
        """Something has come that follows the latest reply's message, if it has one."""
        reply = self._replies[-1] if self._replies else None
        if reply and not reply.messages and not reply.is_recovered:
            if not reply.recover(self._exact):
                self.gaps.append("A model reply is missing")
            self._calls_by_id |= reply.calls_by_id

    def _close_reply(self) -> None:
        self._expect_message()
        if self._replies and not (reply := self._replies[-1]).is_closed:
            reply.is_closed = True
            if reply.messages and len(reply.messages) != reply.messages[0].chunk_count:
                self.gaps.append("A model reply is missing")
            notes = {"notice": reply.settle_text(self._exact), "server_tool": reply.server_tools}
            for kind, text in notes.items():
                if text:
                    self._add_turn("system", text, None, kind)
        added, self._to_add = self._to_add, []
        self._add_messages(added)

    def _note_results_sent(self, reply: ReplyState, next_round: Round | None) -> None:
        self._expect_message()
        sent = by_call(reply.round.results if reply.round else ())
        sent |= by_call((next_round and next_round.preceded_by) or ())
        for call in reply.calls:
            if call.completed is None:
                call.gaps.append("the next reply came before its end")
            elif len(reply.calls_by_id[call.request.tool_call_id]) == 1:
                call.sent = sent.get(call.request.tool_call_id)

    # Its calls

    def _calls_with(self, call_id: str) -> list[CallState]:
        """A provider may use an id again, in a later reply or even in the same one."""
        self._expect_message()
        return self._calls_by_id.get(call_id, [])

    @_apply.register
    def _tool_started(self, started: ev.ToolStarted, time: datetime | None) -> None:
        if call := next((c for c in self._calls_with(started.tool_call_id) if not c.started), None):
            call.started = time

    @_apply.register
    def _released(self, released: ev.Released, time: datetime | None) -> None:
        """The runtime reports a start before the call has asked for permission."""
        calls = self._calls_with(released.call_id)
        if time and calls and calls[0].started and not calls[0].is_released:
            # In whole milliseconds, as it is saved, so that its duration gives its exact end.
            calls[0].started = time.replace(microsecond=time.microsecond // 1000 * 1000)
            calls[0].is_released = True

    @_apply.register
    def _ran(self, ran: ev.Ran, time: datetime | None) -> None:
        if calls := self._calls_with(ran.call_id):
            calls[0].ended = calls[0].ended or time

    @_apply.register
    def _tool_progressed(self, progressed: ev.ToolProgressed, time: datetime | None) -> None:
        calls = [call for call in self._calls_with(progressed.tool_call_id) if call.started]
        if calls:
            calls[-1].progress.append(progressed.progress_message)

    @_apply.register
    def _tool_completed(self, completed: ev.ToolCompleted, time: datetime | None) -> None:
        calls = self._calls_with(completed.tool_call_id)
        if call := next((call for call in calls if call.completed is None), None):
            self._complete(call, completed, time)
        elif not calls:
            if not self.turns or self.turns[-1].kind != "notification":
                self.gaps.append(
                    f"The tool call {completed.tool_call_id} ended, but was not asked for"
                )
            text = completed.result.content if completed.result else ""
            self._add_turn("system", text, time, "notification")
        elif calls[-1].completed != completed:
            calls[-1].gaps.append("it ended twice, in different ways")

    def _complete(
        self, call: CallState, completed: ev.ToolCompleted, time: datetime | None
    ) -> None:
        call.completed, call.ended = completed, call.ended or time
        self._tool_turns.append((self._add_turn("tool", "", time), call))
        if file := spill_file(completed):
            self._spilled[file] = call

    @_apply.register
    def _held(self, held: ev.Held, time: datetime | None) -> None:
        self._held_calls += ((call, held, time) for call in self._calls_with(held.call_id)[:1])

    @_apply.register
    def _note(self, note: _Note, time: datetime | None) -> None:
        if isinstance(note, ev.WholeOutput) and note.file in self._spilled:
            _annotate([self._spilled[note.file]], note)
        elif calls := self._calls_with(note.call_id or ""):
            _annotate(calls, note)
            # The runtime reports the end of a tool of ours later, and not always in order.
            if isinstance(note, ev.WholeOutput) and note.images is not None:
                calls[0].ended = calls[0].ended or time
        else:
            self._notes.append(note)

    # Its requests

    @_apply.register
    def _request_started(self, started: ev.RequestStarted, time: datetime | None) -> None:
        self._counts.started += 1
        self._request_began = time

    @_apply.register
    def _request_finished(self, finished: ev.RequestFinished, time: datetime | None) -> None:
        self._counts.succeeded += finished.outcome == "success"
        self._counts.failed += finished.outcome in ("error", "rejected") and not self._is_replay

    @_apply.register
    def _request_failed(self, failed: ev.RequestFailed, time: datetime | None) -> None:
        if self._is_replay:  # That is only how the engine stops one.
            return
        self.failures.append(
            ModelFailure(
                model=failed.model, status_code=failed.status_code, message=failed.error_message
            )
        )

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

    def _speak(self, role: str, content: str, time: datetime | None) -> Turn:
        if time and self._last_spoken and time < self._last_spoken:
            self.gaps.append("Messages arrived out of order")
        self._last_spoken = time or self._last_spoken
        return self._add_turn(role, content, time)

    def _add_turn(
        self, role: str, content: str, time: datetime | None, kind: str | None = None
    ) -> Turn:
        turn = Turn(
            role=role, content=content, tool_calls=[], started_at=timestamp(time), kind=kind
        )
        self.turns.append(turn)
        return turn

    def _finish(self, limit_reached: str | None) -> None:
        self._expect_message()
        for call, held, time in self._held_calls:
            if call.completed is None:
                self._complete(call, held.completed, time)
                if call.request.name == SKILL_TOOL and held.completed.success:
                    # The runtime reports an invocation only once the call has been let go.
                    self._skill(ev.SkillInvoked(build_call(call).arguments["skill"]), time)
        self._close_reply()
        for note in self._notes:
            if calls := self._calls_with(note.call_id or ""):
                _annotate(calls, note)
        for turn, call in self._tool_turns:
            turn.content = f"[{call.request.name}] {call.model_view or ''}"
        for reply in self._replies:
            for call in reply.calls:
                if call.completed is None and not call.admitted:
                    call.denial = call.denial or limit_reached
                reply.turn.tool_calls.append(made := build_call(call))
                for gap in made.capture_errors or ():
                    self.gaps.append(
                        OF_A_CALL.format(name=made.name, call_id=made.call_id, gap=gap)
                    )
        self.gaps += self._missing()

    def _missing(self) -> list[str]:
        counts = self._counts
        skill_calls = sum(
            call.name == SKILL_TOOL and bool(call.success)
            for turn in self.turns
            for call in turn.tool_calls
        )
        checks = {
            "A model request was cut off, so its usage is unknown": not self.usage_is_whole,
            "A model reply is missing": len(self._replies) < counts.succeeded,
            "The prompt is missing, or came late": self._replies and self.turns[0].role != "user",
            "Messages arrived out of order": not self._rounds.are_in_order,
            "The system prompt is missing": self._replies and self.system_prompt is None,
            "A failed model request was not described": len(self.failures) < counts.failed,
            "A skill was loaded, but its invocation was not reported": len(self.skills)
            < skill_calls,
        }
        return [message for message, applies in checks.items() if applies]


def _annotate(calls: list[CallState], note: _Note) -> None:
    """Of calls that share an id, each has its turn with the limits, and only the first runs."""
    in_line = next((call for call in calls if not call.admitted and not call.denial), calls[0])
    runs = [call for call in calls if not call.is_displaced]
    match note:
        case ev.Admitted():
            in_line.admitted = True
        case ev.Injected(error=error):
            next(
                (call for call in reversed(calls) if call.admitted), in_line
            ).injected_error = error
        case ev.Refused(reason=reason):
            in_line.denial = reason
        case Permission(decision="denied", reason=reason):
            for call in runs:
                call.denial = reason
        case ev.ArgumentsUsed(arguments=arguments):
            for call in runs:
                call.arguments_used = arguments
        case ev.WholeOutput():
            if without := [call for call in runs if call.whole is None]:
                without[0].whole = note

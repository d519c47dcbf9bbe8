"""Answers one session's model requests from recorded runs, for as long as those hold."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from aitest_engine.callbacks import in_thread
from aitest_engine.capture import events as ev
from aitest_engine.capture.outputs import read_spilled, spill_file
from aitest_engine.capture.transcript import Transcript
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import HELD_ENDINGS, OutOfDate, RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.models.protocol import Inputs, MessageInFlight, Origin, Route
from aitest_engine.models.replay.advice import RECORD_AGAIN
from aitest_engine.models.replay.call_order import CallOrder
from aitest_engine.models.replay.differences import Outputs
from aitest_engine.models.replay.fresh_values import Pair
from aitest_engine.models.replay.hook_texts import HookTexts
from aitest_engine.models.replay.input_diffs import most_alike, texts_of_inputs
from aitest_engine.models.replay.objections import objection_to
from aitest_engine.models.replay.placeholders import Placeholders, SecretUnavailable
from aitest_engine.models.replay.randomness import has_values
from aitest_engine.models.replay.recorded import (
    model_of,
    searched_for_tools,
    span_of,
    told_by_tools_and_hooks,
)
from aitest_engine.models.replay.recording import RecordedRun
from aitest_engine.models.replay.replies import Track
from aitest_engine.models.replay.starting_files import StartingFiles
from aitest_engine.models.replay.times import Span
from aitest_engine.models.replay.tool_effects import changed_effect, read_only_tools
from aitest_engine.models.replay.translation import Translation
from aitest_engine.models.stand_in import StandIn, stand_in_route
from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_evidence import EvalResult, ToolCall, redacted

_AFTER_DRIFT = "An earlier message of this conversation could not be replayed."
_HOOK_CHANGED = "What a hook tells the model has changed."
_AGAIN = (
    "A second pass is enough: give the evidence of this one to --aitest-replay, or to Recording,"
    " and it goes live from its start."
)
_TOO_LATE = f"A conversation cannot go live after a message of it was replayed. {_AGAIN}"
_SECOND_PASS = f"A run cannot go live once it has begun. {_AGAIN}"


def drift(message: str) -> RunStopped:
    return RunStopped("replay_drift", message)


class RecordingPlayer(StandIn):
    source = "replay"
    orders_calls = True

    _message: MessageInFlight
    _inputs: Inputs
    _outputs: Outputs
    _order: CallOrder
    _read_only: dict[str, bool]
    _expected: EvalResult | None
    _hooks: HookTexts

    def __init__(
        self, agent: AgentConfig, redactor: Redactor, first: RecordedRun, *, live_if_changed: bool
    ) -> None:
        self._agent, self._live_if_changed = agent, live_if_changed
        self._ignore = [re.compile(pattern) for pattern in agent.replay_ignore]
        self._placeholders = Placeholders(redactor)
        self._translation = Translation(self._placeholders)
        self._recorded: RecordedRun | None = None
        self.expect(first)
        self._conversation = first.conversation
        self._playing: EvalResult | None = None
        self._starting_files: list[StartingFiles] = []
        self._last_ended = 0.0
        self._tracks: dict[str | None, Track] = {}
        self._unstarted: dict[str | None, list[Track]] = {}

    def expect(self, recorded: RecordedRun) -> None:
        """A live result is played as it would be saved, so that its secrets become today's."""
        if recorded is self._recorded:
            return
        self._recorded = recorded
        self._expected, self._suites_span = None, recorded.span
        if recorded.result is not None:
            self._placeholders.remember(recorded.result)
            self._expected = redacted(recorded.result)

    def route(self, token: str | None) -> Route:
        route = stand_in_route(self._agent, model_of(self._expected, self._agent.model))
        route = replace(route, charges_reported=True)  # A recording has each reply's, if any.
        if any(map(searched_for_tools, self._conversation)):
            # Only hosted Copilot turns it on by itself, and it may have had more tools to count.
            search = {"enabled": True, "defer_threshold": 1}
            return replace(route, options={**route.options, "tool_search": search})
        return route

    def limits(self, agent: AgentConfig) -> AgentConfig:
        """A replay costs nothing, so its cost limit holds only where it ended the recording."""
        ended = self._expected is not None and self._expected.stop_reason == "cost_budget_exceeded"
        return agent if ended or agent.max_cost_usd is None else replace(agent, max_cost_usd=None)

    def begin(self, inputs: Inputs, message: MessageInFlight) -> None:
        if objection := objection_to(
            self._expected, self._playing, self._agent, inputs, self._translation
        ):
            cause, remedy, diffs = objection
            if self._live_if_changed and self._playing is None:
                raise OutOfDate("replay_drift", cause)
            raise drift(f"{cause} {_TOO_LATE if self._live_if_changed else remedy}{diffs}")
        recorded = self._playing = self._expected
        assert recorded is not None
        self._message, self._inputs = message, inputs
        self._outputs = Outputs(self._translation, self._ignore, inputs.workspace)
        self._read_only = read_only_tools(recorded)
        self._order = CallOrder(recorded, message)
        self._begin_values(recorded)
        self._hooks = HookTexts(recorded, message.log, self._translation, self._outputs)
        self._tracks = {None: Track(recorded, "the agent")}
        self._unstarted = defaultdict(list)  # By the call that starts each.
        for _, parent in recorded.walk():
            for child in parent.subagent_invocations:
                if child.result is not None:
                    label = f"the subagent {child.name!r}"
                    track = Track(child.result, label, _reading_call(parent, child.agent_id))
                    self._unstarted[child.invocation_id].append(track)

    def _begin_values(self, recorded: EvalResult) -> None:
        """Say which values are fixed, and when each of the two runs took place."""
        inputs, started = self._inputs, self._message.started_at.timestamp()
        then = span_of(recorded) or self._suites_span
        now = Span(started, started, time.localtime().tm_gmtoff)
        fixed = texts_of_inputs(inputs, self._agent)
        self._translation.values.begin(fixed, told_by_tools_and_hooks(recorded), then, now)
        self._starting_files.append(StartingFiles(inputs.folders, self._last_ended, started, then))

    def ending(self, stopped: RunStopped | None) -> RunStopped | None:
        try:
            stopped = self._drift_at_the_end(stopped) or stopped
        except Exception as error:  # Or a run that was never compared would pass.
            stopped = drift(f"The run could not be compared with its recording: {error!r}.")
        self._message.log.add(*map(ev.Event, self._translation.values.take_replacements()))
        self._last_ended = time.time()
        if stopped and stopped.reason == "replay_drift" and self._live_if_changed:
            return drift(f"{stopped.message}\n{_SECOND_PASS}")
        return stopped

    def why_no_more(self, stopped: RunStopped | None) -> RunStopped | None:
        return drift(_AFTER_DRIFT) if stopped and stopped.reason == "replay_drift" else None

    def _drift_at_the_end(self, stopped: RunStopped | None) -> RunStopped | None:
        assert self._playing is not None
        then = (
            self._playing.stop_reason if self._playing.stop_reason in HELD_ENDINGS else "completed"
        )
        now = stopped.reason if stopped else "completed"
        if now != then and now in ("completed", "timeout", *HELD_ENDINGS):
            cause = f" {stopped.message}" if stopped else ""
            return drift(f"The run ended with {now}, and its recording with {then}.{cause}")
        if now != then:  # It failed, and its own error says why.
            return None
        for track in self._tracks_to_finish(now):
            if track.played < len(track.turns):
                return drift(
                    f"The run ended earlier than its recording: {track.label} used"
                    f" {track.played} of its {len(track.turns)} replies."
                )
        if now == "completed":
            changed = self._hooks.difference()
        else:
            started = {agent_id: track.recorded for agent_id, track in self._tracks.items()}
            changed = self._hooks.difference_so_far(started)
        if changed := changed or self._fixed_value(self._translation.values.take_unproven()):
            return drift(f"{_HOOK_CHANGED}\n{changed}")
        return None

    def _tracks_to_finish(self, ending: str) -> list[Track]:
        """How far subagents get before we end a run is a matter of timing."""
        if ending != "completed":
            return [self._tracks[None]] if ending == "stopped" else []
        return [*self._tracks.values(), *chain.from_iterable(self._unstarted.values())]

    def _fixed_value(self, pairs: list[Pair]) -> str | None:
        objections = (files.objection(pairs) for files in self._starting_files if pairs)
        return next(filter(None, objections), None)

    async def _fixed_among_the_latest(self) -> str | None:
        pairs = self._translation.values.take_unproven()
        return await in_thread(self._fixed_value, pairs) if pairs else None

    async def before_call(self, request: Mapping[str, Any], agent_id: str | None) -> None:
        if changed := changed_effect(self._read_only, request):
            raise drift(f"{changed} {RECORD_AGAIN}")
        await self._order.wait_for_turn(request.get("toolCallId"), agent_id)

    async def reply_to(self, request: ModelRequest, origin: Origin) -> Reply:
        if origin.agent_id not in self._tracks:
            if not (waiting := self._unstarted.get(origin.call_id)):
                raise drift(f"The subagent {origin.agent_name!r} ran, but not in the recording.")
            self._tracks[origin.agent_id] = waiting.pop(0)
        track = self._tracks[origin.agent_id]
        assert self._playing is not None
        is_first = origin.agent_id is None and not track.played
        if is_first and has_values(told_by_tools_and_hooks(self._playing)):
            await in_thread(self._starting_files[-1].keep_some)
        await self._check_calls(track, origin.agent_id)
        self._hooks.pair_up()
        if changed := await self._fixed_among_the_latest():
            raise drift(f"{_HOOK_CHANGED}\n{changed}")
        if track.played == len(track.turns):
            raise drift(
                f"The run went on for longer than its recording: {track.label} needed more than"
                f" its {track.played} replies."
            )
        if track.read_by and track.played == len(track.turns) - 1:
            await self._until_started(track.read_by)
        track.first_event = len(self._message.log.events)
        self._pair_up_texts(track, request)
        self._order.expect(track.turns[track.played].tool_calls, origin.agent_id)
        try:
            return track.next_reply(request, self._translation)
        except SecretUnavailable as error:
            raise drift(str(error)) from None

    def _pair_up_texts(self, track: Track, request: ModelRequest) -> None:
        """Find today's for each text with a secret that the model was shown, but not by a tool."""
        for then in map(self._translation.text, track.told_before_next_reply()):
            if "[REDACTED:" in then:
                told = (each.text for each in request.messages if each.role in ("user", "system"))
                self._placeholders.shown(then, most_alike(then, [request.system_prompt, *told]))

    async def _until_started(self, call_id: str) -> None:
        """A subagent that ended any sooner would notify its parent, unlike in the recording."""
        message = self._message

        def is_over() -> bool:
            starts = message.log.payloads(ev.ToolStarted)
            return message.is_halted or any(start.tool_call_id == call_id for start in starts)

        await message.log.wait_until(is_over)

    async def _check_calls(self, track: Track, agent_id: str | None) -> None:
        if not track.pending:
            return
        calls = await self._calls_made(track, agent_id)
        for index, then in enumerate(track.pending):
            if index == len(calls):
                raise drift(f"The runtime did not make the recorded call of {then.name}.")
            difference = self._outputs.difference(then, calls[index])
            if difference := difference or await self._fixed_among_the_latest():
                arguments = self._translation.redactor.text(repr(calls[index].arguments))
                raise drift(
                    f"A tool's result is not what the model saw: {then.name} with"
                    f" {arguments:.200}, in reply {track.played} of {track.label}.\n{difference}"
                    + self._order.note_on_overlap(then)
                )

    async def _calls_made(self, track: Track, agent_id: str | None) -> list[ToolCall]:
        """Today's calls for the latest reply, captured just as the recorded ones were."""
        log = self._message.log

        def own_events() -> list[ev.Event]:
            return [e for e in log.events[track.first_event :] if e.agent_id == agent_id]

        def endings() -> list[ev.ToolCompleted]:
            return [e.payload for e in own_events() if isinstance(e.payload, ev.ToolCompleted)]

        await log.catch_up(lambda: len(endings()) >= len(track.pending))
        events = own_events()
        if any(map(spill_file, endings())):
            events += await in_thread(read_spilled, events, self._inputs.large_outputs)
        return [call for turn in Transcript(events, None).turns for call in turn.tool_calls]


def _reading_call(parent: EvalResult, agent_id: str | None) -> str | None:
    """The first call with which `parent` got the answer of this background subagent."""
    for call in parent.tool_calls_for("read_agent"):
        if call.arguments.get("agent_id") == agent_id and "status: running" not in str(call.result):
            return call.call_id
    return None

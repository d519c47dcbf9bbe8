"""Answers one session's model requests from recorded runs, for as long as those hold."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from aitest_engine.callbacks import in_thread
from aitest_engine.capture import events as ev
from aitest_engine.capture.outputs import read_spilled, spill_file
from aitest_engine.capture.transcript import Transcript
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import HELD_ENDINGS, RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.models.protocol import Inputs, MessageInFlight, Origin, Route
from aitest_engine.models.replay.differences import Outputs
from aitest_engine.models.replay.placeholders import Placeholders, SecretUnavailable
from aitest_engine.models.replay.recorded import folders_of, prompt_of
from aitest_engine.models.replay.recording import RecordedRun
from aitest_engine.models.replay.replies import Track
from aitest_engine.models.replay.translation import Translation
from aitest_engine.models.replay.validity import mismatch, refusal
from aitest_engine.models.stand_in import StandIn, stand_in_route
from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_evidence import EvalResult, ToolCall, redacted
from aitest_evidence.redaction.redactor import PLACEHOLDER

_STAMP = re.compile(r"<current_datetime>[^<]*")
_RECORD_AGAIN = (
    "Record it again, or let changed runs go live: Harness(live_if_changed=True), or"
    " --aitest-live-if-changed in pytest."
)
_REMEDY = "If the change is meant, record again. If it differs on every run, use replay_ignore."
_TOO_LATE = (
    "A conversation cannot go live after a message of it was replayed. In a second pass, with this"
    " run's evidence as the recording, it goes live from its first message."
)
_SECOND_PASS = (
    "A run cannot go live once it has begun. A second pass is enough: with this run's evidence as"
    " the recording, it goes live."
)


def drift(message: str) -> RunStopped:
    return RunStopped("replay_drift", message)


class OutOfDate(RunStopped):
    """The recording does not hold, and since nothing has been sent, the run can still go live."""


class RecordingPlayer(StandIn):
    source = "replay"

    _message: MessageInFlight
    _inputs: Inputs
    _outputs: Outputs
    _expected: EvalResult | None
    _recorded_hooks: list[str]

    def __init__(
        self, agent: AgentConfig, redactor: Redactor, first: RecordedRun, *, live_if_changed: bool
    ) -> None:
        self._agent, self._live_if_changed = agent, live_if_changed
        self._ignore = [re.compile(pattern) for pattern in agent.replay_ignore]
        self._placeholders = Placeholders(redactor)
        self._translation = Translation(self._placeholders)
        self.expect(first)
        self._playing: EvalResult | None = None
        self._tracks: dict[str | None, Track] = {}
        self._unstarted: dict[str | None, list[Track]] = {}

    def expect(self, recorded: RecordedRun) -> None:
        """A live result is played as it would be saved, so that its secrets become today's."""
        self._expected = None
        if recorded.result is not None:
            self._placeholders.remember(recorded.result)
            self._expected = redacted(recorded.result)

    def route(self, token: str | None) -> Route:
        model = self._agent.model
        # Where Copilot chose the model, its choice also decided which tools were built in.
        if model in (None, "auto") and self._expected is not None:
            model = self._expected.model_used
        return stand_in_route(self._agent, model)

    def limits(self, agent: AgentConfig) -> AgentConfig:
        """A replay costs nothing, so its cost limit holds only where it ended the recording."""
        ended = self._expected is not None and self._expected.stop_reason == "cost_budget_exceeded"
        return agent if ended or agent.max_cost_usd is None else replace(agent, max_cost_usd=None)

    def begin(self, inputs: Inputs, message: MessageInFlight) -> None:
        if objection := self._objection(inputs):
            if not self._live_if_changed:
                raise drift(f"{objection} {_RECORD_AGAIN}")
            if self._playing is not None:
                raise drift(f"{objection} {_TOO_LATE}")
            raise OutOfDate("replay_drift", objection)
        recorded = self._playing = self._expected
        assert recorded is not None
        self._message, self._inputs = message, inputs
        self._outputs = Outputs(self._translation, self._ignore, inputs.workspace)
        turns = (turn for _, run in recorded.walk() for turn in run.turns)
        self._recorded_hooks = [turn.content for turn in turns if turn.role == "hook"]
        self._tracks = {None: Track(recorded, "the agent")}
        self._unstarted = defaultdict(list)  # By the call that starts each.
        for _, parent in recorded.walk():
            for child in parent.subagent_invocations:
                if child.result is not None:
                    label = f"the subagent {child.name!r}"
                    track = Track(child.result, label, _reading_call(parent, child.agent_id))
                    self._unstarted[child.invocation_id].append(track)

    def _objection(self, inputs: Inputs) -> str | None:
        """Take in a message's inputs, and say why its recording cannot answer it."""
        recorded, translation, prompt = self._expected, self._translation, inputs.prompt
        if (refused := refusal(recorded)) or recorded is None:
            return refused
        translation.begin(prompt.text, folders_of(recorded), inputs.folders)
        self._placeholders.shown(translation.text(prompt_of(recorded)), prompt.text)
        then, now = prompt_of(recorded), translation.redactor.text(prompt.text)
        instructions = (recorded.configuration or {}).get("instructions")
        self._placeholders.shown(str(instructions or ""), self._agent.instructions or "")
        digests = self._digests(inputs, recorded.input_digests or {})
        if self._ignore and self._masked(translation.text(then)) == self._masked(now):
            digests = {**digests, "prompt": (recorded.input_digests or {}).get("prompt", "")}
            translation.learn(then, now, self._ignore)
        names = prompt.attachment_names
        changed = mismatch(recorded, self._playing, self._agent, digests, inputs.tool_names, names)
        return changed or self._placeholders.objection(recorded)

    def _digests(self, inputs: Inputs, recorded: Mapping[str, str]) -> dict[str, str]:
        """Today's, but the recorded one where only the knowledge of what is secret differs."""
        digests = dict(inputs.digests)
        if changed := [key for key in digests if recorded.get(key, digests[key]) != digests[key]]:
            for redact in self._placeholders.recorded_redactions():
                again = inputs.digests_with(redact, changed)
                digests |= {key: again[key] for key in changed if again[key] == recorded[key]}
        return digests

    def _masked(self, text: str) -> str:
        for pattern in (_STAMP, *self._ignore):
            text = pattern.sub(lambda match: "<ignored>" * bool(match[0]), text)
        return PLACEHOLDER.sub("[REDACTED:]", text)

    def ending(self, stopped: RunStopped | None) -> RunStopped | None:
        stopped = self._drift_at_the_end(stopped) or stopped
        if stopped and stopped.reason == "replay_drift" and self._live_if_changed:
            return drift(f"{stopped.message}\n{_SECOND_PASS}")
        return stopped

    def _drift_at_the_end(self, stopped: RunStopped | None) -> RunStopped | None:
        assert self._playing is not None
        then = (
            self._playing.stop_reason if self._playing.stop_reason in HELD_ENDINGS else "completed"
        )
        now = stopped.reason if stopped else "completed"
        if now != then and now in ("completed", "timeout", *HELD_ENDINGS):
            cause = f" {stopped.message}" if stopped else ""
            return drift(f"The run ended with {now}, and its recording with {then}.{cause}")
        unstarted = (track for tracks in self._unstarted.values() for track in tracks)
        for track in (*self._tracks.values(), *unstarted):
            if now == "completed" and track.played < len(track.turns):
                return drift(
                    f"The run ended earlier than its recording: {track.label} used"
                    f" {track.played} of its {len(track.turns)} replies."
                )
        if now == "completed" and (changed := self._changed_hook_text()):
            return drift(f"What a hook tells the model has changed: {changed:.300}")
        return None

    def _hook_texts(self) -> tuple[list[str], list[str]]:
        """The recorded ones, and today's so far."""
        hooks = self._message.log.payloads(ev.HookEnded)
        then = list(map(self._translation.text, self._recorded_hooks))
        return then, [text for hook in hooks for text in hook.texts()]

    def _changed_hook_text(self) -> str | None:
        then, now = self._hook_texts()
        now = list(map(self._translation.redactor.text, now))
        return min({*map(self._masked, then)} ^ {*map(self._masked, now)}, default=None)

    async def reply_to(self, request: ModelRequest, origin: Origin) -> Reply:
        if origin.agent_id not in self._tracks:
            if not (waiting := self._unstarted.get(origin.call_id)):
                raise drift(f"The subagent {origin.agent_name!r} ran, but not in the recording.")
            self._tracks[origin.agent_id] = waiting.pop(0)
        track = self._tracks[origin.agent_id]
        await self._check_calls(track, origin.agent_id)
        if track.played == len(track.turns):
            raise drift(
                f"The run went on for longer than its recording: {track.label} needed more than"
                f" its {track.played} replies."
            )
        if track.read_by and track.played == len(track.turns) - 1:
            await self._until_started(track.read_by)
        track.first_event = len(self._message.log.events)
        self._pair_up_texts(track, request)
        try:
            return track.next_reply(request, self._translation)
        except SecretUnavailable as error:
            raise drift(str(error)) from None

    def _pair_up_texts(self, track: Track, request: ModelRequest) -> None:
        """Find today's for each text with a secret that the model was shown, but not by a tool."""
        for then in map(self._translation.text, track.told_before_next_reply()):
            if "[REDACTED:" in then:
                told = (each.text for each in request.messages if each.role in ("user", "system"))
                self._placeholders.shown(then, _most_alike(then, [request.system_prompt, *told]))
        if any("[REDACTED:" in text for text in self._recorded_hooks):
            for then, now in zip(*self._hook_texts(), strict=False):
                self._placeholders.shown(then, now)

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
            if difference := self._outputs.difference(then, calls[index]):
                arguments = self._translation.redactor.text(repr(calls[index].arguments))
                raise drift(
                    f"A tool's result is not what the model saw: {then.name} with"
                    f" {arguments:.200}, in reply {track.played} of {track.label}.\n{difference}\n"
                    + _REMEDY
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


def _most_alike(text: str, others: list[str]) -> str:
    """The one with the most lines in common and, of those, the nearest in length."""
    lines = set(text.splitlines())
    return max(
        others, key=lambda it: (len(lines.intersection(it.splitlines())), -abs(len(it) - len(text)))
    )


def _reading_call(parent: EvalResult, agent_id: str | None) -> str | None:
    """The first call with which `parent` got the answer of this background subagent."""
    for call in parent.tool_calls_for("read_agent"):
        if call.arguments.get("agent_id") == agent_id and "status: running" not in str(call.result):
            return call.call_id
    return None

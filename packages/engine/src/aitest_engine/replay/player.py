"""Answers one session's model requests from recorded runs, for as long as those hold."""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from aitest_engine.capture import events as ev
from aitest_engine.capture.outputs import read_spilled, spill_file
from aitest_engine.capture.transcript import Transcript
from aitest_engine.config import CopilotEval
from aitest_engine.errors import LIMITS, RunStopped
from aitest_engine.guards.redaction import REDACTION_MARK, Redactor
from aitest_engine.replay.outputs import Outputs
from aitest_engine.replay.recorded import folders_of, prompt_of
from aitest_engine.replay.recording import Cue
from aitest_engine.replay.replies import Track
from aitest_engine.replay.translation import Translation
from aitest_engine.replay.validity import mismatch, refusal
from aitest_engine.wire.messages import ModelRequest, Reply
from aitest_engine.wire.stand_in import Origin, StandIn
from aitest_evidence import EvalResult, ToolCall

if TYPE_CHECKING:
    from aitest_engine.session.prompt import Prompt
    from aitest_engine.session.run import Run
    from aitest_engine.session.setup import Setup

_STAMP = re.compile(r"<current_datetime>[^<]*")


def drift(message: str) -> RunStopped:
    return RunStopped("replay_drift", message)


class Player:
    _run: Run
    _setup: Setup
    _outputs: Outputs

    def __init__(self, agent: CopilotEval, redactor: Redactor, cue: Cue) -> None:
        self.responder = StandIn(self._answer)
        self.cue = cue
        """For the message in flight."""
        self._agent = agent
        self._ignore = [re.compile(pattern) for pattern in agent.replay_ignore]
        self._translation = Translation(redactor)
        self._playing: EvalResult | None = None
        self._tracks: dict[str | None, Track] = {}
        self._unstarted: dict[str | None, list[Track]] = {}

    @property
    def model(self) -> str | None:
        """Where Copilot chose the model, its choice also decided which tools were built in."""
        if self._agent.model in (None, "auto") and self.cue.result:
            return self.cue.result.model_used
        return self._agent.model

    @property
    def limits(self) -> CopilotEval:
        """A replay costs nothing, so its cost limit holds only where it ended the recording."""
        ended = self.cue.result and self.cue.result.stop_reason == "cost_budget_exceeded"
        if ended or self._agent.max_cost_usd is None:
            return self._agent
        return replace(self._agent, max_cost_usd=None)

    def objection(
        self,
        prompt: Prompt,
        folders: Mapping[str, str],
        digests: Mapping[str, str],
        tools: Collection[str],
    ) -> str | None:
        """Take in a message's inputs, and say why the cue cannot answer it."""
        recorded, translation = self.cue.result, self._translation
        if (refused := refusal(recorded)) or recorded is None:
            return refused
        translation.begin(prompt.text, folders_of(recorded), folders)
        then, now = prompt_of(recorded), translation.redactor.text(prompt.text)
        if self._ignore and self._lasting(translation.text(then)) == self._lasting(now):
            digests = {**digests, "prompt": (recorded.input_digests or {}).get("prompt", "")}
            translation.learn(then, now, self._ignore)
        names = prompt.attachment_names
        return mismatch(recorded, self._playing, self._agent, digests, tools, names)

    def _lasting(self, text: str) -> str:
        for pattern in (_STAMP, *self._ignore):
            text = pattern.sub(lambda match: "<ignored>" * bool(match[0]), text)
        return text

    def begin(self, run: Run, setup: Setup) -> None:
        """Play the cue, to which there was no objection."""
        recorded = self._playing = self.cue.result
        assert recorded is not None
        self._run, self._setup = run, setup
        self._outputs = Outputs(self._translation, self._ignore, setup.workspace)
        self._tracks = {None: Track(recorded, "the agent")}
        self._unstarted = defaultdict(list)  # By the call that starts each.
        for _, parent in recorded.walk():
            for child in parent.subagent_invocations:
                if child.result:
                    label = f"the subagent {child.name!r}"
                    track = Track(child.result, label, _reading_call(parent, child.agent_id))
                    self._unstarted[child.invocation_id].append(track)

    def ending(self, stopped: RunStopped | None) -> RunStopped | None:
        """Why a run that was played has ended: as it seems, or by drift."""
        assert self._playing is not None
        then = self._playing.stop_reason if self._playing.stop_reason in LIMITS else "completed"
        now = stopped.reason if stopped else "completed"
        if now != then and now in ("completed", "timeout", *LIMITS):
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
        return stopped

    def _changed_hook_text(self) -> str | None:
        assert self._playing is not None
        turns = (turn for _, run in self._playing.walk() for turn in run.turns)
        then = [self._translation.text(turn.content) for turn in turns if turn.role == "hook"]
        hooks = (e.payload for e in self._run.events if isinstance(e.payload, ev.HookEnded))
        now = [self._translation.redactor.text(text) for hook in hooks for text in hook.texts()]
        return min({*map(self._lasting, then)} ^ {*map(self._lasting, now)}, default=None)

    async def _answer(self, request: ModelRequest, origin: Origin) -> Reply:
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
        track.first_event = len(self._run.events)
        return track.next_reply(request, self._translation)

    async def _until_started(self, call_id: str) -> None:
        """A subagent that ended any sooner would notify its parent, unlike in the recording."""
        run = self._run

        def is_over() -> bool:
            starts = (e.payload for e in run.events if isinstance(e.payload, ev.ToolStarted))
            return run.halted.is_set() or any(start.tool_call_id == call_id for start in starts)

        while not is_over():
            await run.catch_up(is_over)

    async def _check_calls(self, track: Track, agent_id: str | None) -> None:
        if not track.pending:
            return
        calls = await self._calls_made(track, agent_id)
        for index, then in enumerate(track.pending):
            if index == len(calls):
                raise drift(f"The runtime did not make the recorded call of {then.name}.")
            if difference := self._outputs.difference(then, calls[index]):
                arguments = repr(self._translation.redactor.value(calls[index].arguments, "", []))
                raise drift(
                    f"A tool's result is not what the model saw: {then.name} with"
                    f" {arguments:.200}, in reply {track.played} of {track.label}.\n{difference}\n"
                    + _remedy(calls[index])
                )

    async def _calls_made(self, track: Track, agent_id: str | None) -> list[ToolCall]:
        """Today's calls for the latest reply, captured just as the recorded ones were."""
        run = self._run

        def own_events() -> list[ev.Event]:
            return [e for e in run.events[track.first_event :] if e.agent_id == agent_id]

        def endings() -> list[ev.ToolCompleted]:
            return [e.payload for e in own_events() if isinstance(e.payload, ev.ToolCompleted)]

        await run.catch_up(lambda: len(endings()) >= len(track.pending))
        events = own_events()
        if any(map(spill_file, endings())):
            events += await asyncio.to_thread(list, read_spilled(events, self._setup.large_outputs))
        return [call for turn in Transcript(events, None).turns for call in turn.tool_calls]


def _reading_call(parent: EvalResult, agent_id: str | None) -> str | None:
    """The first call with which `parent` got the answer of this background subagent."""
    for call in parent.tool_calls_for("read_agent"):
        if call.arguments.get("agent_id") == agent_id and "status: running" not in str(call.result):
            return call.call_id
    return None


def _remedy(call: ToolCall) -> str:
    if absent := REDACTION_MARK.search(repr(call.arguments)):
        return f"The call had the secret {absent[0]}, which this run does not have. Set it."
    return "If the change is meant, record again. If it differs on every run, use replay_ignore."

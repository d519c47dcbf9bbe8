"""Sham models, which do not do the work. A test that still passes does not check for it."""

from __future__ import annotations

from dataclasses import replace

from aitest_engine.config.fields import AgentConfig
from aitest_engine.config.interventions import Fault
from aitest_engine.guards.redaction import Redactor
from aitest_engine.models.protocol import Inputs, MessageInFlight, Origin, Route
from aitest_engine.models.replay.placeholders import Placeholders
from aitest_engine.models.replay.recorded import folders_of, model_of
from aitest_engine.models.replay.recording import RecordedRun
from aitest_engine.models.replay.replies import as_billed
from aitest_engine.models.replay.translation import Translation
from aitest_engine.models.stand_in import StandIn, stand_in_route
from aitest_engine.wire.messages import Call, ModelRequest, Reply
from aitest_evidence import ToolCall
from aitest_evidence.mapping import map_text

_DONE = "Done."


class ShamPlayer(StandIn):
    """No tool runs, and nothing is compared with the recording, so it never ends in drift."""

    source = "replay"

    def __init__(self, agent: AgentConfig, redactor: Redactor, first: RecordedRun) -> None:
        self._agent, self._recorded = agent, first
        self._translation = Translation(Placeholders(redactor))
        self._replies: list[Reply] = []
        self._last = Reply(text=_DONE)

    def expect(self, recorded: RecordedRun) -> None:
        self._recorded = recorded

    def route(self, token: str | None) -> Route:
        route = stand_in_route(self._agent, model_of(self._recorded.result, self._agent.model))
        return replace(route, charges_reported=True)

    def limits(self, agent: AgentConfig) -> AgentConfig:
        return replace(agent, max_cost_usd=None)

    def begin(self, inputs: Inputs, message: MessageInFlight) -> None:
        result, sham = self._recorded.result, self._recorded.sham
        self._replies, self._last = [], Reply(text=_DONE)
        if result is None:
            return
        # With the recorded tokens, or a check such as `total_tokens > 0` would catch every sham.
        turns = [turn for turn in result.turns if turn.role == "assistant"]
        self._last = replace(as_billed(result, len(turns) - 1), text=_DONE)
        if sham == "idle":
            return
        self._translation.begin(inputs.prompt.text, folders_of(result), inputs.folders)
        for index, turn in enumerate(turns):
            if calls := tuple(map(self._call, turn.tool_calls)):
                self._replies.append(replace(as_billed(result, index), calls=calls))
        if sham == "claiming" and result.final_response:
            self._last = replace(self._last, text=self._translation.text(result.final_response))

    def _call(self, recorded: ToolCall) -> Call:
        return Call(recorded.name, map_text(recorded.arguments, self._translation.text))

    async def reply_to(self, request: ModelRequest, origin: Origin) -> Reply:
        return self._replies.pop(0) if self._replies else self._last

    def fault(self, tool: str) -> str | None:
        return Fault.error

"""Chooses the model of one conversation. It is a replay as a whole, or not at all."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import OutOfDate, RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.models.live import LiveModel
from aitest_engine.models.protocol import Model
from aitest_engine.models.replay.recording import RecordedRun
from aitest_engine.models.replay.validity import refusal
from aitest_engine.models.scripted import ScriptPlayer
from aitest_engine.wire.script import ScriptedModel

if TYPE_CHECKING:
    from aitest_engine.models.replay.player import RecordingPlayer
    from aitest_engine.models.replay.shams import ShamPlayer


def _player_of(
    agent: AgentConfig, redactor: Redactor, first: RecordedRun, *, live_if_changed: bool
) -> RecordingPlayer | ShamPlayer | None:
    # Here, so that a command with no replay starts sooner.
    from aitest_engine.models.replay.player import RecordingPlayer
    from aitest_engine.models.replay.shams import ShamPlayer

    if first.sham:
        return ShamPlayer(agent, redactor, first)
    if live_if_changed and any(map(refusal, (first.result, *first.conversation))):
        return None
    return RecordingPlayer(agent, redactor, first, live_if_changed=live_if_changed)


class ModelChoice:
    def __init__(
        self,
        agent: AgentConfig,
        redactor: Redactor,
        first: RecordedRun | None,
        *,
        live_if_changed: bool,
    ) -> None:
        """`first` is what is on record for the first message; None outside a replay."""
        self._agent = agent
        self._player = first and _player_of(agent, redactor, first, live_if_changed=live_if_changed)

    def new_model(self) -> Model:
        """The model for a new session."""
        if self._player:
            return self._player
        provider = self._agent.provider
        if isinstance(provider, ScriptedModel):
            return ScriptPlayer(self._agent, provider)
        return LiveModel(self._agent)

    def expect(self, recorded: RecordedRun | None) -> None:
        """Take what is on record for the next message."""
        if self._player and recorded:
            self._player.expect(recorded)

    def leaves_replay(self, stopped: RunStopped | None) -> bool:
        """Whether a message that stopped for this reason is to start anew, in a live session."""
        if isinstance(stopped, OutOfDate):
            self._player = None
        return isinstance(stopped, OutOfDate)

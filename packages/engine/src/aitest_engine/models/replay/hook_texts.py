"""What hooks told the model in one recorded message, and what they tell it today."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from aitest_engine.capture import events as ev
from aitest_engine.capture.log import EventLog
from aitest_engine.capture.transcript import Transcript
from aitest_engine.models.replay.differences import Outputs
from aitest_engine.models.replay.recorded import turns_of_hooks
from aitest_engine.models.replay.translation import Translation
from aitest_evidence import EvalResult, Turn


class HookTexts:
    """They are compared only at the end, since parallel calls set off their hooks in any order."""

    def __init__(
        self, recorded: EvalResult, log: EventLog, translation: Translation, outputs: Outputs
    ) -> None:
        self._log, self._translation, self._outputs = log, translation, outputs
        turns = (turn for _, run in recorded.walk() for turn in turns_of_hooks(run.turns))
        self._then = [turn.content for turn in sorted(turns, key=lambda it: it.started_at or "")]
        self._now: list[str] = []
        self._prompt_ids: dict[str | None, str | None] = {}  # Of each agent's first message.
        self._events_read = 0

    def pair_up(self) -> None:
        """Learn the secrets and the new values in the latest texts, which a reply may quote."""
        known = len(self._now)
        if now := list(self._latest()):
            self._now += now
            then = [*map(self._translation.text, self._then[known : len(self._now)])]
            for old, new in zip(then, now, strict=False):
                if "[REDACTED:" in old:
                    self._translation.placeholders.shown(old, new)
            self._outputs.difference_of_hooks(then, now)  # Comparing is what pairs the values.

    def _latest(self) -> Iterator[str]:
        events = self._log.events[self._events_read :]
        self._events_read += len(events)
        for event in events:
            match event.payload:
                case ev.HookEnded() as hook:
                    yield from hook.texts()
                case ev.UserMessage(content=text):
                    if self._prompt_ids.setdefault(event.agent_id, event.id) != event.id:
                        yield text

    def difference(self) -> str | None:
        """For a run that went on to its end."""
        self.pair_up()
        return self._difference(self._then, self._now)

    def difference_so_far(self, recorded: Mapping[str | None, EvalResult]) -> str | None:
        """For a run that we ended, of each agent by its id: the texts that a reply followed.

        Which hooks still run after an agent's last reply is a matter of timing.
        """
        then: list[str] = []
        now: list[str] = []
        for agent_id, run in recorded.items():
            turns = Transcript([e for e in self._log.events if e.agent_id == agent_id], None).turns
            replies = sum(turn.role == "assistant" for turn in turns)
            then += _texts_before_reply(replies, run.turns)
            now += _texts_before_reply(replies, turns)
        return self._difference(then, now)

    def _difference(self, then: Sequence[str], now: Sequence[str]) -> str | None:
        if not (then or now):
            return None
        return self._outputs.difference_of_hooks([*map(self._translation.text, then)], now)


def _texts_before_reply(number: int, turns: Sequence[Turn]) -> list[str]:
    places = [at for at, turn in enumerate(turns) if turn.role == "assistant"][:number]
    return [turn.content for turn in turns_of_hooks(turns[: max(places, default=0)])]

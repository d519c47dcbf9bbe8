"""What hooks told the model in one recorded message, and what they tell it today."""

from __future__ import annotations

from aitest_engine.capture import events as ev
from aitest_engine.capture.log import EventLog, payloads_of
from aitest_engine.models.replay.differences import Outputs
from aitest_engine.models.replay.translation import Translation
from aitest_evidence import EvalResult


class HookTexts:
    def __init__(
        self, recorded: EvalResult, log: EventLog, translation: Translation, outputs: Outputs
    ) -> None:
        self._log, self._translation, self._outputs = log, translation, outputs
        turns = (turn for _, run in recorded.walk() for turn in run.turns if turn.role == "hook")
        self._then = [turn.content for turn in sorted(turns, key=lambda it: it.started_at or "")]
        self._now: list[str] = []
        self._events_read = 0

    def pair_up(self) -> None:
        """Learn the secrets and the new values in the latest texts, which a reply may quote."""
        events, known = self._log.events, len(self._now)
        hooks = payloads_of(events[self._events_read :], ev.HookEnded)
        self._events_read = len(events)
        if now := [text for hook in hooks for text in hook.texts()]:
            self._now += now
            then = [*map(self._translation.text, self._then[known : len(self._now)])]
            for old, new in zip(then, now, strict=False):
                if "[REDACTED:" in old:
                    self._translation.placeholders.shown(old, new)
            self._outputs.difference_of_hooks(then, now)

    def difference(self) -> str | None:
        """Only at the end, since parallel calls set off their hooks in any order."""
        self.pair_up()
        if not (self._then or self._now):
            return None
        then = [*map(self._translation.text, self._then)]
        return self._outputs.difference_of_hooks(then, self._now)

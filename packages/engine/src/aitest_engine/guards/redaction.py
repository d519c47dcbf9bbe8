"""Learns an agent's secrets, for the redaction that the evidence package does."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from aitest_engine.config.fields import AgentConfig
from aitest_engine.guards.secrets import secrets_of
from aitest_evidence.redaction.index import Secret
from aitest_evidence.redaction.redactor import FOUND, SEEN, TextRedactor, as_label, is_word
from aitest_evidence.redaction.scan import redact_with
from aitest_evidence.text import encodable

T = TypeVar("T")


class Redactor(TextRedactor):
    """Replaces each secret that it knows with `[REDACTED:<where it came from>]`.

    Besides those that it learns, it knows each one that a run of this process has shown.
    """

    def __init__(self, *, for_one_conversation: bool = False) -> None:
        """What a conversation saves must not depend on which others ran before it."""
        super().__init__(*() if for_one_conversation else (SEEN,))
        self._given: dict[str, Secret] = {}

    def learn(self, agent: AgentConfig) -> None:
        """Add the secrets of `agent` and of this process's environment."""
        listed = ((f"secrets.{index}", value) for index, value in enumerate(agent.secrets))
        self._take(Secret(label, value) for label, value in listed)
        self.add(secrets_of(agent, os.environ))

    def add(self, secrets: Iterable[tuple[str, str]]) -> None:
        """Add values, each after its label. A word is redacted only where it is a password."""
        uses: Counter[str] = Counter()
        for name, value in dict.fromkeys(secrets):
            uses[label := as_label(name)] += 1
            numbered = label if uses[label] == 1 else f"{label}.{uses[label]}"
            self._take([Secret(numbered, value, is_word(value))])

    def _take(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            self._given[secret.label] = secret
            self.keep([secret])

    def given(self, label: str) -> Secret | None:
        """The secret that it was told of under this label."""
        return self._given.get(label)

    @property
    def secrets(self) -> dict[str, str]:
        """Each value that is a secret wherever it stands, with its label."""
        told = (each for each in self.known() if not each.label.startswith(FOUND))
        return {secret.value: secret.label for secret in told if not secret.is_word}

    def text(self, text: str) -> str:
        """`text` without secrets, and fit to be written as UTF-8."""
        return encodable(super().text(text))

    def value(self, value: T, where: str, found: list[str]) -> T:
        """A redacted `value`, which is JSON. The paths that changed go to `found`."""
        return redact_with(self, value, where, found)

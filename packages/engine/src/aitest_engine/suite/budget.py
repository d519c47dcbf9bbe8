"""A suite's budget, which all its runners spend from."""

from __future__ import annotations

import threading

from aitest_engine.guards.allowance import Spent

_MARGIN = 2  # A conversation's requests grow.


class Budget:
    def __init__(self, max_cost_usd: float | None, max_tokens: int | None) -> None:
        for name, most in (("max_cost_usd", max_cost_usd), ("max_tokens", max_tokens)):
            if most is not None and not (isinstance(most, int | float) and 0 < most < 1e18):
                raise ValueError(f"The suite's {name} must be a number above 0, not {most!r}.")
        self.max_cost_usd, self.max_tokens = max_cost_usd, max_tokens
        self._lock = threading.Lock()
        self._cost_usd, self._tokens = 0.0, 0
        self._most_cost_usd, self._most_tokens = 0.0, 0  # Of one reply.
        self._unanswered = 0
        self.why_unenforceable: str | None = None

    def __bool__(self) -> bool:
        return self.max_cost_usd is not None or self.max_tokens is not None

    def spend(self, spent: Spent) -> str | None:
        """Returns why nothing more may be spent, once that is so."""
        with self._lock:
            if spent.tokens is None:
                self.why_unenforceable = "a provider reported no usage"
            elif spent.cost_usd is None and spent.tokens and self.max_cost_usd is not None:
                self.why_unenforceable = "a model that has no price in pricing.toml answered"
            self._tokens += spent.tokens or 0
            self._cost_usd = round(self._cost_usd + (spent.cost_usd or 0), 12)
            self._most_tokens = max(self._most_tokens, spent.tokens or 0)
            self._most_cost_usd = max(self._most_cost_usd, spent.cost_usd or 0)
            self._unanswered += spent.unanswered
            return self.why_exhausted

    @property
    def why_exhausted(self) -> str | None:
        if self.why_unenforceable:
            return f"it cannot be enforced, since {self.why_unenforceable}"
        if self._unanswered and not self._most_tokens:
            return (
                "it cannot be enforced, since a request got no reply, and none shows what one uses"
            )
        reserved = _MARGIN * self._unanswered
        cost_usd = round(self._cost_usd + reserved * self._most_cost_usd, 12)
        tokens = self._tokens + reserved * self._most_tokens
        spent = "spent, or set aside for requests that got no reply" if reserved else "spent"
        if self.max_cost_usd is not None and cost_usd >= self.max_cost_usd:
            return f"${cost_usd:g} of ${self.max_cost_usd:g} is {spent}"
        if self.max_tokens is not None and tokens >= self.max_tokens:
            return f"{tokens:,} of {self.max_tokens:,} tokens are {spent}"
        return None

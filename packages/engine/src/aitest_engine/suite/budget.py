"""A suite's budget, which all its runners spend from."""

from __future__ import annotations

import threading

from aitest_engine.guards.allowance import Spent


class Budget:
    def __init__(self, max_cost_usd: float | None, max_tokens: int | None) -> None:
        for name, most in (("max_cost_usd", max_cost_usd), ("max_tokens", max_tokens)):
            if most is not None and not (isinstance(most, int | float) and 0 < most < 1e18):
                raise ValueError(f"The suite's {name} must be a number above 0, not {most!r}.")
        self.max_cost_usd, self.max_tokens = max_cost_usd, max_tokens
        self._lock = threading.Lock()
        self._cost_usd, self._tokens = 0.0, 0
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
            return self.why_exhausted

    @property
    def why_exhausted(self) -> str | None:
        if self.why_unenforceable:
            return f"it cannot be enforced, since {self.why_unenforceable}"
        if self.max_cost_usd is not None and self._cost_usd >= self.max_cost_usd:
            return f"${self._cost_usd:g} of ${self.max_cost_usd:g} is spent"
        if self.max_tokens is not None and self._tokens >= self.max_tokens:
            return f"{self._tokens:,} of {self.max_tokens:,} tokens are spent"
        return None

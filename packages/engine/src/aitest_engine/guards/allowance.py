"""What a suite lets one message spend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.guards.limits import Limits
from aitest_engine.pricing import Prices
from aitest_evidence import Source, UsageInfo
from aitest_evidence.totals import known_total

OVER_BUDGET = "The suite's budget was reached"
_NOT_IN_A_REPLAY = (
    "This suite is a replay, so it asks no live model, and this call has no recording: it brings"
    " its own Harness, or is made outside a test. Make it in a test and without harness=, or let it"
    " go live with --aitest-live-if-changed."
)


@dataclass(frozen=True, kw_only=True)
class Spent:
    """One reply's use, where None is unknown. With zeros, it only asks how the budget stands."""

    tokens: int | None = 0
    cost_usd: float | None = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Purse:
    """A runner's way to its suite's budget."""

    spend: Callable[[Spent], str | None] | None
    """Returns why nothing more may be spent, once that is so. None without a budget."""
    counts_cost: bool
    is_for_a_replay: bool


class Allowance(Limits):
    """The message's own limits, and those of the suites that it is sent in."""

    def __init__(
        self, agent: AgentConfig, prices: Prices, purses: Sequence[Purse], source: Source
    ) -> None:
        super().__init__(agent, prices)
        self._purses = () if source == "replay" else purses
        self._exhausted: str | None = None
        if source == "live":
            self._check_purses(agent.model if prices.lacks(agent.model) else None)
        self._spend(Spent())
        self._stop_if_exhausted()

    def _check_purses(self, unpriced_model: str | None) -> None:
        for purse in self._purses:
            if purse.is_for_a_replay:
                raise RunStopped("startup_error", _NOT_IN_A_REPLAY)
            if purse.counts_cost and unpriced_model:
                raise RunStopped(
                    "startup_error",
                    f"The suite's budget cannot be enforced: {unpriced_model!r} has no price. Add"
                    " it to pricing.toml, or limit the suite's tokens instead.",
                )

    def take_usage(self, usage: UsageInfo) -> None:
        """The budget stops only the next reply, so a run that needs no other completes."""
        tokens = known_total([usage.input_tokens, usage.output_tokens])
        self._spend(Spent(tokens=tokens, cost_usd=self._prices.cost(usage)))
        super().take_usage(usage)

    def take_turn(self) -> None:
        super().take_turn()
        self._stop_if_exhausted()

    def _spend(self, spent: Spent) -> None:
        answers = [purse.spend(spent) for purse in self._purses if purse.spend]
        self._exhausted = next(filter(None, answers), None)

    def _stop_if_exhausted(self) -> None:
        if self._exhausted:
            raise RunStopped("interrupted", f"{OVER_BUDGET}: {self._exhausted}.")

"""What a suite lets one message spend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.guards.limits import Limits
from aitest_engine.pricing import Prices
from aitest_evidence import EvalResult, Source, UsageInfo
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
    unanswered: int = 0
    """How many requests were broken off, and may be charged for although no usage came."""


@dataclass(frozen=True, kw_only=True)
class Purse:
    """A way to a suite's budget. Those of one runner are equal, so that none pays twice."""

    runner: object
    spend: Callable[[Spent], str | None] | None = field(compare=False)
    """Returns why nothing more may be spent, once that is so. None without a budget."""
    counts_cost: bool
    is_for_a_replay: bool
    on_refusal: Callable[[str], object] = field(compare=False)
    """Told, before the result is delivered, why a budget kept a run from starting or finishing."""


class BudgetReached(RunStopped):
    def __init__(self, purse: Purse, why: str) -> None:
        super().__init__("interrupted", f"{OVER_BUDGET}: {why}.")
        self.purse = purse


def close_account(purses: Sequence[Purse], result: EvalResult, stopped: RunStopped | None) -> None:
    """Tell the purses, the innermost first, how a message ended."""
    if result.source == "live" and result.total_tokens is None:
        # An agent has one request in flight at most.
        unanswered = sum(run.total_tokens is None for _, run in result.walk())
        for spend in (purse.spend for purse in purses if purse.spend):
            spend(Spent(unanswered=unanswered))
    if isinstance(stopped, BudgetReached) and stopped.purse in purses:
        # A suite is cut off by the budget of one around it, and not by that of one inside it.
        for purse in purses[: purses.index(stopped.purse) + 1]:
            purse.on_refusal(stopped.message)


class Allowance(Limits):
    """The message's own limits, and those of the suites that it is sent in."""

    def __init__(
        self, agent: AgentConfig, prices: Prices, purses: Sequence[Purse], source: Source
    ) -> None:
        super().__init__(agent, prices)
        self._purses = () if source == "replay" else purses
        self._exhausted: BudgetReached | None = None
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
        self._exhausted = None
        for purse in self._purses:  # The outermost that refuses is the one that counts.
            if purse.spend and (why := purse.spend(spent)):
                self._exhausted = BudgetReached(purse, why)

    def _stop_if_exhausted(self) -> None:
        if self._exhausted:
            raise self._exhausted

"""Counts what one message has used, subagents included, against its limits."""

from __future__ import annotations

import msgspec

from aitest_engine.config.fields import AgentConfig
from aitest_engine.config.interventions import SkillDecision
from aitest_engine.errors import RunStopped
from aitest_engine.pricing import Prices
from aitest_evidence import UsageInfo


class OutOfReplies(RunStopped):
    """A trigger test has had all the replies that it looks at."""


class Limits:
    """Each method counts something, and raises `RunStopped` if that passes a limit."""

    def __init__(self, agent: AgentConfig, prices: Prices) -> None:
        self._agent, self._prices = agent, prices
        self._turns = self._calls = self._tokens = 0
        self._cost = 0.0
        if agent.max_cost_usd is not None and prices.lacks(agent.model):
            raise RunStopped("startup_error", _unpriced(agent.model))

    def take_turn(self) -> None:
        """Reserve a model reply. That is done as soon as it is certain to be needed."""
        self._turns += 1
        rule = self._agent.stop_when
        if isinstance(rule, SkillDecision) and self._turns > rule.within_turns:
            message = f"The run was ended as planned, after within_turns={rule.within_turns}."
            raise OutOfReplies("stopped", message)
        if (limit := self._agent.max_turns) is not None and self._turns > limit:
            message = f"The run needed more than max_turns={limit} model replies."
            raise RunStopped("turn_limit_exceeded", message)

    def take_call(self) -> None:
        self._calls += 1
        if (limit := self._agent.max_tool_calls) is not None and self._calls > limit:
            message = f"The model asked for more than max_tool_calls={limit} tool calls."
            raise RunStopped("tool_budget_exceeded", message)

    def take_more_output(self, model: str, tokens: int) -> None:
        """Count tokens that a request's usage left out. A charge that it reported covers them."""
        unknown = dict.fromkeys(UsageInfo.__struct_fields__)
        known = {"model": model, "input_tokens": 0, "output_tokens": tokens}
        charge = {"ai_credits": 0.0 if self._prices.charges_reported else None}
        self.take_usage(msgspec.convert(unknown | known | charge, UsageInfo))

    def take_usage(self, usage: UsageInfo) -> None:
        if (most_tokens := self._agent.max_tokens) is not None:
            if usage.input_tokens is None or usage.output_tokens is None:
                raise RunStopped("token_budget_exceeded", _unmeasured("max_tokens"))
            self._tokens += usage.input_tokens + usage.output_tokens
            if self._tokens > most_tokens:
                message = f"The run used {self._tokens} tokens, over max_tokens={most_tokens}."
                raise RunStopped("token_budget_exceeded", message)
        if (most_cost := self._agent.max_cost_usd) is not None:
            if (cost := self._prices.cost(usage)) is None:
                priced = self._prices.of(usage.model)
                cause = _unmeasured("max_cost_usd") if priced else _unpriced(usage.model)
                raise RunStopped("cost_budget_exceeded", cause)
            self._cost = round(self._cost + cost, 12)
            if self._cost > most_cost:
                message = f"The run cost ${self._cost:g}, over max_cost_usd={most_cost:g}."
                raise RunStopped("cost_budget_exceeded", message)


def _unpriced(model: str | None) -> str:
    return f"max_cost_usd cannot be enforced: {model!r} has no price. Add it to pricing.toml."


def _unmeasured(limit: str) -> str:
    return f"{limit} cannot be enforced: the provider reports no usage. Use max_turns instead."

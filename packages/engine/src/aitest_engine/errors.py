"""How a part of the engine ends a run."""

from aitest_evidence import StopReason

LIMITS = {
    "tool_budget_exceeded": "max_tool_calls",
    "turn_limit_exceeded": "max_turns",
    "token_budget_exceeded": "max_tokens",
    "cost_budget_exceeded": "max_cost_usd",
}
"""The stop reasons of the limits, each with the field that sets it."""


class RunStopped(Exception):
    """Ends the run with this reason. It becomes the result's error and never reaches the caller."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason: StopReason = reason
        self.message = message


HELD_ENDINGS = (*LIMITS, "stopped")
"""The stop reasons of runs that we end between two requests, which a replay can do again."""


class OutOfDate(RunStopped):
    """The recording does not hold, and since nothing has been sent, the run can still go live."""

"""What a harness, such as the pytest plugin, adds to a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from aitest_engine.guards.allowance import Purse
from aitest_engine.models.replay.recording import RecordedRun, Replay
from aitest_engine.pending import PendingResult
from aitest_evidence import ComparisonRole, EvalResult


@dataclass(frozen=True, kw_only=True)
class Ticket:
    """What a harness gives one message as it is sent. The engine's thread calls the functions."""

    recorded: RecordedRun | None = None
    """None outside a replay."""
    on_result: Callable[[EvalResult], object] | None = None
    on_amended: Callable[[EvalResult], object] | None = None
    """Gets a copy of the result that tells of a failure to clean up, if that came afterwards."""
    purses: tuple[Purse, ...] = ()
    """Those of the suites that it is sent in, the innermost first."""


@dataclass(frozen=True, kw_only=True)
class Harness:
    """Settings that belong to whoever runs the agent, and not to the agent."""

    workspace_root: Path | None = None
    """Where fresh working directories are made. By default, a folder that ends with the process."""
    pricing_root: Path | None = None
    """Where the search for `pricing.toml` starts. By default, the current directory."""
    comparison_role: ComparisonRole | None = None
    """Set on each result."""
    on_result: Callable[[EvalResult], object] | None = None
    """Gets each result once, on the engine's thread, even if the caller was cancelled."""
    folders: Mapping[str, Path] = field(default_factory=dict)
    """Folders whose paths differ between runs, by name. `project` is by default the current one.

    A replay maps each to today's. They count when recording too.
    """
    replay: Replay | None = None
    """Recorded runs, which answer in place of the model."""
    live_if_changed: bool = False
    """With `replay`: a session whose recording is missing or not valid asks the model."""
    for_recording: bool = False
    """Whether the runs are made to be replayed. Calls that could affect each other then run one by
    one, so that their order is known.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.replay, Replay | None):
            raise TypeError(
                f"replay must be a Replay, not a {type(self.replay).__name__}. Choose the runs of"
                " one case with Recording(load_suite_report(path)).replay(name)."
            )

    def ticket_for(self, pending: PendingResult) -> Ticket:
        """Asked once for each message, on the caller's thread, in the order of sending."""
        role, prompt = self.comparison_role, pending.prompt.text
        recorded = self.replay.take(role, prompt) if self.replay else None
        return Ticket(recorded=recorded, on_result=self.on_result)


@dataclass(frozen=True, kw_only=True)
class _TicketedHarness(Harness):
    issue: Callable[[PendingResult], Ticket]

    def ticket_for(self, pending: PendingResult) -> Ticket:
        return self.issue(pending)


def with_tickets(harness: Harness, issue: Callable[[PendingResult], Ticket]) -> Harness:
    """The same settings, with tickets from `issue`."""
    settings = {each.name: getattr(harness, each.name) for each in fields(Harness)}
    return _TicketedHarness(**settings, issue=issue)


def paying_from(purse: Purse, harness: Harness) -> Harness:
    def issue(pending: PendingResult) -> Ticket:
        ticket = harness.ticket_for(pending)
        return replace(ticket, purses=tuple(dict.fromkeys((*ticket.purses, purse))))

    return with_tickets(harness, issue)

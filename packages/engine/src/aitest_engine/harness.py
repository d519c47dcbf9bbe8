"""What a harness, such as the pytest plugin, adds to a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aitest_engine.replay.recording import CueSource
from aitest_evidence import ComparisonRole, EvalResult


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
    replay: CueSource | None = None
    """A `Replay`, whose recorded runs answer in place of the model."""
    live_if_changed: bool = False
    """With `replay`: a session whose recording is missing or not valid asks the model."""

    def __post_init__(self) -> None:
        if not isinstance(self.replay, CueSource | None):
            raise TypeError(
                f"replay must be a Replay, not a {type(self.replay).__name__}. Choose the runs of"
                " one case with Recording(load_suite_report(path)).replay(name)."
            )

"""The one way in which a part of the engine ends a run."""

from aitest_evidence import StopReason


class RunStopped(Exception):
    """Ends the run with this reason. It becomes the result's error and never reaches the caller."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason: StopReason = reason
        self.message = message

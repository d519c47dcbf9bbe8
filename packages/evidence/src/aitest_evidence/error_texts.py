"""The words in an error that tell an outage from a failure, for their writers and their readers.

Saved files keep them. To reword one, go on recognising the old words too.
"""

from __future__ import annotations

import re

BROKE_OFF = "The provider broke off the model's last reply"
"""How the error of such a run begins. No request failed, so `model_failures` does not show it."""
PYTEST_TIMEOUT = "pytest-timeout"
"""That plugin names itself in its error."""

_TIMED_OUT = re.compile(rf"{PYTEST_TIMEOUT}|\b{TimeoutError.__name__}\b")


def provider_broke_off(error: str) -> bool:
    return error.startswith(BROKE_OFF)


def ran_out_of_time(error_of_a_test: str) -> bool:
    return bool(_TIMED_OUT.search(error_of_a_test))


def names_status(error: str, status: int) -> bool:
    return bool(re.search(rf"\b{status}\b", error))


def with_status(error: str, status: int | None) -> str:
    """The error of a run that a request with this HTTP status ended."""
    return error if not status or names_status(error, status) else f"{error} (HTTP {status})"

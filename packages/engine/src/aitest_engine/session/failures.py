"""Puts the SDK's and the runtime's errors in words that help."""

from __future__ import annotations

import re

from aitest_engine.capture.events import SessionError
from aitest_engine.errors import RunStopped
from aitest_evidence.error_texts import with_status

HOW_TO_LOG_IN = (
    "Set COPILOT_GITHUB_TOKEN to a token with the Copilot Requests permission, or sign in with"
    " `copilot login` or `gh auth login`. To run without a login, set provider= to a provider of"
    " your own or to a ScriptedModel."
)
CHECK_THE_NETWORK = "Check the network, and HTTPS_PROXY if you need a proxy."


def unexpected(error: Exception, *, started: bool) -> RunStopped:
    """Any error, such as the SDK's or the runtime's, as the reason for which a run ends."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RunStopped):
        return error
    cause = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
    if refusal := re.search(r"Failed to fetch Copilot user info: (40[13].*)", cause):
        cause = f"GitHub refused the token ({refusal[1]}). {HOW_TO_LOG_IN}"
    elif "network fetch failed" in cause or "error sending request for url" in cause:
        cause += f". {CHECK_THE_NETWORK}"
    elif "overridesBuiltInTool" in cause:
        cause = f"A tool has the name of one of Copilot's own. Rename it. The runtime says: {cause}"
    return RunStopped("execution_error" if started else "startup_error", cause)


def explained(error: SessionError, *, hosted: bool) -> RunStopped:
    message = with_status(error.message, error.status_code)
    if hosted and error.error_type in ("authentication", "authorization"):
        message += f" {HOW_TO_LOG_IN}"
    return RunStopped("execution_error", message)

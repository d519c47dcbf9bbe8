"""Checks the login to hosted Copilot, and puts the runtime's errors in words that help."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aitest_engine.capture.events import SessionError
from aitest_engine.errors import RunStopped, did_you_mean

if TYPE_CHECKING:
    from aitest_engine.session.link import Link

HOW_TO_LOG_IN = (
    "Set COPILOT_GITHUB_TOKEN to a token with the Copilot Requests permission, or sign in with"
    " `copilot login` or `gh auth login`. To run without a login, set provider= to a provider of"
    " your own or to a ScriptedModel."
)
CHECK_THE_NETWORK = "Check the network, and HTTPS_PROXY if you need a proxy."


def refuse_if_offline(environment: Mapping[str, str]) -> None:
    """The runtime would go on to ask GitHub about a token."""
    if environment.get("COPILOT_OFFLINE", "").lower() in ("true", "1"):
        message = "COPILOT_OFFLINE is set, so there is no login. Unset it to use hosted Copilot."
        raise RunStopped("startup_error", f"{message} {HOW_TO_LOG_IN}")


async def check_login(link: Link) -> None:
    if not (await link.rpc("gitHubAuth.getStatus")).get("isAuthenticated"):
        raise RunStopped("startup_error", f"Not logged in to GitHub Copilot. {HOW_TO_LOG_IN}")
    if link.runtime.settings.signed_in:
        # A stored token is in no variable, but the agent could still read it and print it.
        for user in await link.client.call("account.getAllUsers"):
            if token := user.get("token") or user["authInfo"].get("token"):
                link.redactor.add([("login", token)])
    if model := link.setup.agent.model:
        offered = [entry["id"] for entry in (await link.rpc("model.list"))["list"]]
        if offered and model not in (*offered, "auto"):
            message = f"The model {model!r} is not available to this login."
            raise RunStopped("startup_error", message + did_you_mean(model, offered))


def unexpected(error: Exception, *, started: bool) -> RunStopped:
    """An error of the SDK's or the runtime's, as the reason for which a run ends."""
    cause = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
    if refusal := re.search(r"Failed to fetch Copilot user info: (40[13].*)", cause):
        cause = f"GitHub refused the token ({refusal[1]}). {HOW_TO_LOG_IN}"
    elif "network fetch failed" in cause:
        cause += f". {CHECK_THE_NETWORK}"
    elif "overridesBuiltInTool" in cause:
        cause = f"A tool has the name of one of Copilot's own. Rename it. The runtime says: {cause}"
    return RunStopped("execution_error" if started else "startup_error", cause)


def explained(error: SessionError, *, hosted: bool) -> RunStopped:
    message = error.message
    if error.status_code and str(error.status_code) not in message:
        message += f" (HTTP {error.status_code})"
    if hosted and error.error_type in ("authentication", "authorization"):
        message += f" {HOW_TO_LOG_IN}"
    return RunStopped("execution_error", message)

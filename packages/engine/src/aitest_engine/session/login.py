"""Checks the login to hosted Copilot."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aitest_engine.errors import RunStopped
from aitest_evidence.text import did_you_mean

if TYPE_CHECKING:
    from aitest_engine.session.link import Link

HOW_TO_LOG_IN = (
    "Set COPILOT_GITHUB_TOKEN to a token with the Copilot Requests permission, or sign in with"
    " `copilot login` or `gh auth login`. To run without a login, set provider= to a provider of"
    " your own or to a ScriptedModel."
)


def refuse_if_offline(environment: Mapping[str, str]) -> None:
    """The runtime would go on to ask GitHub about a token, unless it is pointed elsewhere."""
    offline = environment.get("COPILOT_OFFLINE", "").lower() in ("true", "1")
    if offline and not environment.get("COPILOT_DEBUG_GITHUB_API_URL"):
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
        offered = []
        with contextlib.suppress(Exception):  # Without the list, the runtime decides.
            offered = [entry["id"] for entry in (await link.rpc("model.list"))["list"]]
        if offered and model not in (*offered, "auto"):
            message = f"The model {model!r} is not available to this login."
            raise RunStopped("startup_error", message + did_you_mean(model, offered))

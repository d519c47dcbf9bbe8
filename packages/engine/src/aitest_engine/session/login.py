"""Checks the login to hosted Copilot."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from aitest_engine.errors import RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.session.connection import Connection
from aitest_engine.session.failures import HOW_TO_LOG_IN
from aitest_evidence.text import did_you_mean


def refuse_if_offline(environment: Mapping[str, str]) -> None:
    """The runtime would go on to ask GitHub about a token, unless it is pointed elsewhere."""
    offline = environment.get("COPILOT_OFFLINE", "").lower() in ("true", "1")
    if offline and not environment.get("COPILOT_DEBUG_GITHUB_API_URL"):
        message = "COPILOT_OFFLINE is set, so there is no login. Unset it to use hosted Copilot."
        raise RunStopped("startup_error", f"{message} {HOW_TO_LOG_IN}")


async def check_login(connection: Connection, redactor: Redactor) -> None:
    if await connection.sdk.login() is None:
        raise RunStopped("startup_error", f"Not logged in to GitHub Copilot. {HOW_TO_LOG_IN}")
    if connection.runtime.settings.signed_in:
        # A stored token is in no variable, but the agent could still read it and print it.
        redactor.add(("login", token) for token in await connection.client.stored_tokens())
    if model := connection.setup.agent.model:
        offered = []
        with contextlib.suppress(Exception):  # Without the list, the runtime decides.
            offered = await connection.sdk.models()
        if offered and model not in (*offered, "auto"):
            message = f"The model {model!r} is not available to this login."
            raise RunStopped("startup_error", message + did_you_mean(model, offered))

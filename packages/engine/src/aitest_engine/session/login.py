"""Checks the login to hosted Copilot."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from aitest_engine.errors import RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.session.connection import Connection
from aitest_engine.session.failures import HOW_TO_LOG_IN
from aitest_evidence.text import did_you_mean

_MODEL_REFUSED = re.compile(r'Model "(.*)" is not available')


def refuse_if_offline(environment: Mapping[str, str]) -> None:
    """The runtime would go on to ask GitHub about a token, unless it is pointed elsewhere."""
    offline = environment.get("COPILOT_OFFLINE", "").lower() in ("true", "1")
    if offline and not environment.get("COPILOT_DEBUG_GITHUB_API_URL"):
        message = "COPILOT_OFFLINE is set, so there is no login. Unset it to use hosted Copilot."
        raise RunStopped("startup_error", f"{message} {HOW_TO_LOG_IN}")


async def check_login(connection: Connection, redactor: Redactor) -> None:
    if await connection.sdk.login() is None:
        classic = " and ".join(connection.setup.environment.classic_tokens)
        cause = f" Copilot takes no classic token (ghp_), as in {classic}." if classic else ""
        message = f"Not logged in to GitHub Copilot.{cause} {HOW_TO_LOG_IN}"
        raise RunStopped("startup_error", message)
    if connection.runtime.settings.signed_in:
        # A stored token is in no variable, but the agent could still read it and print it.
        redactor.add(("login", token) for token in await connection.client.stored_tokens())


@asynccontextmanager
async def explaining_a_refused_model(connection: Connection) -> AsyncIterator[None]:
    """The runtime decides as it takes the prompt. Its list has only the models of its picker."""
    try:
        yield
    except Exception as error:
        if not (refused := _MODEL_REFUSED.search(str(error))):
            raise
        offered = []
        with suppress(Exception):
            offered = await connection.sdk.models()
        raise RunStopped(
            "startup_error",
            f"The model {refused[1]!r} is not available to this login, or is hidden from Copilot's"
            " picker, which leaves it to subagents. Name one that `pytest-skill-engineering doctor`"
            f" lists.{did_you_mean(refused[1], offered)}",
        ) from error

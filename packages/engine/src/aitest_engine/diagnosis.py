"""What runs would find on this machine, learnt by starting sessions that get no message."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from aitest_engine.config import CopilotEval
from aitest_engine.errors import RunStopped
from aitest_engine.harness import Harness
from aitest_engine.runtime.locate import locate_runtime
from aitest_engine.runtime.pool import runtime_version
from aitest_engine.session.failures import CHECK_THE_NETWORK, unexpected
from aitest_engine.session.lifecycle import Session
from aitest_engine.session.link import Link
from aitest_engine.session.login import check_login, refuse_if_offline
from aitest_engine.session.preflight import sandbox_problem
from aitest_engine.session.prompt import checked_prompt
from aitest_engine.session.run import Run
from aitest_engine.testing import ScriptedModel, say
from aitest_engine.threads import submit

_ANSWER_TIMEOUT_S = 45
_CLOSE_PATIENCE_S = 2


@dataclass(frozen=True, kw_only=True)
class RuntimeState:
    """A runtime that opens sessions."""

    program: str
    version: str | None
    sandbox_problem: str | None


@dataclass(kw_only=True)
class LoginState:
    """What hosted Copilot makes of this machine's login."""

    variable: str | None = None
    """The variable that holds the token; None for a stored login, or none at all."""
    user: str | None = None
    models: list[str] = field(default_factory=list)
    problem: str | None = None


def examine_runtime() -> RuntimeState:
    """Fetches the runtime if it is missing. Raises `RunStopped`, with the remedy, if it fails."""

    async def examine() -> RuntimeState:
        async with _unused_session(CopilotEval(provider=ScriptedModel([say("Unused.")]))) as link:
            await link.open()
            support = await link.client.call("sandbox.getHostSupport")
        return RuntimeState(
            program=str(locate_runtime()),
            version=runtime_version(),
            sandbox_problem=sandbox_problem(support),
        )

    return submit(examine()).result()


def examine_login() -> LoginState:
    """Log in just as a run on hosted Copilot does, and list the models."""
    state = LoginState()

    async def examine() -> None:
        refuse_if_offline(os.environ)  # First, since no token is then at fault.
        async with _unused_session(CopilotEval()) as link:
            state.variable = link.setup.environment.token_variable
            await link.open()
            await check_login(link)
            state.user = (await link.rpc("gitHubAuth.getStatus")).get("login")
            state.models = [model["id"] for model in (await link.rpc("model.list"))["list"]]

    try:
        submit(examine()).result()
    except RunStopped as stopped:
        state.problem = stopped.message
    return state


@contextlib.asynccontextmanager
async def _unused_session(agent: CopilotEval) -> AsyncIterator[Link]:
    """Every failure inside leaves as a `RunStopped` in the words that a run would use."""
    session = Session(agent, Harness())
    try:
        link = await session.prepare(Run(checked_prompt("Never sent.", None)))
        async with asyncio.timeout(_ANSWER_TIMEOUT_S):
            yield link
    except TimeoutError:
        message = f"No answer came in {_ANSWER_TIMEOUT_S} s. {CHECK_THE_NETWORK}"
        raise RunStopped("startup_error", message) from None
    except Exception as error:
        stopped = error if isinstance(error, RunStopped) else unexpected(error, started=False)
        raise RunStopped("startup_error", session.redactor.text(stopped.message)) from None
    finally:
        await session.end(None, _CLOSE_PATIENCE_S, gently=False)

"""What runs would find on this machine, learnt by starting sessions that get no message."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from aitest_engine.callbacks import Caller
from aitest_engine.config.fields import AgentConfig
from aitest_engine.config.prompt import checked_prompt
from aitest_engine.engine import runtime_version, the_engine
from aitest_engine.errors import RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness
from aitest_engine.models.choice import ModelChoice
from aitest_engine.runtime.locate import locate_runtime
from aitest_engine.session.connection import Connection
from aitest_engine.session.failures import CHECK_THE_NETWORK, unexpected
from aitest_engine.session.login import check_login
from aitest_engine.session.message import Message
from aitest_engine.session.session import Session, Surroundings
from aitest_engine.testing import ScriptedModel, say
from aitest_evidence import Confinement

_ANSWER_TIMEOUT_S = 45


@dataclass(frozen=True, kw_only=True)
class RuntimeState:
    """A runtime that opens sessions."""

    program: str
    version: str | None
    confinement: Confinement
    """What a run with no option set gets."""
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
    agent, states = AgentConfig(provider=ScriptedModel([say("Unused.")])), []

    async def examine(connection: Connection, _: Redactor) -> None:
        await connection.open()
        state = RuntimeState(
            program=str(locate_runtime()),
            version=runtime_version(),
            confinement=connection.confiner.confinement,
            sandbox_problem=await connection.runtime.sandbox_problem(),
        )
        states.append(state)

    _in_unused_session(agent, examine)
    return states[0]


def examine_login() -> LoginState:
    """Log in just as a run on hosted Copilot does, and list the models."""
    state = LoginState()

    async def examine(connection: Connection, redactor: Redactor) -> None:
        state.variable = connection.setup.environment.token_variable
        await connection.open()
        await check_login(connection, redactor)
        state.user = await connection.sdk.login()
        state.models = await connection.sdk.models()

    try:
        _in_unused_session(AgentConfig(), examine)
    except RunStopped as stopped:
        state.problem = stopped.message
    return state


def _in_unused_session(
    agent: AgentConfig, examine: Callable[[Connection, Redactor], Awaitable[None]]
) -> None:
    """Every failure leaves as a `RunStopped`, in the words that a run would use."""
    engine, redactor = the_engine(), Redactor()
    redactor.learn(agent)
    model = ModelChoice(agent, redactor, None, live_if_changed=False).new_model()
    session = Session(agent, model, redactor, Surroundings.of(Harness(), Path.cwd()), engine.shared)
    silence = RunStopped("timeout", f"No answer came in {_ANSWER_TIMEOUT_S} s. {CHECK_THE_NETWORK}")

    async def work() -> None:
        message = Message(checked_prompt("Never sent.", None), Caller())
        async with session.open(message):
            with message.until_halted(lambda: silence):
                await session.connection.runtime.loaded()
                message.start_clock(_ANSWER_TIMEOUT_S)
                await examine(session.connection, redactor)
        message.raise_if_stopped()
        if failure := session.cleanup_failure:
            raise RunStopped("cleanup_error", failure)

    try:
        engine.submit(work).result()
    except Exception as error:
        cause = unexpected(error, started=False).message
        raise RunStopped("startup_error", redactor.text(cause)) from None

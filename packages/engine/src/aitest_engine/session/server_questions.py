"""Answers the requests of MCP servers with an agent's `on_sampling` and `on_elicitation`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from aitest_engine.callbacks import CallbackError, as_text
from aitest_engine.capture import events as ev
from aitest_engine.capture.server_requests import request_in
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.session.message import Message
from aitest_evidence import ServerRequest
from aitest_evidence.mapping import map_text
from aitest_evidence.text import encodable

if TYPE_CHECKING:
    from aitest_engine.runtime.sdk_session import SdkSession

Asked = ev.SamplingRequested | ev.ElicitationRequested

_Form = dict[str, str | bool | int | float | list[str]]


class ServerQuestions:
    def __init__(
        self,
        agent: AgentConfig,
        message_in_flight: Callable[[], Message],
        sdk: Callable[[], SdkSession],
    ) -> None:
        self._agent, self._message_in_flight, self._sdk = agent, message_in_flight, sdk

    async def answer(self, asked: Asked) -> None:
        message, request = self._message_in_flight(), request_in(asked)
        if isinstance(asked, ev.SamplingRequested):
            action, text = await self._ask(message, request, "on_sampling", as_text)
            with suppress(Exception):  # The run may have ended meanwhile.
                if await self._sdk().answer_sampling(asked.request_id, text):
                    message.log.note(ev.RequestAnswered(asked.request_id, action, text))
        elif self._agent.on_elicitation:  # Otherwise a handler in `extra_config` answers.
            action, values = await self._ask(message, request, "on_elicitation", _as_form)
            with suppress(Exception):
                if not await self._sdk().answer_elicitation(asked.request_id, action, values):
                    await self._stop_if_still_waiting(message, asked)

    async def _ask(
        self,
        message: Message,
        request: ServerRequest | None,
        name: str,
        checked: Callable[[Any], Any],
    ) -> tuple[str, Any]:
        """The action and the answer. Only a handler declines: without its word, we cancel."""
        if request is None or (handler := getattr(self._agent, name)) is None:
            return "cancel", None
        try:
            answer = checked(await message.caller.call(handler, copy.deepcopy(request)))
        except CallbackError as error:
            if message.is_idle:  # There is no run to end, so the next one tells of it.
                gap = ev.Gap(f"Between two messages, {name} raised {error}")
                self._message_in_flight().log.note(gap)
            else:
                message.stop(RunStopped("execution_error", f"{name} raised {error}"))
                await message.hold()  # Or the call would end, and the model be asked again.
            return "cancel", None
        return "decline" if answer is None else "accept", map_text(answer, encodable, keys=True)

    async def _stop_if_still_waiting(
        self, message: Message, asked: ev.ElicitationRequested
    ) -> None:
        """The runtime takes no answer for a subagent's own server, which would wait for ever."""

        def was_withdrawn() -> bool:
            answered = message.log.payloads(ev.RequestAnswered)
            return any(each.request_id == asked.request_id for each in answered)

        await message.log.catch_up(was_withdrawn)
        if not (was_withdrawn() or message.is_idle):
            cause = (
                f"The runtime would not take the answer for {asked.elicitation_source!r}, as it"
                " takes none for a subagent's own server. Move that server to CopilotEval's"
                " mcp_servers, which subagents share."
            )
            message.stop(RunStopped("execution_error", cause))


def _as_form(answer: Any) -> _Form | None:
    try:
        values: _Form | None = msgspec.convert(answer, _Form | None)
        if not all(math.isfinite(v) for v in (values or {}).values() if isinstance(v, float)):
            raise msgspec.ValidationError("A number is not finite")
    except msgspec.ValidationError as error:
        wanted = "None, or a dict of texts, numbers, booleans and lists of texts"
        raise CallbackError(TypeError(f"it must return {wanted}. {error}")) from None
    return values

"""Audits and answers the model requests that pass through this process."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from aitest_engine.capture.events import CONVERSATION, PromptShared, SubagentStarted, ToolsOffered
from aitest_engine.errors import RunStopped
from aitest_engine.guards.answers import without_listed_evals
from aitest_engine.models.protocol import Model, Origin
from aitest_engine.runtime.listener import RequestFacts
from aitest_engine.session.message import Message
from aitest_engine.session.setup import Setup

if TYPE_CHECKING:
    import httpx


class Traffic:
    def __init__(
        self, setup: Setup, model: Model, subagents: Mapping[str, SubagentStarted]
    ) -> None:
        self._agent, self._model, self._subagents = setup.agent, model, subagents
        self._lists_evals = setup.system_prompt_lists_evals
        self._own_folders = setup.workspace, setup.scratch
        self._last_shared: dict[str | None, tuple[Message, str | None]] = {}  # By agent.
        self._tools_noted: dict[str, Message] = {}  # The last message that has each subagent's.

    async def handle(
        self, message: Message, request: httpx.Request, facts: RequestFacts
    ) -> httpx.Response:
        # Here, since httpx is slow to import, and most sessions' requests do not come this way.
        import httpx

        from aitest_engine.wire.audit import (
            audit_request,
            is_model_request,
            offered_tools,
            with_injected_errors,
            with_texts,
        )

        agent, agent_id = self._agent, facts.agent_id
        try:
            message.raise_if_stopped()
            # No hook sees the system prompt, in which the active agent's skills are.
            if self._lists_evals and (is_model_request(request) or facts.purpose):
                request = with_texts(request, without_listed_evals)
            if agent.faults and is_model_request(request):
                request = with_injected_errors(request)
            if agent.share_prompt_cache and is_model_request(request):
                request = self._shareable(message, request, facts)
            if agent.is_audited and (is_model_request(request) or facts.purpose):
                request, audit = audit_request(request, facts.request_id, agent.image_detail)
                if agent.audit_requests:
                    message.log.note(audit, agent_id)
            if agent_id and self._tools_noted.get(agent_id) is not message:
                self._tools_noted[agent_id] = message
                message.log.note(ToolsOffered(offered_tools(request)), agent_id)
            origin = await self._origin(message, facts)
            return await self._model.respond(request, origin, facts.forward)
        except RunStopped as stopped:
            message.stop(stopped)
            # The runtime would retry if we raised, but not after this status.
            return httpx.Response(400, json={"error": {"message": stopped.message}})

    def _shareable(
        self, message: Message, request: httpx.Request, facts: RequestFacts
    ) -> httpx.Request:
        """The runtime reports the prompt as it was, so what was really sent joins the log."""
        from aitest_engine.wire.audit import with_shared_prefix

        request, system_prompt, reminder = with_shared_prefix(request, self._own_folders)
        last = self._last_shared.get(facts.agent_id)
        if facts.purpose in (None, *CONVERSATION) and last != (message, reminder):
            self._last_shared[facts.agent_id] = message, reminder
            news = None if last and last[1] == reminder else reminder
            message.log.note(PromptShared(system_prompt, news, is_first=not last), facts.agent_id)
        return request

    async def _origin(self, message: Message, facts: RequestFacts) -> Origin:
        if facts.agent_id:
            await message.log.catch_up(lambda: facts.agent_id in self._subagents)
        started = self._subagents.get(facts.agent_id or "")
        return Origin(
            purpose=facts.purpose,
            agent_id=facts.agent_id,
            agent_name=started.agent_name if started else None,
            call_id=started.tool_call_id if started else None,
        )

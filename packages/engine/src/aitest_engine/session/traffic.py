"""Audits and answers the model requests of a session that is intercepted."""

from __future__ import annotations

from typing import TYPE_CHECKING

import httpx

from aitest_engine.capture.events import ToolsOffered
from aitest_engine.errors import RunStopped
from aitest_engine.wire.audit import audit_request, is_model_request, offered_tools
from aitest_engine.wire.stand_in import Origin

if TYPE_CHECKING:
    from aitest_engine.runtime.client import Sent
    from aitest_engine.session.link import Link


async def handle_request(link: Link, request: httpx.Request, sent: Sent) -> httpx.Response:
    run, agent = link.run, link.setup.agent
    try:
        if run.stopped:
            raise run.stopped
        if link.setup.auditing and (is_model_request(request) or sent.purpose):
            request, audit = audit_request(request, sent.request_id, agent.image_detail)
            if agent.audit_requests:
                run.note(audit, sent.agent_id)
        if sent.agent_id and sent.agent_id not in run.agents_with_known_tools:
            run.agents_with_known_tools.add(sent.agent_id)
            run.note(ToolsOffered(offered_tools(request)), sent.agent_id)
        if link.responder is None:
            response: httpx.Response = await sent.forward(request)
            return response
        return await link.responder.respond(request, await _origin(link, sent))
    except RunStopped as stopped:
        run.stop(stopped)
        # The runtime would retry if we raised, but not after this status.
        return httpx.Response(400, json={"error": {"message": stopped.message}})


async def _origin(link: Link, sent: Sent) -> Origin:
    if sent.agent_id:
        await link.run.catch_up(lambda: sent.agent_id in link.subagents)
    started = link.subagents.get(sent.agent_id or "")
    return Origin(
        purpose=sent.purpose,
        agent_id=sent.agent_id,
        agent_name=started.agent_name if started else None,
        call_id=started.tool_call_id if started else None,
    )

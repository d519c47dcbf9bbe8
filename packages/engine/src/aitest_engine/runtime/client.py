"""The SDK's client, with the few seams that its public API lacks. The SDK is pinned for them.

- We start the process, so that it boots while the SDK is imported and outlives a Ctrl-C.
- We read events as they are on the wire: the SDK drops one that it cannot decode, without a word.
- We learn at once when the runtime dies.
- We drop a session that has ended, and pass on a provider's limit that the SDK would drop.
- We create a session with its `shell` options, for which the SDK would need a second call.
- We read and write its pipes without the SDK's threads, which is faster.
- We offer elicitation without the SDK's handler, since the listener answers from the event.
"""

from __future__ import annotations

import asyncio
import base64
import logging
import subprocess
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from copilot import CopilotClient, CopilotRequestHandler, RuntimeConnection
from copilot.rpc import DiagnosticsConfiguration
from copilot.session import (
    ModelCapabilitiesOverride,
    PermissionNoResult,
)
from copilot.session_events import SessionEventType
from copilot.tools import Tool, ToolBinaryResult, ToolInvocation, ToolResult

from aitest_engine.runtime import pipes
from aitest_engine.runtime.listener import Listener, RequestFacts
from aitest_engine.runtime.sdk_session import SdkSession
from aitest_engine.tools.base import LocalTool

if TYPE_CHECKING:
    import httpx
    from copilot import CopilotRequestContext

# The SDK logs, unredacted and with a traceback, each failure that we report in the result.
if logging.getLogger("copilot").level == logging.NOTSET:
    logging.getLogger("copilot").setLevel(logging.CRITICAL)

_KNOWN_EVENTS = frozenset(kind.value for kind in SessionEventType)
_EVENTS_FOR_THE_SDK = ("external_tool.", "mcp.oauth_required", "command.", "elicitation.")
_PAST_THE_SDK = {"shell": "shell", "request_elicitation": "requestElicitation"}
# Unless told that a provider's model can see, the runtime quietly withholds all images.
_SIGHT = {
    "supports": {"vision": True},
    "limits": {
        "vision": {
            "supported_media_types": ["image/png", "image/jpeg", "image/webp", "image/gif"],
            "max_prompt_images": 100,
        }
    },
}


class _Requests(CopilotRequestHandler):
    def __init__(self, listeners: Mapping[str, Listener]) -> None:
        self._listeners = listeners

    async def send_request(
        self, request: httpx.Request, ctx: CopilotRequestContext
    ) -> httpx.Response:
        import httpx

        send = super().send_request
        if listener := self._listeners.get(ctx.session_id or ""):
            facts = RequestFacts(
                request_id=ctx.request_id,
                agent_id=None if ctx.agent_id == ctx.session_id else ctx.agent_id,
                purpose=ctx.interaction_type,
                forward=lambda changed: send(changed, ctx),
            )
            return await listener.on_request(request, facts)
        if request.method == "GET":  # Such as the list of models.
            return await send(request, ctx)
        return httpx.Response(400, json={"error": {"message": "The session has ended."}})


class Client(CopilotClient):
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        home: str,
        mode: Literal["copilot-cli", "empty"],
        *,
        intercept: bool,
    ) -> None:
        self._listeners: dict[str, Listener] = {}
        self._started_process = process
        self._pipes = pipes.Pipes(process) if pipes.ARE_AVAILABLE else None
        self.is_lost = False
        self._engine_loop = asyncio.get_running_loop()
        self._further_options: dict[str, dict[str, Any]] = {}
        self._want_all_events: set[str] = set()
        super().__init__(
            connection=RuntimeConnection.for_stdio(path="already started"),
            base_directory=home,
            mode=mode,
            request_handler=_Requests(self._listeners) if intercept else None,
        )

    async def sandbox_problem(self) -> str | None:
        """What the sandbox lacks, and the remedy. Without it the runtime quietly runs nothing."""
        support = await self.rpc.sandbox.get_host_support()
        needed = [part for part in support.capabilities if part.name in ("shell", "network")]
        causes = [part.reason for part in needed if not part.supported]
        if support.supported and not causes:
            return None
        cause = (causes[0] if support.supported else support.reason) or "unsupported"
        return f"{cause.rstrip('.')}. On Linux, install bubblewrap, slirp4netns and iptables."

    async def stored_tokens(self) -> list[str]:
        users = await self.rpc.account.get_all_users()  # The SDK leaves these as JSON.
        tokens = (user.get("token") or user["authInfo"].get("token") for user in users)
        return list(filter(None, tokens))

    async def open(
        self, session_id: str, listener: Listener, options: Mapping[str, Any]
    ) -> SdkSession:
        """Create a session from the plain `options` that the rest of the engine builds."""
        self._listeners[session_id] = listener
        given = dict(options)
        further = {key: given.pop(name, None) for name, key in _PAST_THE_SDK.items()}
        self._further_options[session_id] = {key: value for key, value in further.items() if value}
        given["tools"] = [_sdk_tool(tool, listener) for tool in given.get("tools", ())]
        if isinstance(given.get("diagnostics"), dict):
            given["diagnostics"] = DiagnosticsConfiguration.from_dict(given["diagnostics"])
        if capabilities := given.get("model_capabilities", "provider" in given and _SIGHT):
            given["model_capabilities"] = msgspec.convert(
                capabilities, ModelCapabilitiesOverride, from_attributes=True
            )
        if "on_event" in given:
            self._want_all_events.add(session_id)
        created = await self.create_session(
            session_id=session_id,
            # The listener answers from the event, which is there even if the SDK cannot decode it.
            on_permission_request=lambda *_: PermissionNoResult(),
            **given,
        )
        return SdkSession(created)

    def forget(self, session_id: str) -> None:
        """Drop a session, which the SDK would keep in memory for good, and cancel its tools."""
        self._listeners.pop(session_id, None)
        self._further_options.pop(session_id, None)
        self._want_all_events.discard(session_id)
        with self._sessions_lock:
            session = self._sessions.pop(session_id, None)
        if session is not None:
            session._mark_disconnected()

    def _convert_provider_to_wire_format(self, provider: Any) -> dict[str, Any]:
        wire = super()._convert_provider_to_wire_format(provider)
        if "max_context_window_tokens" in provider:  # The runtime takes it, but the SDK drops it.
            wire["maxContextWindowTokens"] = provider["max_context_window_tokens"]
        return wire

    async def _start_cli_server(self) -> None:
        self._process = self._cli_process = self._started_process

    async def _connect_via_stdio(self) -> None:
        await super()._connect_via_stdio()
        assert self._client is not None
        if self._pipes:
            await self._pipes.connect(self._client._handle_message)
            write = partial(self._pipes.send, self._client._send_message)
            self._client._send_message = write  # type: ignore[method-assign]
        to_sdk = self._client.notification_handler
        assert to_sdk is not None

        def notified(method: str, params: dict[str, Any]) -> None:
            session_id = params.get("sessionId", "")
            if method == "session.event" and (listener := self._listeners.get(session_id)):
                kind = str(params["event"].get("type"))
                listener.on_event(params["event"], known_to_sdk=kind in _KNOWN_EVENTS)
                if kind.startswith(_EVENTS_FOR_THE_SDK) or session_id in self._want_all_events:
                    to_sdk(method, params)

        self._client.set_notification_handler(notified)
        send = self._client.request

        async def request(method: str, params: Any = None, *rest: Any, **named: Any) -> Any:
            if method == "session.create":
                params = {**params, **self._further_options.get(params["sessionId"], {})}
            return await send(method, params, *rest, **named)

        self._client.request = request  # type: ignore[method-assign]

    def _handle_connection_close(self) -> None:
        super()._handle_connection_close()
        self.is_lost = True
        exit_error = self._client and self._client._process_exit_error
        cause = (self._pipes and self._pipes.fault) or exit_error or "its connection closed"
        self._engine_loop.call_soon_threadsafe(self._tell_listeners, cause)

    def _tell_listeners(self, cause: str) -> None:
        for listener in list(self._listeners.values()):
            listener.on_runtime_lost(cause)


def _sdk_tool(tool: LocalTool, listener: Listener) -> Tool:
    async def handler(invocation: ToolInvocation) -> ToolResult:
        output = await listener.on_tool_call(tool, invocation)
        return ToolResult(
            text_result_for_llm=output.for_model or output.text or output.error or "",
            result_type="success" if output.error is None else "failure",
            error=output.error,
            binary_results_for_llm=[
                ToolBinaryResult(base64.b64encode(image.data).decode(), image.media_type)
                for image in output.images
            ],
        )

    return Tool(tool.name, tool.description, handler, tool.parameters, **tool.sdk_options)

"""A real HTTP model server on loopback that plays steps on the three wires.

    with ModelServer([call("view", path="a.txt"), say("Done.")]) as server:
        agent = CopilotEval(model="gpt-4.1", provider=server.provider("responses"))
        ...
        assert server.requests[-1].last_result == "..."

A list is indexed by the number of replies already in the request, so any number of sessions can
share it. A function gets each `ModelRequest` on a thread of its own and returns a step. Beyond
the steps of `aitest_engine.testing` there are `HttpError`, `Delay` and `Hang`.
"""

import socket
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from aitest_engine.testing import ModelRequest, Usage, say
from aitest_engine.wire.messages import NO_TOKENS, Reply
from aitest_engine.wire.reading import decode_body, read_request, wire_of
from aitest_engine.wire.steps import as_reply
from aitest_engine.wire.writing import fresh_id, json_body
from support.model_replies import write_reply

WIRES = ("chat", "responses", "anthropic")
API_KEY = "sk-made-up-key-for-the-model-server"
DEFAULT_USAGE = Usage(1000, 100)


@dataclass(frozen=True)
class HttpError:
    """Served once, and the retry gets the next step. As a list's last step, it is served always."""

    status: int
    message: str = "The model server was told to fail."
    code: str | None = None
    headers: dict = field(default_factory=lambda: {"retry-after": "0"})


@dataclass(frozen=True)
class Delay:
    """Plays `then` after a while."""

    seconds: float
    then: object


@dataclass(frozen=True)
class Hang:
    """Sets `server.hanging`, and plays `then` after `server.release()`."""

    then: object = field(default_factory=lambda: say("Released."))


@dataclass(frozen=True)
class Received:
    """One HTTP request as it arrived. The names of its headers are in lower case."""

    method: str
    path: str
    headers: dict
    content: bytes

    @property
    def body(self):
        return decode_body(self.content)

    @property
    def is_a_subagents(self):
        return self.headers.get("x-interaction-type") == "conversation-subagent"


@dataclass(frozen=True)
class Exchange:
    """One model request, and the reply or the error that it got."""

    request: ModelRequest
    answer: Reply | HttpError
    is_a_subagents: bool


class ModelServer:
    """`subagents` maps a piece of a subagent's system prompt or task to its script.

    `usage` is for steps that state none (None sends none). `model` is the name in each reply.
    `requests` has each model request as a `ModelRequest`; `received` has every HTTP request.
    `exchanges` has the requests that were answered, for `support.faithful`.
    """

    def __init__(self, script, *, subagents=None, usage=DEFAULT_USAGE, model=None):
        self.requests: list[ModelRequest] = []
        self.received: list[Received] = []
        self.exchanges: list[Exchange] = []
        self.hanging = threading.Event()
        self._scripts = {**(subagents or {}), None: script}
        self._usage = usage
        self._model = model
        self._released = threading.Event()
        self._lock = threading.Lock()
        self._errors_served = Counter()
        self._faults = []

    def __enter__(self):
        self._http = _Server(self)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._thread = threading.Thread(target=self._http.serve_until_closed, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exc_info):
        self.release()
        self._http.close(self._thread)
        if self._faults:
            raise self._faults[0]

    def provider(self, wire="chat", **settings):
        """The SDK's provider dict for this server."""
        chosen = {
            "chat": {"type": "openai", "wire_api": "completions", "base_url": f"{self.url}/v1"},
            "responses": {"type": "openai", "wire_api": "responses", "base_url": f"{self.url}/v1"},
            "anthropic": {"type": "anthropic", "base_url": self.url},
        }[wire]
        # Always with a key: without one, an Azure provider asks the machine's metadata address.
        return {**chosen, "api_key": API_KEY, **settings}

    def release(self):
        """Ends every `Hang` and `Delay`, now and later."""
        self._released.set()

    def serve(self, received):
        """The status, headers and body that answer one HTTP request."""
        wire = wire_of(urlsplit(received.path).path)
        if wire is None or received.method != "POST":
            return error_response(HttpError(404, f"Nothing is served at {received.path}."))
        request = read_request(wire, received.body)
        self.requests.append(request)
        step = self._step_for(request, received)
        while isinstance(step, Delay | Hang):
            if isinstance(step, Hang):
                self.hanging.set()
            self._released.wait(step.seconds if isinstance(step, Delay) else None)
            step = step.then
        answer = step if isinstance(step, HttpError) else self.reply_for(step)
        self.exchanges.append(Exchange(request, answer, received.is_a_subagents))
        if isinstance(answer, HttpError):
            return error_response(answer)
        return 200, {}, write_reply(replace(request, model=self._model or request.model), answer)

    def reply_for(self, step):
        """The step with what it leaves open filled in."""
        reply = as_reply(step, "A step of the model server")
        calls = tuple(replace(call, id=call.id or fresh_id("call")) for call in reply.calls)
        usage = self._usage if reply.usage is NO_TOKENS else reply.usage
        return replace(reply, calls=calls, usage=usage)

    def _step_for(self, request, received):
        key = None
        if received.is_a_subagents:
            text = request.system_prompt + request.prompt
            key = next(key for key in self._scripts if key is None or key in text)
        script = self._scripts[key]
        if callable(script):
            return script(request)
        turn = 0
        for position, step in enumerate(script):
            if not isinstance(step, HttpError):
                if turn == request.turn:
                    return step
                turn += 1
            elif turn == request.turn:
                with self._lock:
                    self._errors_served[key, position] += 1
                    if self._errors_served[key, position] == 1 or position == len(script) - 1:
                        return step
        return HttpError(400, f"The model server has no step for reply {request.turn + 1}.")

    def _record_and_serve(self, received):
        self.received.append(received)
        try:
            return self.serve(received)
        except Exception as error:
            self._faults.append(error)
            return error_response(HttpError(400, f"The model server failed: {error!r}"))


def error_response(error):
    detail = {"type": "error", "message": error.message, "code": error.code}
    return error.status, error.headers, json_body({"type": "error", "error": detail})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, owner):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.owner = owner
        self.connections = set()
        self._closing = False

    def serve_until_closed(self):
        while not self._closing:
            self.handle_request()

    def close(self, thread):
        # A last connection wakes the thread at once, where shutdown() would wait for a poll.
        self._closing = True
        socket.create_connection(self.server_address).close()
        thread.join()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # An aborted run hangs up.
            super().handle()
        self.server.connections.discard(self.connection)

    def finish(self):
        with suppress(ConnectionError):
            super().finish()

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        content = self.rfile.read(int(headers.get("content-length", 0)))
        received = Received(self.command, self.path, headers, content)
        status, extra, body = self.server.owner._record_and_serve(received)
        self.send_response(status)
        sized = {"content-type": body.content_type, "content-length": str(len(body.content))}
        for name, value in (sized | extra).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.content)

    do_GET = do_DELETE = do_CONNECT = do_POST

    def log_message(self, *args):
        pass

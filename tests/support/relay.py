"""Stands between the runtime and a real model server, and notes each exchange."""

import json

import httpx

from aitest_engine.testing import Usage
from aitest_engine.wire.messages import Call, Reply
from aitest_engine.wire.reading import read_request, wire_of
from aitest_engine.wire.writing import Body
from support.model_server import Exchange, HttpError, ModelServer

_PASSED_ON = ("authorization", "x-api-key", "anthropic-version", "content-type")


class Relay(ModelServer):
    def __init__(self, base_url):
        super().__init__([])
        self._base_url = base_url.rstrip("/").removesuffix("/v1")

    def serve(self, received):
        wire = wire_of(received.path)
        response = httpx.post(
            self._base_url + received.path,
            content=received.content,
            headers={k: v for k, v in received.headers.items() if k in _PASSED_ON},
            timeout=None,
        )
        answer = (
            _READERS[wire](response) if response.is_success else HttpError(response.status_code)
        )
        request = read_request(wire, received.body)
        self.exchanges.append(Exchange(request, answer, received.is_a_subagents))
        return response.status_code, {}, Body(response.headers["content-type"], response.content)


def _call(name, arguments, call_id):
    try:
        return Call(name, json.loads(arguments or "{}"), call_id)
    except ValueError:
        return Call(name, arguments, call_id)


def _chat(response):
    body = response.json()
    (choice,) = body["choices"]
    message = choice["message"]
    return Reply(
        text=message.get("content"),
        reasoning=message.get("reasoning_content"),
        calls=tuple(
            _call(each["function"]["name"], each["function"]["arguments"], each["id"])
            for each in message.get("tool_calls") or ()
        ),
        finish_reason=choice["finish_reason"],
        usage=Usage(body["usage"]["prompt_tokens"], body["usage"]["completion_tokens"]),
    )


def _responses(response):
    body = response.json()
    messages = [item for item in body["output"] if item["type"] == "message"]
    calls = [item for item in body["output"] if item["type"] == "function_call"]
    return Reply(
        text="".join(part["text"] for item in messages for part in item["content"]),
        calls=tuple(_call(item["name"], item["arguments"], item["call_id"]) for item in calls),
        finish_reason="length" if body["status"] == "incomplete" else None,
        usage=Usage(body["usage"]["input_tokens"], body["usage"]["output_tokens"]),
    )


def _anthropic(response):
    blocks, usage, stop_reason = {}, {}, None
    for line in (each for each in response.text.split("\n") if each.startswith("data:")):
        match json.loads(line.removeprefix("data:")):
            case {"type": "message_start", "message": message}:
                usage |= message["usage"]
            case {"type": "message_delta", "usage": more, "delta": delta}:
                usage, stop_reason = usage | more, delta["stop_reason"]
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = {**block, "sent": ""}
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                blocks[index]["sent"] += delta.get("text") or delta.get("partial_json") or ""
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Reply(
        text="".join(b["sent"] for b in blocks.values() if b["type"] == "text"),
        calls=tuple(
            _call(b["name"], b["sent"], b["id"]) for b in blocks.values() if b["type"] == "tool_use"
        ),
        finish_reason="length" if stop_reason == "max_tokens" else None,
        usage=Usage(sum(usage.get(name) or 0 for name in inputs), usage["output_tokens"]),
    )


_READERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}

"""Writes a reply on any wire. The product itself writes only the chat wire."""

import json
import re
from dataclasses import dataclass

from aitest_engine.wire.messages import Reply
from aitest_engine.wire.writing import (
    charge_of,
    event_stream,
    fresh_id,
    json_body,
    write_chat_reply,
)

ENDINGS = {
    "chat": ("length", "content_filter", "refusal", "error"),
    "responses": ("length", "content_filter", "refusal"),
    "anthropic": ("length", "content_filter"),
}
"""The values of `finish_reason`, for a reply that is not whole, that each wire can carry."""


@dataclass(frozen=True, kw_only=True)
class OddReply(Reply):
    """A reply with what only some providers do."""

    id: str | None = None
    """Some give every reply the same one."""
    counts_reasoning_apart: bool = False
    """On the chat wire, the count of the output then leaves out the reasoning."""
    searches: str | None = None
    """On the responses wire, the namespace that the provider's own tool search opened."""


def write_reply(request, reply):
    writers = {"chat": write_chat_reply, "responses": _responses, "anthropic": _anthropic}
    body = writers[request.wire](request, reply)
    content = body.content
    if reply_id := getattr(reply, "id", None):
        content = re.sub(
            rb'"(chatcmpl|resp|msg)_[0-9a-f]{24}"', b'"%b"' % reply_id.encode(), content
        )
    if getattr(reply, "counts_reasoning_apart", False):
        count = reply.usage.output_tokens - reply.usage.reasoning_tokens
        content = re.sub(rb'(?<="completion_tokens":)\d+', b"%d" % count, content)
    return body._replace(content=content)


def _is_free_form(request, call):
    """Text for any other tool stands for arguments that are not a JSON object."""
    has_schema = any(t.name == call.name and t.input_schema for t in request.tools)
    return isinstance(call.arguments, str) and not has_schema


def _written(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _responses_message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content, **fields}


def _responses_items(request, reply):
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "summary": summary, "encrypted_content": "opaque"}
    if namespace := getattr(reply, "searches", None):
        by_server = {"execution": "server", "call_id": None}
        yield {"type": "tool_search_call", **by_server, "arguments": {"paths": [namespace]}}
        yield {"type": "tool_search_output", **by_server, "tools": []}
    if reply.commentary:
        yield _responses_message(reply.commentary, phase="commentary")
    if reply.finish_reason == "refusal":
        yield _responses_message("", content=[{"type": "refusal", "refusal": reply.text}])
    elif reply.text is not None:
        yield _responses_message(
            reply.text, **{"phase": "final_answer"} if reply.commentary else {}
        )
    for call in reply.calls:
        named = {"call_id": call.id or fresh_id("call"), "name": call.name}
        named |= {"namespace": namespace} if namespace else {}
        if _is_free_form(request, call):
            yield {"type": "custom_tool_call", **named, "input": call.arguments}
        else:
            yield {"type": "function_call", **named, "arguments": _written(call.arguments)}


def _responses(request, reply):
    items = [
        {"id": fresh_id("item"), "status": "completed", **i}
        for i in _responses_items(request, reply)
    ]
    head = {"id": fresh_id("resp"), "object": "response", "created_at": 0, "model": request.model}
    whole = {**head, "status": "completed", "output": items, **charge_of(reply)}
    reasons = {"length": "max_output_tokens", "content_filter": "content_filter"}
    if reason := reasons.get(reply.finish_reason):
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if usage := reply.usage:
        whole["usage"] = {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }
    if not request.stream:
        return json_body(whole)
    begun = {**head, "status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(items):
        place = {"output_index": index}
        events.append({"type": "response.output_item.added", **place, "item": item})
        if item["type"] == "message" and (text := item["content"][0].get("text")):
            delta = {"item_id": item["id"], "content_index": 0, "delta": text}
            events.append({"type": "response.output_text.delta", **place, **delta})
        events.append({"type": "response.output_item.done", **place, "item": item})
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return event_stream({**event, "sequence_number": n} for n, event in enumerate(events))


def _anthropic_blocks(request, reply):
    """Each block whole, what it starts as in a stream, and the deltas that fill it."""
    if reply.reasoning is not None:
        yield (
            {"type": "thinking", "thinking": reply.reasoning, "signature": "opaque"},
            {"thinking": "", "signature": ""},
            [
                {"type": "thinking_delta", "thinking": reply.reasoning},
                {"type": "signature_delta", "signature": "opaque"},
            ],
        )
    if reply.text is not None:
        text = {"text": reply.text}
        yield {"type": "text", **text}, {"text": ""}, [{"type": "text_delta", **text}]
    for call in reply.calls:
        # This wire has no free-form tools: the runtime offers them with one argument.
        is_free_form = isinstance(call.arguments, str) and call.name == "apply_patch"
        given = {"input": call.arguments} if is_free_form else call.arguments
        named = {"id": call.id or fresh_id("toolu"), "name": call.name}
        yield (
            {"type": "tool_use", **named, "input": given},
            {"input": {}},
            [{"type": "input_json_delta", "partial_json": _written(given)}],
        )


def _anthropic(request, reply):
    blocks = list(_anthropic_blocks(request, reply))
    head = {"id": fresh_id("msg"), "type": "message", "role": "assistant", "model": request.model}
    reasons = {"length": "max_tokens", "content_filter": "refusal"}
    reason = reasons.get(reply.finish_reason, "tool_use" if reply.calls else "end_turn")
    ending = {"stop_reason": reason, "stop_sequence": None}
    counted = charge_of(reply)
    if usage := reply.usage:
        counted["usage"] = {
            "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
        }
    if not request.stream:
        return json_body({**head, "content": [block[0] for block in blocks], **ending, **counted})
    events = [{"type": "message_start", "message": {**head, "content": [], **counted}}]
    for index, (whole, emptied, deltas) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": whole | emptied},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": ending, **counted}, {"type": "message_stop"}]
    return event_stream(events)

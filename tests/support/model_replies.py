"""Writes a reply on any wire. The product itself writes only the chat wire."""

import json

from aitest_engine.wire.writing import event_stream, fresh_id, json_body, write_chat_reply


def write_reply(request, reply):
    writers = {"chat": write_chat_reply, "responses": _responses, "anthropic": _anthropic}
    return writers[request.wire](request, reply)


def _responses_items(reply):
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "summary": summary, "encrypted_content": "opaque"}
    if reply.text is not None:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield {"type": "message", "role": "assistant", "content": content}
    for call in reply.calls:
        named = {"call_id": call.id or fresh_id("call"), "name": call.name}
        if isinstance(call.arguments, str):
            yield {"type": "custom_tool_call", **named, "input": call.arguments}
        else:
            yield {"type": "function_call", **named, "arguments": json.dumps(call.arguments)}


def _responses(request, reply):
    items = [{"id": fresh_id("item"), "status": "completed", **i} for i in _responses_items(reply)]
    head = {"id": fresh_id("resp"), "object": "response", "created_at": 0, "model": request.model}
    whole = {**head, "status": "completed", "output": items}
    if usage := reply.usage:
        whole["usage"] = {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens_details": {"reasoning_tokens": 0},
        }
    if not request.stream:
        return json_body(whole)
    begun = {**head, "status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(items):
        place = {"output_index": index}
        events.append({"type": "response.output_item.added", **place, "item": item})
        if item["type"] == "message":
            delta = {"item_id": item["id"], "content_index": 0, "delta": reply.text}
            events.append({"type": "response.output_text.delta", **place, **delta})
        events.append({"type": "response.output_item.done", **place, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return event_stream({**event, "sequence_number": n} for n, event in enumerate(events))


def _anthropic_blocks(reply):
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
        given = {"input": call.arguments} if isinstance(call.arguments, str) else call.arguments
        named = {"id": call.id or fresh_id("toolu"), "name": call.name}
        yield (
            {"type": "tool_use", **named, "input": given},
            {"input": {}},
            [{"type": "input_json_delta", "partial_json": json.dumps(given)}],
        )


def _anthropic(request, reply):
    blocks = list(_anthropic_blocks(reply))
    head = {"id": fresh_id("msg"), "type": "message", "role": "assistant", "model": request.model}
    ending = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    counted = {}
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

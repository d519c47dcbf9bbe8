"""Compares evidence with what a model server really received and sent.

with ModelServer(steps) as server:
    result = await run_copilot(served(server), "Go.")
assert_faithful(result, server.exchanges)
"""

import re
from collections import Counter

from aitest_engine.errors import LIMITS
from aitest_engine.wire.messages import Reply

_TIME_STAMP = re.compile(r"<current_datetime>[^<]*</current_datetime>")
_BEFORE_AN_IMAGE = "Here is an image:"
_STOP_REASONS = {
    "length": "reply_cut",
    "content_filter": "reply_blocked",
    "refusal": "reply_blocked",
    "error": "execution_error",
}


def assert_faithful(result, exchanges):
    """Nothing may differ, except about a call whose own `capture_errors` say so."""
    found = list(differences(result, exchanges))
    assert not found, "\n".join([*found, f"capture_errors: {result.capture_errors}"])


def differences(result, exchanges):
    """`exchanges` are those of this result's message alone, which must be a session's first."""
    by_agent = {}
    for exchange in exchanges:
        # A subagent's prompt has a time stamp, which tells two with the same task apart.
        prompt = next(m.text for m in exchange.request.messages if _TIME_STAMP.search(m.text))
        key = _paragraphs(prompt, stamps=True)[:2] if exchange.is_a_subagents else []
        by_agent.setdefault(tuple(key), []).append(exchange)
    for name, run in result.walk():
        start = _paragraphs(run.turns[0].model_view or run.turns[0].content) if run.turns else []
        keys = (key for key in by_agent if (key and key[-1] in start if name else not key))
        own = by_agent.pop(next(keys, None), [])
        for what, saved, real in _comparisons(run, own):
            if saved != real:
                yield f"{name or 'main'}, {what}: saved {_short(saved)}, but it was {_short(real)}"
    yield from (f"No result has the subagent that was asked {key}" for key in by_agent)
    replies = [each.answer for each in exchanges if isinstance(each.answer, Reply)]
    is_named = any("usage is unknown" in gap for gap in result.capture_errors)
    if replies and all(reply.usage for reply in replies) and not is_named:
        tokens = sum(reply.usage.input_tokens + reply.usage.output_tokens for reply in replies)
        if result.total_tokens != tokens:
            yield f"total_tokens: saved {result.total_tokens}, but it was {tokens}"


def _short(value):
    return re.sub(r"(.)\1{20,}", r"\1\1\1...", repr(value))[:1500]


def _comparisons(run, exchanges):
    """Each is what is compared, what the evidence has, and what the server had."""
    answered = [each for each in exchanges if isinstance(each.answer, Reply)]
    replies = [each.answer for each in answered]
    places = [index for index, turn in enumerate(run.turns) if turn.role == "assistant"]
    yield "replies", len(places), len(replies)
    yield "failed requests", len(run.model_failures), len(exchanges) - len(answered)
    yield "reasoning", run.reasoning_traces, [r.reasoning for r in replies if r.reasoning]
    yield "usage", list(map(_saved_usage, run.usage)), list(map(_real_usage, replies))
    if not answered:
        return
    last = replies[-1]
    ended_by_itself = exchanges[-1].answer is last and run.stop_reason not in LIMITS
    if ended_by_itself and not last.calls and (last.text or last.finish_reason in _STOP_REASONS):
        yield "stop_reason", run.stop_reason, _STOP_REASONS.get(last.finish_reason, "completed")
    yield from _what_was_offered(run, answered[0].request)
    earlier, start = None, 0
    for number, (place, exchange) in enumerate(zip(places, answered, strict=False), start=1):
        since = run.turns[start:place]
        for what, saved, real in (
            *_what_was_sent(since, exchange.request, earlier),
            *_what_was_said(run.turns[place], exchange.answer),
        ):
            yield f"{what} of reply {number}", saved, real
        earlier, start = exchange.request, place


def _saved_usage(usage):
    return usage.input_tokens, usage.output_tokens, usage.ai_credits


def _real_usage(reply):
    usage = reply.usage
    return usage and usage.input_tokens, usage and usage.output_tokens, reply.ai_credits


def _what_was_offered(run, request):
    yield "the system prompt", run.effective_system_prompt, request.system_prompt
    if run.available_tools is not None:
        saved, real = (
            {(t.name, t.deferred) for t in ts} for ts in (run.available_tools, request.tools)
        )
        yield "the tools", sorted(saved - real), sorted(real - saved)


def _what_was_said(turn, reply):
    said = [text for text in (reply.commentary, reply.text) if text]
    yield "the text", [text for text in (turn.commentary, turn.content) if text], said
    ending = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    yield "finish_reason", turn.finish_reason, ending
    yield (
        "the calls",
        [(c.call_id, c.name) for c in turn.tool_calls],
        [(c.id, c.name) for c in reply.calls],
    )
    for saved, real in zip(turn.tool_calls, reply.calls, strict=False):
        if not any("arguments" in gap for gap in saved.capture_errors):
            asked = saved.requested_arguments or saved.arguments
            yield f"the arguments of {real.name}", asked, _as_object(real.arguments)


def _as_object(arguments):
    return {"input": arguments} if isinstance(arguments, str) else arguments


def _what_was_sent(turns, request, earlier):
    """`turns` begin with the reply before, and `earlier` is the request that it answered."""
    calls = [call for turn in turns for call in turn.tool_calls]
    results = [message for message in request.messages if message.role == "tool"]
    new_results = results[len(results) - len(calls) :]
    notices = [turn.content for turn in turns if turn.kind == "notice"]
    if not any(call.capture_errors for call in calls):
        told = [_without_notices(message.text, notices) for message in new_results]
        yield "the results", [_seen(call) for call in calls], told
    if earlier and not any(call.capture_errors for call in calls):
        shown = [i for c in calls for i in (c.images if c.model_images is None else c.model_images)]
        sent = Counter(i.data for i in request.images) - Counter(i.data for i in earlier.images)
        yield "the images", Counter(image.data for image in shown), sent
    kinds = (None, "reminder", "skill", "continuation", "notification")
    saved = Counter(
        paragraph
        for turn in turns
        if turn.role in ("user", "system") and turn.kind in kinds
        for paragraph in _paragraphs(turn.model_view or turn.content)
    )
    real = _user_paragraphs(request) - _user_paragraphs(earlier)
    yield "the other messages", sorted((saved - real).elements()), sorted((real - saved).elements())


def _seen(call):
    return (call.result or "") if call.model_view is None else call.model_view


def _without_notices(text, notices):
    for notice in notices:
        text = text.removesuffix(notice).removesuffix("\n") if text.endswith(notice) else text
    return text


def _user_paragraphs(request):
    """Paragraphs, since one wire joins the messages that another keeps apart."""
    messages = (
        (message for message in request.messages if message.role == "user") if request else ()
    )
    return Counter(paragraph for message in messages for paragraph in _paragraphs(message.text))


def _paragraphs(text, stamps=False):
    if stamps:
        text = text[_TIME_STAMP.search(text).start() :]
    parts = (part.strip() for part in (text if stamps else _TIME_STAMP.sub("", text)).split("\n\n"))
    return [part for part in parts if part and part != _BEFORE_AN_IMAGE]

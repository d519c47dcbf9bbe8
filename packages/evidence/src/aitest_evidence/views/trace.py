"""The short trace of a run, to show beside a failed assertion."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from aitest_evidence.records.entry import TestReport
from aitest_evidence.records.parts import ToolCall
from aitest_evidence.records.result import EvalResult
from aitest_evidence.redaction.routes import redacted

_MOST_RUNS = 6
_MOST_CALLS = 24
_MOST_NOTES = 8


def titled_traces(results: Sequence[EvalResult]) -> Iterator[tuple[str, str]]:
    """A title and a trace for each of a test's last runs."""
    for number, result in list(enumerate(results, start=1))[-_MOST_RUNS:]:
        result = redacted(result)
        name = TestReport(name="", outcome="failed", eval_result=result).eval_name
        place = f" {number} of {len(results)}" if len(results) > 1 else ""
        yield f"aitest run{place}: {_brief(name)}, {result.source}", _trace(result)


def _trace(result: EvalResult) -> str:
    prompt = next((turn.content for turn in result.turns if turn.role == "user"), None)
    calls = [
        _describe_call(call, subagent)
        for subagent, run in result.walk()
        for call in run.all_tool_calls
    ]
    asked = [
        _brief(f"[{each.server}] {each.kind} {_shorten(each.message, 200)!r} -> {each.action}", 300)
        for each in result.server_requests or ()
    ]
    ending = f"{result.stop_reason}: {result.error}" if result.error else str(result.stop_reason)
    rows = [
        ("prompt", "(not sent)" if prompt is None else _brief(prompt, 300)),
        *(("call", line) for line in _ends(calls, _MOST_CALLS) or ["(none)"]),
        *(("asked", line) for line in _ends(asked, _MOST_NOTES)),
        (
            "reply",
            "(none)" if result.final_response is None else _brief(result.final_response, 500),
        ),
        ("stop", _brief(ending, 1000)),
        *(("stderr", line) for line in _stderr_lines(result)),
        *(("capture", _brief(line, 300)) for line in _ends(result.capture_errors, _MOST_NOTES)),
    ]
    return "\n".join(f"{label:<8}{text}" for label, text in rows)


def _stderr_lines(result: EvalResult) -> Iterator[str]:
    """The end of the standard error of each server that had a failed call."""
    calls = (call for _, run in result.walk() for call in run.all_tool_calls)
    failed = {c.mcp_server for c in calls if c.success is False and not (c.denied or c.injected)}
    for server in result.mcp_servers or ():
        if server.name in failed and server.stderr:
            for line in server.stderr.splitlines()[-3:]:
                yield f"[{_brief(server.name)}] {_brief(line, 300)}"


def _describe_call(call: ToolCall, subagent: str | None) -> str:
    who = "" if subagent is None else f"[{_brief(subagent)}] "
    arguments = _brief(json.dumps(call.arguments, ensure_ascii=False))
    return f"{who}{_brief(call.name)} {arguments} -> {', '.join(_outcome(call))}"


def _outcome(call: ToolCall) -> Iterator[str]:
    if call.denied:
        yield "denied"
    elif not call.completion_received:
        yield "did not end"
    else:
        yield "ok" if call.success else "failed"
    if call.exit_code is not None:
        yield f"exit code {call.exit_code}"
    if call.images:
        yield f"{len(call.images)} image(s)"
    if (text := call.error or call.result) is not None:
        yield json.dumps(_shorten(text, 200), ensure_ascii=False)


def _ends(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [
        *lines[: most // 2],
        f"({len(lines) - most} more in the evidence)",
        *lines[-most // 2 :],
    ]


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text)} characters)"


def _brief(text: str, limit: int = 160) -> str:
    """On one line, so that captured text cannot pose as a line of pytest's or as a CI command."""
    return _shorten(text, limit).replace("\n", r"\n")

"""Every part of an MCP tool's result, held to what the model's server really got."""

import base64

import pytest

from aitest_engine import run_copilot
from aitest_engine.testing import call, say
from aitest_evidence import redacted
from support.probe_server import png, probe, text
from support.runs import assert_whole, play, served

SERVERS = {"p": probe()}
SOUND, ARCHIVE = b"RIFF\xff\xfe a sound", b"\x1f\x8b\xff an archive"
FOR_THE_USER = {"annotations": {"audience": ["user"]}}


def encoded(data):
    return base64.b64encode(data).decode()


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "shop://file", **fields}}


@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
async def test_every_part_is_kept_in_order_with_whether_the_model_saw_it(serve, wire):
    content = [
        text("For all."),
        text("For the user alone.") | FOR_THE_USER,
        {"type": "audio", "mimeType": "audio/wav", "data": encoded(SOUND)},
        resource(mimeType="application/gzip", blob=encoded(ARCHIVE)),
        resource(text="A receipt."),
        {"type": "resource_link", "uri": "shop://list", "name": "List", "description": "Prices."},
        {"type": "image", "mimeType": "image/png", "data": encoded(png(1))},
        {"type": "image", "mimeType": "image/png", "data": encoded(png(2))} | FOR_THE_USER,
    ]
    model = serve([call("p-raw", result={"content": content}), say("Done.")])
    result = await run_copilot(served(model, wire, mcp_servers=SERVERS), "Go.")
    assert_whole(result)
    (raw,) = result.all_tool_calls
    assert [part.type for part in raw.parts] == [part["type"] for part in content]
    _, private, sound, archive, receipt, link, *_ = raw.parts
    assert (private.text, private.other) == ("For the user alone.", FOR_THE_USER)
    assert (sound.data, sound.media_type, archive.data) == (SOUND, "audio/wav", ARCHIVE)
    assert (receipt.uri, receipt.text) == ("shop://file", "A receipt.")
    assert (link.uri, link.name, link.description) == ("shop://list", "List", "Prices.")
    assert [image.data for image in raw.images] == [png(1), png(2)]

    # Each is in the request once as an argument of the call, and again if it came back.
    marks = ["For all.", private.text, encoded(SOUND), encoded(ARCHIVE), "A receipt.", link.uri]
    marks += [encoded(png(1)), encoded(png(2))]
    request = repr(model.received[-1].body)
    assert [part.seen for part in raw.parts] == [request.count(mark) > 1 for mark in marks]


async def test_a_secret_in_a_binary_resource_of_text_is_redacted():
    content = [resource(mimeType="text/plain", blob=encoded(b"The key is hunter2-lamp-77."))]
    step = call("p-raw", result={"content": content})
    result = await play(step, mcp_servers=SERVERS, secrets=["hunter2-lamp-77"])
    assert_whole(result)
    assert result.all_tool_calls[0].parts[0].text == "The key is hunter2-lamp-77."
    (part,) = redacted(result).all_tool_calls[0].parts
    assert part.data is None
    assert "hunter2" not in part.text


async def test_progress_and_log_messages_are_kept():
    logged = {"level": "warning", "logger": "stock", "data": {"pens": 0}}
    notices = [
        {"method": "progress", "params": {"progress": 1, "total": 2, "message": "Half."}},
        {"method": "message", "params": logged},
    ]
    result = await play(
        call("p-slow", seconds=0.3, notify=notices), call("p-echo"), mcp_servers=SERVERS
    )
    assert_whole(result)
    slow, plain = result.all_tool_calls
    assert slow.progress == ["1.0/2.0 (50%): Half."]
    assert (plain.progress, plain.parts) == (None, None)
    assert result.mcp_servers[0].log_messages == [logged]


async def test_a_report_just_before_the_result_is_kept_in_the_runtimes_words():
    reports = [
        {"progress": 1},
        {"progress": 1.5, "message": "Packing."},
        {"progress": 2.5, "total": 4, "message": ""},
        {"progress": 3, "total": 0},
        *({"progress": step, "total": 40} for step in range(4, 41)),
    ]
    notices = [{"method": "progress", "params": each} for each in reports]
    result = await play(
        call("p-slow", seconds=0.3, notify=notices),
        *[call("p-echo", notify=notices)] * 3,
        mcp_servers=SERVERS,
    )
    unhurried, *hurried = (each.progress for each in result.all_tool_calls)
    assert len(unhurried) == len(reports)
    assert hurried == [unhurried] * 3


async def test_what_the_runtime_takes_from_an_answer_is_kept():
    result = await play(
        call("p-raw", result={"content": [text("Sent.")], "_meta": {"trace": 7}}),
        call("p-echo", error={"code": -32000, "message": "No.", "data": {"retry_s": 3}}),
        call("p-shots"),
        mcp_servers=SERVERS,
    )
    assert_whole(result)
    assert [each.mcp_extras for each in result.all_tool_calls] == [
        {"_meta": {"trace": 7}},
        {"data": {"retry_s": 3}},
        None,
    ]
    assert result.mcp_servers[0].capture_errors == []


LONG_NOTICE = {"method": "message", "params": {"level": "error", "data": "x" * 9000}}


@pytest.mark.parametrize(
    ("step", "gaps"),
    [
        (call("p-big", size=9000), ["A call or its answer"]),
        (call("p-echo", value="x" * 9000), ["A call or its answer"]),
        (call("p-echo", notify=[LONG_NOTICE]), ["A call or its answer", "1 of its notifications"]),
    ],
)
async def test_what_was_too_long_for_the_log_is_named_with_its_server(step, gaps):
    result = await play(step, mcp_servers=SERVERS)
    assert_whole(result)
    found = result.mcp_servers[0].capture_errors
    assert all(gap.startswith(start) for gap, start in zip(found, gaps, strict=True)), found

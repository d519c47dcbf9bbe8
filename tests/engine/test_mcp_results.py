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

"""Requests that the runtime cannot be made to send on demand."""

import gzip
import json

import httpx
import pytest
import zstandard

from aitest_engine.errors import RunStopped
from aitest_engine.wire.audit import audit_request, is_model_request, with_texts

URL = "http://127.0.0.1/v1/chat/completions"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


def body_with(*messages):
    return {"model": "m", "messages": list(messages)}


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)]
)
def test_a_compressed_body_is_audited(encoding, compress):
    content = compress(json.dumps(body_with({"role": "user", "content": [IMAGE]})).encode())
    headers = {"content-encoding": encoding, "authorization": "Bearer made-up"}
    request = httpx.Request("POST", URL, headers=headers, content=content)

    untouched, audit = audit_request(request, "1", None)
    assert untouched is request
    assert audit.image_details == [None]

    changed, audit = audit_request(request, "1", "low")
    assert audit.image_details == ["low"]
    assert json.loads(changed.content)["messages"][0]["content"][0]["image_url"]["detail"] == "low"
    assert "content-encoding" not in changed.headers
    assert changed.headers["content-length"] == str(len(changed.content))
    assert changed.headers["authorization"] == "Bearer made-up"


def test_the_texts_of_a_compressed_body_are_changed_or_it_is_not_sent():
    content = gzip.compress(json.dumps(body_with({"role": "user", "content": "evals"})).encode())
    headers = {"content-encoding": "gzip"}
    request = httpx.Request("POST", URL, headers=headers, content=content)
    changed = with_texts(request, lambda text: text.replace("evals", ""))
    assert json.loads(changed.content) == body_with({"role": "user", "content": ""})
    assert "content-encoding" not in changed.headers
    with pytest.raises(RunStopped, match="not sent: its body could not be decompressed"):
        with_texts(httpx.Request("POST", URL, headers=headers, content=b"odd"), str.strip)


def test_arguments_that_look_like_an_image_or_are_broken_are_left_alone():
    calls = [
        {"id": "1", "type": "function", "function": {"name": "a", "arguments": json.dumps(IMAGE)}},
        {"id": "2", "type": "function", "function": {"name": "a", "arguments": '{"cut'}},
    ]
    request = httpx.Request("POST", URL, json=body_with({"role": "assistant", "tool_calls": calls}))
    sent, audit = audit_request(request, "1", "low")
    assert sent is request
    assert audit.image_count == 0


@pytest.mark.parametrize(
    ("url", "given"),
    [
        ("http://127.0.0.1/v1/private", {"json": body_with()}),
        (URL, {"content": b"private"}),
        (URL, {"content": b'{"model": "private\xff"}'}),
        (URL, {"content": b"private", "headers": {"content-encoding": "gzip"}}),
        (URL, {"json": ["private"]}),
        (URL, {"json": {"messages": []}}),
        (URL, {"json": body_with("private")}),
        (URL, {"json": body_with() | {"model": ["private"]}}),
        (URL, {"json": body_with() | {"tools": [{"private": 1}]}}),
    ],
)
def test_what_cannot_be_audited_stops_the_run_without_quoting_it(url, given):
    with pytest.raises(RunStopped) as stopped:
        audit_request(httpx.Request("POST", url, **given), "1", None)
    assert stopped.value.reason == "request_audit_error"
    assert "private" not in stopped.value.message


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("POST", "/openai/deployments/d/chat/completions?api-version=2024-10-21", True),
        ("POST", "/responses", True),
        ("POST", "/v1/messages?beta=true", True),
        ("POST", "/v1/messages/count_tokens", False),
        ("POST", "/models/session", False),
        ("GET", "/meta", False),
        ("GET", "/responses", False),
    ],
)
def test_model_requests_are_told_from_others(method, path, expected):
    assert is_model_request(httpx.Request(method, f"http://127.0.0.1{path}")) is expected

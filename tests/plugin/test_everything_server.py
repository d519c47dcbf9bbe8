"""The saved evidence of every tool of the everything server, held to what that really sent."""

import base64
import json
from types import SimpleNamespace

import pytest

from support.everything import everything, tapped
from support.pytest_project import Project

KINDS = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    notes = folder / "tap.txt"
    finished = Project(folder, "every_tool").run(env={"EVERYTHING": json.dumps(everything(notes))})
    assert finished.status == 0, finished.output
    result = finished.entry("test_every_tool").eval_result
    client, server = tapped(notes, "client"), tapped(notes, "server")
    answers = {each["id"]: each for each in server if "method" not in each}
    return SimpleNamespace(
        report=finished.report,
        result=result,
        client=client,
        server=server,
        answers_to=lambda method: [
            (each.get("params"), answers[each["id"]]) for each in with_method(client, method)
        ],
    )


def with_method(messages, *methods):
    return [each for each in messages if each.get("method") in methods]


def exchanges(run):
    """Each call in the evidence, with its request and the server's answer."""
    pairs = zip(run.result.all_tool_calls, run.answers_to("tools/call"), strict=True)
    return [(call, params, answer) for call, (params, answer) in pairs]


def content_of(call):
    """The `content` of an MCP result, built from the evidence alone."""
    if call.parts is None:
        return [{"type": "text", "text": call.result}]
    originals = map(base64.b64decode, (call.mcp_extras or {}).get("images", ()))
    images, content = iter(list(originals) or [image.data for image in call.images]), []
    for part in call.parts:
        data = next(images) if part.type == "image" else part.data
        fields = {"uri": part.uri, "mimeType": part.media_type, "text": part.text}
        fields |= {"data": data, "name": part.name, "description": part.description}
        given = {key: value for key, value in fields.items() if value is not None}
        content.append({"type": part.type, **given, **part.other})
    return content


def decoded(part):
    """In the evidence a resource's fields are its part's own, and one in UTF-8 is text."""
    fields = {**part, **part.get("resource", {})}
    fields.pop("resource", None)
    if "data" in fields:
        fields["data"] = base64.b64decode(fields["data"])
    elif blob := base64.b64decode(fields.pop("blob", "")):
        fields |= {"text": blob.decode()} if blob.isascii() else {"data": blob}
    return fields


def test_every_tool_is_called_and_the_evidence_is_complete(run):
    listed = {tool["name"] for tool in run.answers_to("tools/list")[-1][1]["result"]["tools"]}
    assert {call.mcp_tool for call in run.result.all_tool_calls} == listed
    assert len(run.report.tool_rows()) == len(listed)
    assert all(row["calls"] for row in run.report.tool_rows())
    assert run.result.evidence_complete, run.result.capture_errors


def test_each_result_is_what_the_server_sent(run):
    for call, params, answer in exchanges(run):
        assert (call.mcp_tool, call.arguments) == (params["name"], params["arguments"])
        sent = answer["result"]
        assert sent.keys() <= {"content", "structuredContent", "isError"}
        assert content_of(call) == list(map(decoded, sent["content"]))
        assert call.structured_content == sent.get("structuredContent")
        assert call.success is not sent.get("isError", False)


def test_all_progress_and_log_messages_are_kept(run):
    reports = [each["params"] for each in with_method(run.server, "notifications/progress")]
    for call, params, _ in exchanges(run):
        own = [
            each for each in reports if each["progressToken"] == params["_meta"]["progressToken"]
        ]
        assert [text.partition(" ")[0] for text in call.progress or ()] == [
            f"{each['progress']:.1f}/{each['total']:.1f}" for each in own
        ]
    logged = [each["params"] for each in with_method(run.server, "notifications/message")]
    assert reports
    assert logged
    assert run.result.mcp_servers[0].log_messages == logged


def test_each_request_is_saved_with_the_answer_that_the_server_got(run):
    answers = {each["id"]: each["result"] for each in run.client if "method" not in each}
    callers = {call.call_id: call.mcp_tool for call in run.result.all_tool_calls}
    saved = run.result.server_requests
    assert [callers[each.call_id] for each in saved] == [
        "trigger-elicitation-request",
        "trigger-sampling-request",
        "trigger-url-elicitation",
    ]
    for request, sent in zip(saved, with_method(run.server, *KINDS), strict=True):
        assert (request.kind, request.action) == (KINDS[sent["method"]], "accept")
        got = answers[sent["id"]]
        assert request.params == sent["params"]
        is_text = request.kind == "sampling"
        assert request.answer == (got["content"]["text"] if is_text else got.get("content"))


def test_what_the_server_says_of_itself_is_saved_or_named_as_missing(run):
    ((_, greeting),) = run.answers_to("initialize")  # So it was started only once.
    (server,) = run.result.mcp_servers
    assert server.server_info == greeting["result"]["serverInfo"]
    assert server.instructions == greeting["result"]["instructions"]
    assert server.declared_tools is None
    assert server.capture_errors == [
        "Its list of tools was over 8 KiB, so declared_tools is missing or not whole"
    ]


def test_the_runtime_asks_for_no_resources_or_prompts_and_offers_no_roots(run):
    asked = {each["method"] for each in run.client if "method" in each}
    assert not [method for method in asked if method.startswith(("resources/", "prompts/"))]
    ((hello, _),) = run.answers_to("initialize")
    assert hello["capabilities"].keys() == {"sampling", "elicitation"}

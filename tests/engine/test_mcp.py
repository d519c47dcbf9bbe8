import socket
import subprocess
import sys

import pytest

from aitest_engine import run_copilot
from aitest_engine.testing import call, say
from support.probe_server import png, probe
from support.runs import assert_whole, play, served, until

SERVERS = {"p": probe()}

OFFICIAL_SERVER = """
import socket, sys, uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from support.probe_server import png
import os

server = MCPServer("bank")

@server.tool()
def balance(account: str) -> dict[str, int]:
    return {"euros": int(account)}

@server.tool(structured_output=False)
def text(size: int) -> str:
    return "x" * size

@server.tool(structured_output=False)
def nothing() -> None: ...

@server.tool()
def fail() -> str:
    raise ToolError("account 7 is frozen")

@server.tool()
def shot() -> Image:
    return Image(data=png(1), format="png")

@server.tool()
def die() -> str:
    os._exit(3)

config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


async def test_each_kind_of_output_is_told_apart(serve):
    names = ["structured", "fail", "empty", "nothing", "unknown", "die"]
    server = serve([*(call(f"p-{name}") for name in names), say("Done.")])
    result = await run_copilot(served(server, mcp_servers=SERVERS), "Go.")
    assert_whole(result)
    structured, fail, empty, nothing, unknown, die = calls = result.all_tool_calls
    assert (structured.result, structured.structured_content) == ("12 euros", {"euros": 12})
    assert (structured.mcp_server, structured.mcp_tool) == ("p", "structured")
    assert (fail.success, fail.result, fail.denied) == (False, "account 7 is frozen", False)
    assert "account 7 is frozen" in fail.error
    assert (empty.result, nothing.result) == ("", None)
    assert "does not exist" in unknown.error
    assert (die.success, die.result) == (False, None)
    seen = [c.result if c.model_view is None else c.model_view for c in calls]
    assert seen == [told.text for told in server.requests[-1].tool_results]
    assert [(s.name, s.status) for s in result.mcp_servers] == [("p", "connected")]


async def test_a_large_output_is_kept_whole(serve):
    server = serve([call("p-big", size=5_000_000), say("Done.")])
    result = await run_copilot(served(server, mcp_servers=SERVERS), "Go.")
    assert_whole(result)
    (big,) = result.all_tool_calls
    assert big.result == "x" * 5_000_000 + "END"
    assert big.model_view == server.requests[-1].last_result


async def test_images_are_kept_once_in_order_and_reach_the_model(serve):
    server = serve([call("p-shots", shades=[1, 1, 2]), call("p-shots", shades=[3]), say("Seen.")])
    result = await run_copilot(served(server, mcp_servers=SERVERS), "Go.")
    assert_whole(result)
    first = result.all_tool_calls[0]
    assert (first.image_content, first.image_media_type) == (png(1), "image/png")
    assert [image.data for image in first.additional_images] == [png(1), png(2)]
    expected = [png(1), png(1), png(2), png(3)]
    assert [image.data for image in result.tool_images_for("p-shots")] == expected
    assert [image.data for image in server.requests[-1].images] == expected


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (call("p-bad_image"), "malformed"),
        (
            call(
                "p-raw",
                result={"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]},
            ),
            "malformed",
        ),
        (
            call(
                "p-raw",
                result={
                    "content": [{"type": "audio", "mimeType": "audio/wav", "data": "not base64!"}]
                },
            ),
            "audio/wav",
        ),
    ],
)
async def test_what_cannot_be_kept_is_a_capture_error(step, cause):
    result = await play(step, mcp_servers=SERVERS)
    assert result.success
    assert result.evidence_complete is False
    assert cause in result.capture_errors[0]


async def test_a_server_of_the_official_package_over_http(request):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process = subprocess.Popen(
            [sys.executable, "-c", OFFICIAL_SERVER, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            cwd=request.config.rootpath / "tests",
        )
    try:
        result = await play(
            call("bank-balance", account="7"),
            call("bank-text", size=5_000_000),
            call("bank-text", size=0),
            *(call(f"bank-{name}") for name in ("nothing", "fail", "shot", "die")),
            mcp_servers={"bank": {"url": url}},
        )
        await until(lambda: process.poll() is not None or not result.success)
    finally:
        process.kill()
        process.wait()
    assert_whole(result)
    balance, large, empty, nothing, fail, shot, die = result.all_tool_calls
    assert balance.structured_content == {"euros": 7}
    assert (len(large.result), empty.result, nothing.result) == (5_000_000, "", None)
    assert "account 7 is frozen" in fail.error
    assert shot.image_content == png(1)
    assert die.success is False
    (bank,) = result.mcp_servers
    assert bank.server_info["name"] == "bank"
    assert bank.declared_tools["balance"]["output_schema"]["type"] == "object"

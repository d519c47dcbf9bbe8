"""An MCP server over stdio that can misbehave on request.

It speaks the protocol by hand, since the official package starts slowly and refuses to send
malformed results. PROBE_START chooses how it starts: `slow`, `hang` or `crash`. PROBE_TOOLS
names tools, with commas between them, to have in place of the usual ones. PROBE_INSTRUCTIONS has
its instructions, and PROBE_FIRST_TOOL has JSON to add to the first tool's definition. With
PROBE_GROWS it has `add_tool`.

Any tool also takes `notify`, a list of notifications to send first; `ask`, a request to put to the
client; and `error`, a protocol error to answer with.
"""

import base64
import json
import os
import queue
import struct
import sys
import threading
import time
import uuid
import zlib


def png(shade):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, shade, 0, 0])))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def text(value):
    return {"type": "text", "text": value}


def image(data):
    return {"type": "image", "mimeType": "image/png", "data": data}


def shots(shades=(1, 2, 3)):
    images = [image(base64.b64encode(png(shade)).decode()) for shade in shades]
    return {"content": [text("shots"), *images]}


def slow(seconds):
    time.sleep(seconds)
    return {"content": [text("awake")]}


def die(words=""):
    print(words, end="", file=sys.stderr, flush=True)
    os._exit(3)


def add_tool(name):
    TOOLS[name] = TOOLS["echo"]
    notify("tools/list_changed", {}, None)
    return {"content": [text("added")]}


TOOLS = {
    "echo": lambda value="": {"content": [text(value)]},
    "env": lambda name: {"content": [text(os.environ.get(name, "unset"))]},
    "pid": lambda: {"content": [text(str(os.getpid()))]},
    "structured": lambda: {"content": [text("12 euros")], "structuredContent": {"euros": 12}},
    "fail": lambda: {"content": [text("account 7 is frozen")], "isError": True},
    "empty": lambda: {"content": [text("")]},
    "nothing": lambda: {"content": []},
    "big": lambda size: {"content": [text("x" * size + "END")]},
    "raw": lambda result: result,
    "shots": shots,
    "bad_image": lambda: {"content": [text("shot"), image("not base64!")]},
    "slow": slow,
    "die": die,
}


def notify(method, params, token):
    params = {**params, "progressToken": token} if method == "progress" else params
    notice = {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}
    with OUTPUT:
        print(json.dumps(notice), flush=True)


def ask(method, params):
    """Put a request to the client. The call's result is the client's reply."""
    id_ = uuid.uuid4().hex
    REPLIES[id_] = queue.Queue()
    with OUTPUT:
        print(
            json.dumps({"jsonrpc": "2.0", "id": id_, "method": method, "params": params}),
            flush=True,
        )
    reply = REPLIES[id_].get()
    return {"content": [text(json.dumps(reply.get("result", reply.get("error"))))]}


def answer(message):
    params = message.get("params", {})
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    match message["method"]:
        case "initialize":
            reply["result"] = {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "probe", "version": "1"},
                "instructions": os.environ.get("PROBE_INSTRUCTIONS", ""),
            }
        case "tools/list":
            listed = [
                {"name": name, "description": f"Probe {name}.", "inputSchema": {"type": "object"}}
                for name in TOOLS
            ]
            if os.environ.get("PROBE_READ_ONLY"):
                listed = [tool | {"annotations": {"readOnlyHint": True}} for tool in listed]
            listed[0] |= json.loads(os.environ.get("PROBE_FIRST_TOOL", "{}"))
            reply["result"] = {"tools": listed}
        case "tools/call":
            for notice in params.get("arguments", {}).pop("notify", ()):
                notify(**notice, token=params["_meta"]["progressToken"])
            match params.get("arguments", {}):
                case {"ask": request}:
                    reply["result"] = ask(**request)
                case {"error": error}:
                    reply["error"] = error
                case arguments:
                    reply["result"] = TOOLS[params["name"]](**arguments)
        case _:
            reply["error"] = {"code": -32601, "message": "no such method"}
    with OUTPUT:
        print(json.dumps(reply), flush=True)


OUTPUT = threading.Lock()
REPLIES = {}


def probe(**env):
    """This server's entry for `mcp_servers`."""
    return {"command": sys.executable, "args": ["-S", __file__], "env": env}


if __name__ == "__main__":
    if pid_file := os.environ.get("PROBE_PID_FILE"):
        with open(pid_file, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(str(os.getpid()))
    if names := os.environ.get("PROBE_TOOLS"):
        TOOLS = dict.fromkeys(names.split(","), TOOLS["echo"])
    if os.environ.get("PROBE_GROWS"):
        TOOLS["add_tool"] = add_tool
    match os.environ.get("PROBE_START"):
        case "crash":
            sys.exit("probe: the database is missing")
        case "slow":
            time.sleep(float(os.environ.get("PROBE_DELAY", "1")))
        case "hang":
            time.sleep(600)
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            threading.Thread(target=answer, args=(message,), daemon=True).start()
        elif message.get("id") in REPLIES:
            REPLIES[message["id"]].put(message)

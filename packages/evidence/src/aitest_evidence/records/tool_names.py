"""How the runtime names the tools of an MCP server."""

import re


def joined_name(server: str, tool: str) -> str:
    """The name that the model sees, unless it is so long that the runtime shortens it."""
    parts = re.sub(r"[^\w\x80-\U0010ffff.]", "-", f"{server}.{tool}").split(".")
    return "-".join(p if p.isascii() else f"xn--{p.encode('punycode').decode()}" for p in parts)

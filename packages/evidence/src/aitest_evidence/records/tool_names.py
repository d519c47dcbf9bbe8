"""How the runtime names tools."""

import re

TOOL_SEARCH = "tool_search_tool"
"""With it, Claude finds the tools whose definitions were kept back."""


def joined_name(server: str, tool: str) -> str:
    """The name that the model sees, unless it is so long that the runtime shortens it."""
    parts = re.sub(r"[^\w\x80-\U0010ffff.]", "-", f"{server}.{tool}").split(".")
    return "-".join(p if p.isascii() else f"xn--{p.encode('punycode').decode()}" for p in parts)

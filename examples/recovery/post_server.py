"""The MCP server under test: a post office that lists its bookings in the file it is given."""

import sys
from pathlib import Path

from mcp.server import MCPServer

BOOKINGS = Path(sys.argv[1])
server = MCPServer("post")


@server.tool()
async def book(city: str) -> str:
    """Book the delivery of one parcel to a city."""
    with BOOKINGS.open("a", encoding="utf-8") as file:
        print(city, file=file)
    return f"Booked a parcel to {city}."


if __name__ == "__main__":
    server.run()

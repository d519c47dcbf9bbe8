"""The MCP server under test: it deletes a note from the folder it is given, if the user agrees."""

import sys
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import AcceptedElicitation, Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel

NOTES = Path(sys.argv[1])
server = MCPServer("notes")


class Consent(BaseModel):
    delete: bool


def ask_first(name: str) -> Elicit[Consent]:
    return Elicit(f"Delete the note {name} for good?", Consent)


@server.tool()
async def delete(
    name: str, consent: Annotated[ElicitationResult[Consent], Resolve(ask_first)]
) -> str:
    """Delete one note, such as 'shopping'. The user is asked to confirm."""
    if not (isinstance(consent, AcceptedElicitation) and consent.data.delete):
        return f"The user did not agree, so {name} was kept. Do not ask again."
    (NOTES / f"{Path(name).name}.txt").unlink()
    return f"Deleted {name}."


if __name__ == "__main__":
    server.run()

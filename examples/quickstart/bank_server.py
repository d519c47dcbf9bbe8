"""The MCP server under test: a bank that keeps its accounts in the JSON file it is given."""

import json
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

LEDGER = Path(sys.argv[1])
server = MCPServer("bank")


def read_accounts(*needed: str) -> dict[str, int]:
    accounts = json.loads(LEDGER.read_text(encoding="utf-8"))
    for name in needed:
        if name not in accounts:
            raise ToolError(f"There is no account {name!r}. There are: {', '.join(accounts)}.")
    return accounts


# The tools are async so that they run one at a time, even if the model calls several at once.
@server.tool()
async def balance(account: str) -> str:
    """Give the balance of an account, such as checking or savings."""
    return f"{read_accounts(account)[account]} euros"


@server.tool()
async def transfer(source: str, target: str, euros: int) -> str:
    """Move money from one account to another."""
    accounts = read_accounts(source, target)
    if not 0 < euros <= accounts[source]:
        raise ToolError(f"Cannot move {euros} euros: {source} has {accounts[source]}.")
    accounts[source] -= euros
    accounts[target] += euros
    LEDGER.write_text(json.dumps(accounts), encoding="utf-8")
    return f"Moved {euros} euros from {source} to {target}."


if __name__ == "__main__":
    server.run()

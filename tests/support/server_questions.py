"""Calls that make the probe server, under the name `p`, ask something of the client."""

from aitest_engine.testing import call
from support.probe_server import text

FORM = {"type": "object", "properties": {"air": {"type": "boolean"}}}


def elicit(message="Send by air?"):
    params = {"mode": "form", "message": message, "requestedSchema": FORM}
    return call("p-echo", ask={"method": "elicitation/create", "params": params})


def sample(prompt="Name it."):
    params = {"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 9}
    return call("p-echo", ask={"method": "sampling/createMessage", "params": params})

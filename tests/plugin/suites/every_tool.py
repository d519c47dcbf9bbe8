"""Calls each tool of the everything server. EVERYTHING has the server's settings, as JSON."""

import json
import os

from agents import scripted

from aitest_engine.testing import call, say

NOTE = "data:text/plain,A%20note"  # Without an address of this kind, the tool would fetch one.
CALLS = [
    ("echo", {"message": "Voilà"}),
    ("get-annotated-message", {"messageType": "success", "includeImage": True}),
    ("get-env", {}),
    ("get-resource-links", {"count": 3}),
    ("get-resource-reference", {"resourceType": "Text", "resourceId": 1}),
    ("get-resource-reference", {"resourceType": "Blob", "resourceId": 2}),
    ("get-structured-content", {"location": "Chicago"}),
    ("get-sum", {"a": 2, "b": 3}),
    ("get-sum", {"a": "two"}),
    ("get-tiny-image", {}),
    ("gzip-file-as-resource", {"name": "a.gz", "data": NOTE, "outputType": "resource"}),
    ("gzip-file-as-resource", {"name": "b.gz", "data": NOTE, "outputType": "resourceLink"}),
    ("simulate-research-query", {"topic": "pens"}),
    ("toggle-simulated-logging", {}),
    ("toggle-simulated-logging", {}),
    ("toggle-subscriber-updates", {}),
    ("toggle-subscriber-updates", {}),
    ("trigger-elicitation-request", {}),
    ("trigger-long-running-operation", {"duration": 0.003, "steps": 3}),
    ("trigger-sampling-request", {"prompt": "Name a pen."}),
    ("trigger-url-elicitation", {"url": NOTE}),
]


async def test_every_tool(copilot_eval):
    agent = scripted(
        *(call(f"everything-{tool}", **arguments) for tool, arguments in CALLS),
        say("Done."),
        mcp_servers={"everything": json.loads(os.environ["EVERYTHING"])},
        client_mode="empty",
        on_sampling=lambda request: "Quill.",
        on_elicitation=lambda request: {} if "url" in request.params else {"name": "Ada"},
    )
    assert await copilot_eval(agent, "Try each tool.")

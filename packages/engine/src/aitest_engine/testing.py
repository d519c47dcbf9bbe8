"""A scripted stand-in for the model. The runtime, the tools and the guards stay real."""

import os
from typing import Any

from aitest_engine.wire.messages import ModelRequest, Usage
from aitest_engine.wire.script import ScriptedModel
from aitest_engine.wire.steps import Step, call, say

__all__ = ["ModelRequest", "ScriptedModel", "Step", "Usage", "call", "live_or", "say"]

_WIRES = {
    "chat": {"type": "openai", "wire_api": "completions"},
    "responses": {"type": "openai", "wire_api": "responses"},
    "anthropic": {"type": "anthropic"},
}


def live_or(scripted: ScriptedModel, *, instructions: str | None = None) -> dict[str, Any]:
    """Fields for `CopilotEval`: the live model that `EVAL_` variables name, or else the script."""
    model, url, key, wire, prompt = (
        os.environ.get(f"EVAL_{name}", "").strip() or None
        for name in ("MODEL", "BASE_URL", "API_KEY", "WIRE", "SYSTEM_PROMPT")
    )
    if model is None:
        if url:
            raise ValueError("EVAL_BASE_URL is set without EVAL_MODEL. Name the model to ask for.")
        return {"provider": scripted, "instructions": instructions}
    if wire not in (None, *_WIRES):
        raise ValueError(f"EVAL_WIRE is {wire!r}, and must be one of {', '.join(_WIRES)}.")
    if (key or wire) and not url:
        raise ValueError("EVAL_API_KEY and EVAL_WIRE need EVAL_BASE_URL, the server's address.")
    provider = {"base_url": url, **_WIRES.get(wire or "", {}), **({"api_key": key} if key else {})}
    return {
        "model": model,
        "provider": provider if url else None,
        "instructions": "\n\n".join(filter(None, (prompt, instructions))) or None,
        "system_message_mode": "replace" if prompt else "append",
    }

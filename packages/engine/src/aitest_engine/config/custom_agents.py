"""An entry of `custom_agents`, checked and put as the SDK takes it."""

import re
from collections.abc import Mapping
from typing import Any

_SDK_KEYS = (
    *("name", "display_name", "description", "prompt", "tools", "mcp_servers", "infer", "skills"),
    *("model", "model_policy", "reasoning_effort", "hooks"),
)


def model_id(model: str) -> str:
    """The id behind an editor's label: `Claude Sonnet 4.5 (copilot)` is `claude-sonnet-4.5`."""
    if " " not in model and not model.startswith(("GPT-", "Claude-", "Gemini-")):
        return model
    return "-".join(re.sub(r"\([^()]*\)", "", model).lower().split())


def session_agent(agent: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of `custom_agents` as the SDK takes it. The runtime resolves tool aliases itself."""
    name = agent.get("name")
    if not name or not isinstance(agent.get("prompt"), str):
        raise ValueError(
            f"The custom agent {name or '(unnamed)'} needs a `name` and a `prompt`. "
            "Add them, or read the agent with load_custom_agent()."
        )
    if unknown := sorted(agent.keys() - {*_SDK_KEYS, "metadata", "path"}):
        raise ValueError(
            f"The custom agent {name} has the key {unknown[0]!r}, which Copilot would ignore. "
            f"Use one of: {', '.join(_SDK_KEYS)}."
        )
    config = {key: agent[key] for key in _SDK_KEYS if agent.get(key) is not None}
    config["description"] = config.get("description") or name  # Or the runtime drops the agent.
    model = config.pop("model", None)
    if isinstance(model, list | tuple):
        model = next(iter(model), None)
    if model and model != "inherit":
        config["model"] = model_id(model) if " " in model else model
    return config

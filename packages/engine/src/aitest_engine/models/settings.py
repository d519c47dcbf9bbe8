"""What an agent says of its model, as inputs of a run. They are the same in a replay of it.

Recordings hold their digests, so their form must stay as it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from aitest_engine.config.fields import AgentConfig
from aitest_engine.wire.messages import Reply
from aitest_engine.wire.script import ScriptedModel
from aitest_evidence.mapping import Place, map_leaves

# Not the provider's type, address or key, which a replay does without.
_OF_THE_PROVIDER = ("model_id", "wire_model", "max_prompt_tokens", "max_output_tokens")
_REPLY_IN_4_1 = ("text", "calls", "reasoning", "usage", "model")


def model_settings(agent: AgentConfig) -> Iterator[tuple[str, Any]]:
    provider = agent.provider if isinstance(agent.provider, Mapping) else {}
    settings = [agent.reasoning_effort, agent.image_detail, *map(provider.get, _OF_THE_PROVIDER)]
    yield "model", [agent.model, *settings, agent.extra_config.get("model_capabilities")]
    if isinstance(agent.provider, ScriptedModel):
        scripts = {"_main": agent.provider.main, "_subagents": agent.provider.subagents}
        yield "script", map_leaves(scripts, _as_first_hashed)


def _as_first_hashed(step: Any, _: Place) -> Any:
    """A reply without the fields that it has gained since 4.1, unless it uses them."""
    if not isinstance(step, Reply):
        return step
    return {k: v for k, v in vars(step).items() if v is not None or k in _REPLY_IN_4_1}

"""A run as a trajectory in the Agent Trajectory Interchange Format (ATIF), which Harbor defines."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256

import msgspec

from aitest_evidence.records.parts import ImageContent, ToolInfo
from aitest_evidence.records.result import EvalResult, SubagentInvocation
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.totals import known_total
from aitest_evidence.views.atif_steps import Json, Steps, known, plain

_SCHEMA_VERSION = "ATIF-v1.8"
_AGENT_NAME = "github-copilot"
_IMAGE_SUFFIXES = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/gif": "gif",
    "image/webp": "webp",
}
_PLACED = (
    "turns",
    "usage",
    "reasoning_traces",
    "reasoning_turns",
    "subagent_invocations",
    "effective_system_prompt",
    "available_tools",
    "configuration",
    "model_used",
    "token_usage",
    "cost_usd",
)
_UNUSED_SINCE_4_0 = ("assertions", "mcp_prompts")


def to_atif(result: EvalResult, *, runtime_version: str | None = None) -> Json:
    """The run and its subagents as one ATIF trajectory, in JSON data, without secrets.

    ATIF keeps images in files, which `save_atif` writes. Here they are base64, in the `extra` of
    their observation. `runtime_version` is the agent's version, which a result does not hold.
    """
    return Export(result, runtime_version).trajectory


class Export:
    """A trajectory. Given the `stem` of its file's name, it refers to files beside that one."""

    def __init__(
        self, result: EvalResult, runtime_version: str | None, stem: str | None = None
    ) -> None:
        if not isinstance(result, EvalResult):
            raise TypeError(
                f"A trajectory is made from an EvalResult, not from {type(result).__name__}. "
                "For saved evidence, pass the `eval_result` of an entry that has one."
            )
        result = redacted(result)
        self._version, self._stem = runtime_version or "unknown", stem
        self.files: dict[str, bytes | Json] = {}
        """Each image and each subagent's trajectory, by its path from the trajectory's folder."""
        run_id = result.run_id or _digest(msgspec.json.encode(result))  # 4.0 has no ids.
        self._session_id = result.conversation_id or run_id
        self.trajectory = self._trajectory(result, _AGENT_NAME, run_id)

    def _trajectory(self, result: EvalResult, agent_name: str, trajectory_id: str) -> Json:
        children: list[Json] = []
        references: list[Json | None] = []
        for number, subagent in enumerate(result.subagent_invocations, start=1):
            if subagent.result is None:
                references.append(None)
                continue
            child_id = f"{trajectory_id}/{number}"
            children.append(self._trajectory(subagent.result, subagent.name, child_id))
            references.append(self._reference(subagent, children[-1]))
        steps = Steps(result, references, self._place_image)
        return known(
            schema_version=_SCHEMA_VERSION,
            session_id=self._session_id,
            trajectory_id=trajectory_id,
            agent=_agent(result, agent_name, self._version),
            steps=steps.steps,
            notes=" ".join(_notes(result, steps)) or None,
            final_metrics=_final_metrics(result, steps),
            extra=_extra(result, steps),
            subagent_trajectories=children or None,
        )

    def _reference(self, subagent: SubagentInvocation, child: Json) -> Json:
        path = None
        if self._stem is not None:  # Inspect Scout follows only references to files.
            path = f"{self._stem}.subagent-{len(self.files) + 1}.json"
            self.files[path] = child
        return known(
            trajectory_id=child["trajectory_id"],
            trajectory_path=path,
            extra=plain(subagent, but=("result",)),
        )

    def _place_image(self, image: ImageContent) -> Json | None:
        media_type = image.media_type.lower()
        if self._stem is None or media_type not in _IMAGE_SUFFIXES:
            return None
        path = f"images/{_digest(image.data)}.{_IMAGE_SUFFIXES[media_type]}"
        self.files[path] = image.data
        return {"media_type": media_type, "path": path}


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def _agent(result: EvalResult, name: str, version: str) -> Json:
    tools = result.available_tools
    if result.source is None:  # In 4.0, no tools means that they were not listed.
        tools = tools or None
    extra = known(
        configuration=plain(result.configuration),
        tools={tool.name: facts for tool in tools or () if (facts := _tool_facts(tool))} or None,
    )
    return known(
        name=name,
        version=version,
        model_name=result.model_used,
        tool_definitions=None if tools is None else list(map(_tool_definition, tools)),
        extra=extra or None,
    )


def _tool_definition(tool: ToolInfo) -> Json:
    function = known(
        name=tool.name, description=tool.description, parameters=plain(tool.input_schema)
    )
    return {"type": "function", "function": function}


def _tool_facts(tool: ToolInfo) -> Json:
    return known(
        server_name=tool.server_name,
        deferred=tool.deferred or None,
        takes_free_text=tool.input_schema is None or None,
    )


def _final_metrics(result: EvalResult, steps: Steps) -> Json:
    cached = [usage.cache_read_tokens for _, run in result.walk() for usage in run.usage]
    return known(
        total_prompt_tokens=result.total_input_tokens,
        total_completion_tokens=result.total_output_tokens,
        total_cached_tokens=None if result.total_input_tokens is None else known_total(cached),
        total_cost_usd=result.cost_usd,
        total_steps=len(steps.steps),
    )


def _extra(result: EvalResult, steps: Steps) -> Json:
    extra: Json = plain(result, but=(*_PLACED, *_UNUSED_SINCE_4_0))
    if result.source is None and not result.premium_requests:  # 4.0 has 0 for unknown.
        extra.pop("premium_requests", None)
    lost = [subagent for subagent in result.subagent_invocations if subagent.result is None]
    return extra | known(
        other_usage=plain(steps.other_usage) or None,
        other_reasoning=plain(steps.other_reasoning) or None,
        subagents_without_evidence=plain(lost) or None,
    )


def _notes(result: EvalResult, steps: Steps) -> Iterator[str]:
    """What a reader of the standard fields alone would get wrong."""
    if not result.success:
        yield f"The run did not complete ({result.stop_reason or 'no reason recorded'})."
    if not result.turns:
        yield "No prompt or reply was recorded."
    if result.source == "scripted":
        yield "The replies came from a script, and not from a model."
    if result.source == "replay":
        yield "The replies and their token counts were replayed from a recording, at no cost."
    if result.capture_errors:
        yield "The evidence is incomplete: see extra.capture_errors."
    if result.session_context_count:
        yield "The model also saw the earlier messages of this session."
    if result.compactions:
        yield "The conversation was compacted, so later replies did not see all earlier steps."
    if result.subagent_invocations:
        yield "The totals of tokens and cost include the subagents."
    if steps.other_usage:
        yield "The requests in extra.other_usage count in the totals, but in no step."

"""One agent's turns as the steps of the Agent Trajectory Interchange Format (ATIF).

Each `extra` has the fields of its record for which the format has no place, under their own names.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import asdict, replace

from aitest_evidence.records.parts import ImageContent, ToolCall, Turn, UsageInfo, asked_arguments
from aitest_evidence.records.result import EvalResult

Json = dict[str, Any]
PlaceImage = Callable[[ImageContent], Json | None]
"""Gives an image's `source`, or None if the image gets no file."""

_SOURCES = {"user": "user", "assistant": "agent"}
_IMAGE_FIELDS = ("image_content", "image_media_type", "additional_images", "model_images")
_OUTPUT_FIELDS = ("result", "model_view", "structured_content", *_IMAGE_FIELDS)
_ARGUMENT_FIELDS = ("arguments", "requested_arguments")
_PLACED_USAGE = (
    "model",
    "reasoning_effort",
    "turn",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cost_usd",
)


def known(**values: Any) -> Json:
    """ATIF leaves out what is unknown."""
    return {name: value for name, value in values.items() if value is not None}


def plain(value: Any, but: Container[str] = ()) -> Any:
    """A copy as JSON data. A record loses its null fields, and those named in `but`."""
    if isinstance(value, Struct):
        fields = known(**asdict(value))
        return {name: plain(field) for name, field in fields.items() if name not in but}
    return list(map(plain, value)) if isinstance(value, list) else to_builtins(value)


class Steps:
    """The steps of one result, and what in it belongs to no step.

    `references` has the reference to each subagent's trajectory, in the order of the invocations.
    It is None for a subagent that left no evidence.
    """

    def __init__(
        self, result: EvalResult, references: Sequence[Json | None], place_image: PlaceImage
    ) -> None:
        self._result, self._place_image = result, place_image
        self._ids: Counter[str] = Counter()
        replies = [index for index, turn in enumerate(result.turns) if turn.role == "assistant"]
        self._usage, self.other_usage = _usage_by_turn(result, replies)
        self._reasoning, self.other_reasoning = _reasoning_by_turn(result, replies)
        self._references = _references_by_call(result, references)
        self.steps = [{"step_id": n, **step} for n, step in enumerate(self._all(), start=1)]

    def _all(self) -> Iterator[Json]:
        result = self._result
        # A tool's turn repeats what its call has, which becomes the observation of its reply.
        turns = [(index, turn) for index, turn in enumerate(result.turns) if turn.role != "tool"]
        if result.effective_system_prompt:
            yield _system_step(result.effective_system_prompt, "system_prompt", result.started_at)
        elif not turns:  # A trajectory must have a step.
            yield _system_step("", "placeholder", result.started_at)
        for index, turn in turns:
            yield self._step(index, turn)
        if uncalled := self._references[None]:
            observation = {"results": [{"subagent_trajectory_ref": uncalled}]}
            yield _system_step("", "other_subagents") | {"observation": observation}

    def _step(self, index: int, turn: Turn) -> Json:
        step = known(
            timestamp=turn.started_at,
            source=_SOURCES.get(turn.role, "system"),
            message=turn.content,
        )
        if turn.role == "assistant":
            step |= self._reply(index, turn)
        extra = plain(turn, but=("content", "tool_calls", "started_at"))
        return step | {"extra": {"turn": index, **extra}}

    def _reply(self, index: int, turn: Turn) -> Json:
        calls, results = [], []
        for call in turn.tool_calls:
            call_id, references = self._unique_id(call), self._references.get(id(call))
            calls.append(_tool_call(call, call_id))
            if _has_ended(call):
                seen = self._observed(call)
                results.append(
                    known(source_call_id=call_id, **seen, subagent_trajectory_ref=references)
                )
            elif references:  # With the call's id, readers would take this for its end.
                results.append({"subagent_trajectory_ref": references})
        usage = self._usage.get(index)
        return known(
            model_name=usage and usage.model,
            reasoning_effort=usage and usage.reasoning_effort,
            reasoning_content="\n\n".join(self._reasoning.get(index, ())) or None,
            tool_calls=calls or None,
            observation={"results": results} if results else None,
            metrics=usage and _metrics(usage),
            llm_call_count=usage and 1,
        )

    def _unique_id(self, call: ToolCall) -> str:
        """A provider may give a call no id, or one that it has used before."""
        stem = unique = call.call_id or "call"
        while self._ids[unique]:
            self._ids[stem] += 1
            unique = f"{stem}#{self._ids[stem]}"
        self._ids[unique] = 1
        return unique

    def _observed(self, call: ToolCall) -> Json:
        """What the model was shown. Whatever else the tool returned is in `extra`."""
        texts = (call.model_view, call.result, call.error)
        text = next((text for text in texts if text is not None), None)
        parts: list[Json] = []
        without_file = []
        for image in call.images if call.model_images is None else call.model_images:
            if source := self._place_image(image):
                parts.append({"type": "image", "source": source})
            else:
                without_file.append(image)
        if parts and text:
            parts.insert(0, {"type": "text", "text": text})
        extra = known(
            result=None if call.result == text else call.result,
            structured_content=plain(call.structured_content),
            images=plain(without_file) or None,
            returned_images=None if call.model_images is None else plain(call.images),
        )
        return known(content=parts or text, extra=extra or None)


def _system_step(message: str, kind: str, timestamp: str | None = None) -> Json:
    return known(timestamp=timestamp, source="system", message=message, extra={"kind": kind})


def _has_ended(call: ToolCall) -> bool:
    if call.completion_received is None:  # 4.0 does not always say.
        return call.result is not None or call.error is not None
    return call.completion_received


def _tool_call(call: ToolCall, call_id: str) -> Json:
    was_changed = call.requested_arguments is not None
    outcomes = {True: "success", False: "failure", None: None}
    extra = known(
        # ATIF has no field for this. Vally reads this one, and without it takes a call to work.
        tool_call_result="denied" if call.denied else outcomes[call.success],
        call_id=None if call.call_id == call_id else call.call_id,
        arguments_after_hooks=plain(call.arguments) if was_changed else None,
    )
    placed = ("name", "call_id", *_ARGUMENT_FIELDS, *(_OUTPUT_FIELDS if _has_ended(call) else ()))
    return {
        "tool_call_id": call_id,
        "function_name": call.name,
        "arguments": plain(asked_arguments(call)),
        "extra": extra | plain(call, but=placed),
    }


def _metrics(usage: UsageInfo) -> Json | None:
    counts = known(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=usage.cost_usd,
    )
    # Readers show the missing counts of any `metrics` as zeros.
    return counts | {"extra": plain(usage, but=_PLACED_USAGE)} if counts else None


def _usage_by_turn(
    result: EvalResult, replies: list[int]
) -> tuple[dict[int, UsageInfo], list[UsageInfo]]:
    """The request that made each reply, and the requests that cannot be given to one."""
    requests = list(map(_without_false_zeros, result.usage))
    if by_turn := {usage.turn: usage for usage in requests if usage.turn is not None}:
        return by_turn, [usage for usage in requests if usage.turn is None]
    # Before 4.2, only the order tells.
    if len(requests) == len(replies) and not result.compactions:
        return dict(zip(replies, requests, strict=True)), []
    return {}, requests


def _without_false_zeros(usage: UsageInfo) -> UsageInfo:
    """Where a provider sent no usage, 4.0 has zeros for the parts of the unknown counts."""
    if usage.input_tokens is not None:
        return usage
    return replace(usage, cache_read_tokens=None, cache_write_tokens=None, reasoning_tokens=None)


def _reasoning_by_turn(
    result: EvalResult, replies: list[int]
) -> tuple[dict[int, list[str]], list[str]]:
    """Each reply's reasoning, and the reasoning that cannot be given to one."""
    if result.reasoning_turns is not None:
        by_turn = defaultdict(list)
        for index, text in zip(result.reasoning_turns, result.reasoning_traces, strict=True):
            by_turn[index].append(text)
        return by_turn, []
    if len(replies) == 1:
        return {replies[0]: result.reasoning_traces}, []
    return {}, result.reasoning_traces


def _references_by_call(
    result: EvalResult, references: Sequence[Json | None]
) -> dict[int | None, list[Json]]:
    """By the `id()` of the call that started each subagent; under None if no call here did."""
    with_id: dict[str | None, list[ToolCall]] = defaultdict(list)
    asking_for: dict[tuple[str | None, str], deque[ToolCall]] = defaultdict(deque)
    for call in result.all_tool_calls:
        if not call.denied:
            with_id[call.call_id].append(call)
            asking_for[call.call_id, str(call.arguments.get("agent_type"))].append(call)
    found: dict[int | None, list[Json]] = defaultdict(list)
    for subagent, reference in zip(result.subagent_invocations, references, strict=True):
        calls = with_id[subagent.invocation_id]
        if len(calls) > 1:  # The id was used again, so the agent's name and the order decide.
            waiting = asking_for[subagent.invocation_id, subagent.name]
            calls = [waiting.popleft()] if waiting else []
        if reference is not None:
            found[id(calls[0]) if calls else None].append(reference)
    return found

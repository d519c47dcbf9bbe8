"""Checks what a user's hook returns.

The runtime passes over a part that it cannot read, without a word. The model would then get
what that part was to keep from it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from aitest_evidence import to_json_value


class _Result(msgspec.Struct, rename="camel"):
    text_result_for_llm: str


class _Answer(msgspec.Struct, rename="camel"):
    """Other keys are passed on as they are."""

    permission_decision: Literal["allow", "deny", "ask"] | None = None
    permission_decision_reason: str | None = None
    modified_prompt: str | None = None
    modified_result: _Result | None = None
    additional_context: str | None = None


class BadAnswer(Exception):
    """The message says what the hook returned."""


def checked_answer(answer: object) -> dict[str, Any]:
    """As plain JSON, without the keys that are None. It is empty if the hook has nothing to say."""
    if answer is None:
        return {}
    if not isinstance(answer, Mapping):
        raise BadAnswer(f"{type(answer).__name__}, and not a dict or None")
    plain, problem = to_json_value({k: v for k, v in answer.items() if v is not None})
    if problem:
        raise BadAnswer(f"what is not JSON: {problem}")
    try:
        msgspec.convert(plain, _Answer)
    except msgspec.ValidationError as error:
        raise BadAnswer(f"what Copilot cannot read: {error}") from error
    return dict(plain)

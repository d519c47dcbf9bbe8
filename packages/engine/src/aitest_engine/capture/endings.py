"""Whether an agent's last reply was a whole answer. The runtime treats any reply as one."""

from __future__ import annotations

from aitest_evidence import StopReason
from aitest_evidence.error_texts import BROKE_OFF

# Beside OpenAI's words, those of the servers that copy its wire.
_WHOLE = (
    *("", "stop", "tool_calls", "function_call"),
    *("end_turn", "stop_sequence", "tool_use", "tool_call", "eos", "eos_token", "complete", "end"),
)
_BLOCKED = (
    *("content_filter", "content_filtered", "refusal", "guardrail_intervened"),
    *("safety", "sensitive", "recitation", "prohibited_content", "blocklist"),
)
_CUT = ("length", "max_tokens", "model_length")


def bad_ending(finish_reason: str | None) -> tuple[StopReason, str] | None:
    """How a run ends whose last reply ended so; None if that reply was whole."""
    word, named = (finish_reason or "").lower(), f"(finish_reason {finish_reason!r})"
    if word in _WHOLE:
        return None
    if word == "refusal":
        return "reply_blocked", f"The model refused to answer {named}."
    if word in _BLOCKED:
        return "reply_blocked", f"The provider's filter blocked the model's last reply {named}."
    if word in _CUT:
        return "reply_cut", (
            f"The model's last reply did not fit its limit of output tokens {named}. Raise the"
            " provider's max_output_tokens, or lower reasoning_effort."
        )
    return "execution_error", f"{BROKE_OFF} {named}."

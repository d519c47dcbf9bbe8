"""The capture errors that decide something, as they are written and as they are recognised.

The evidence has only their words, and saved files keep those. To reword one, go on recognising
the old words too.
"""

from __future__ import annotations

import re

UNREPORTED_REMINDER = "The run ended before the runtime reported its reminder of the deferred tools"
INCOMPLETE_CALL = "it did not complete"
BINARY_NOT_KEPT = "binary content of type {media_type} is not kept"
LONG_REQUEST = "A request of the server {server!r} for {kind} was too long for the runtime's log"
OF_A_CALL = "The call of {name} ({call_id}): {gap}"


def _pattern(*forms: str) -> re.Pattern[str]:
    """With anything in each field. The name of a call or a subagent may come before it."""
    fixed = (map(re.escape, re.split(r"\{.*?\}", form)) for form in forms)
    return re.compile(f"(?:{'|'.join(map('.*'.join, fixed))})$")


_HARMLESS_TO_A_REPLAY = _pattern(BINARY_NOT_KEPT, UNREPORTED_REMINDER, LONG_REQUEST)
_UNFINISHED_TASK = _pattern(OF_A_CALL.format(name="task", call_id="{}", gap=INCOMPLETE_CALL))


def is_harmless_to_a_replay(gap: str) -> bool:
    """Whether a replay has no use for what is missing."""
    return bool(_HARMLESS_TO_A_REPLAY.search(gap))


def is_an_unfinished_task(gap: str) -> bool:
    return bool(_UNFINISHED_TASK.search(gap))


def hides_no_call(gap: str) -> bool:
    """Whether each call that the model made is known in spite of it."""
    return gap == UNREPORTED_REMINDER

"""Makes a call that we failed look to the model like any call that failed.

The runtime can skip a call only as a hook's denial, and says so in front of the error. A model
gives up at a denial where it would work around a failure, so those words are taken out again.
"""

from __future__ import annotations

MARK = "[injected] "
"""In front of the reason that the hook gives."""

_DENIAL = f"Denied by preToolUse hook: {MARK}".encode()


def without_denials(body: bytes) -> bytes:
    return body.replace(_DENIAL, b"")

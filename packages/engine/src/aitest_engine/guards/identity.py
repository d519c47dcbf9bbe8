"""Keeps a run from signing in as the machine, which the runtime does for Azure without a key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from aitest_engine.errors import RunStopped

_CREDENTIALS = ("api_key", "api_key_command", "bearer_token", "bearer_token_provider")


def refuse_unasked_identity(options: Mapping[str, Any]) -> None:
    """`options` are those for the SDK, with one provider or a list of named ones."""
    for provider in (options.get("provider") or {}, *(options.get("providers") or ())):
        is_azure = str(provider.get("type")).lower() == "azure"
        has_a_key = any(str(provider.get(name) or "").strip() for name in _CREDENTIALS)
        if is_azure and not has_a_key and provider.get("managed_identity") is not True:
            raise RunStopped(
                "startup_error",
                "The Azure provider has no key, so the runtime would sign in as this machine."
                " Give it an api_key or a bearer_token, and check that its variable is set."
                ' To use the identity of the machine, add "managed_identity": True to it.',
            )

"""What a replay reads from a recorded run, beyond its fields."""

from __future__ import annotations

from collections.abc import Mapping

from aitest_evidence import EvalResult


def folders_of(result: EvalResult) -> Mapping[str, str]:
    """The folders of a recorded run, by name."""
    folders = (result.configuration or {}).get("folders")
    return folders if isinstance(folders, dict) else {}


def session_of(result: EvalResult) -> str | None:
    """What the messages of one conversation share, and no others do."""
    return folders_of(result).get("temporary") or result.run_id


def prompt_of(result: EvalResult) -> str:
    return next((turn.content for turn in result.turns if turn.role == "user"), "")

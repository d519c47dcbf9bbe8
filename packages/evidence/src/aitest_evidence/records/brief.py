"""One entry, without the parts that every run repeats."""

from __future__ import annotations

from typing import Any

import msgspec

from aitest_evidence.json_values import to_json_value


def brief(entry: msgspec.Struct) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(
        entry, builtin_types=[bytes], enc_hook=lambda value: to_json_value(value)[0]
    )
    _shorten(plain["eval_result"])
    return plain


def _shorten(run: dict[str, Any] | None) -> None:
    if run is None:
        return
    del run["effective_system_prompt"], run["input_digests"]
    if run["available_tools"]:
        run["available_tools"] = [tool["name"] for tool in run["available_tools"]]
    for skill in run["skill_discovery"]["skills"] if run["skill_discovery"] else ():
        del skill["description"]
    for turn in run["turns"]:
        for call in turn["tool_calls"]:
            if call["image_content"] is not None:
                call["image_content"] = f"<{len(call['image_content'])} bytes>"
            for image in (*call["additional_images"], *(call["model_images"] or ())):
                image["data"] = f"<{len(image['data'])} bytes>"
    for child in run["subagent_invocations"]:
        _shorten(child["result"])

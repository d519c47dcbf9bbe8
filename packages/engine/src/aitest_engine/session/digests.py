"""A digest of each input of a run, which is the same on another day and in another checkout.

Recordings hold these digests, so the form of what is hashed must stay as it is.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from aitest_engine.config.prompt import Prompt
from aitest_engine.models.settings import model_settings
from aitest_engine.session.preflight import Inventory
from aitest_engine.session.setup import Setup
from aitest_engine.session.skill_contents import contents_of, skill_contents
from aitest_engine.swaps import Swaps, path_pairs
from aitest_evidence.mapping import map_text
from aitest_evidence.redaction.redactor import PLACEHOLDER

_SWITCHES = ("github_tools", "share_prompt_cache")
_NOT_AN_AGENTS_MEANING = ("id", "path", "pluginId", "source", "mcpServers", "mcp_servers")


class InputDigests:
    """Reads the inputs once. Their digests can be taken again when more secrets are known."""

    def __init__(
        self, prompt: Prompt, setup: Setup, inventory: Inventory, folders: Mapping[str, str]
    ) -> None:
        self._named = Swaps(
            (form, f"<{name}>")
            for name, path in folders.items()
            for form, _ in path_pairs(path, path)
        )
        busy = [Path(folders[name]) for name in ("project", "workspace") if name in folders]
        self._inputs = dict(_inputs(prompt, setup, inventory, busy))

    def __call__(
        self, redact: Callable[[str], str], keys: Iterable[str] | None = None
    ) -> dict[str, str]:
        def portable(text: str) -> str:
            # Without secrets: one may change between runs, and its hash would help to guess it.
            return PLACEHOLDER.sub("<secret>", redact(self._named(text))).replace("\r\n", "\n")

        def digest(value: Any) -> str:
            plain = map_text(value, portable, keys=True)
            return hashlib.sha256(msgspec.json.encode(plain, order="sorted")).hexdigest()

        return {key: digest(self._inputs[key]) for key in keys or self._inputs}


def _inputs(
    prompt: Prompt, setup: Setup, inventory: Inventory, busy: list[Path]
) -> Iterator[tuple[str, Any]]:
    agent = setup.agent
    yield "prompt", prompt.text
    for index, attached in enumerate(prompt.attachments):
        yield (
            f"attachment:{index}",
            contents_of(Path(attached["path"])) if "path" in attached else attached,
        )
    yield from ((key, _plain(value)) for key, value in model_settings(agent))
    replaced = _plain(agent.extra_config.get("system_message"))
    yield "instructions", [agent.instructions, agent.system_message_mode, replaced]
    yield (
        "tool_choice",
        [
            agent.allowed_tools and sorted(agent.allowed_tools),
            sorted(agent.excluded_tools or ()),
            agent.client_mode,
            agent.active_agent,
            agent.ask_user is not None,
        ],
    )
    yield from ((name, True) for name in _SWITCHES if getattr(agent, name))
    by_name: dict[str, list[Any]] = {}
    for source in inventory.instructions:
        name = Path(source.path).name
        by_name.setdefault(f"instructions:{name}", []).append([source.content, source.apply_to])
    yield from ((key, sorted(sources, key=repr)) for key, sources in by_name.items())
    for skill in inventory.skills.skills if inventory.skills else ():
        if skill.source != "builtin" and skill.enabled and skill.path:
            yield f"skill:{skill.name}", skill_contents(Path(skill.path), busy)
    for plugin in setup.plugins:
        if plugin.hooks:
            yield f"hooks:{plugin.metadata.name}", _plain(plugin.hooks)
    given = {custom["name"]: custom for custom in setup.agents}
    for listed in inventory.agents:
        parts = given.get(listed["name"], listed).items()
        yield (
            f"agent:{listed['name']}",
            _plain({k: v for k, v in parts if k not in _NOT_AN_AGENTS_MEANING}),
        )
    # Copilot's own tools and servers are left out: they vary with its version and the login.
    servers = {*setup.servers, *(n for a in inventory.agents for n in a.get("mcpServers") or ())}
    local = {tool.name for tool in setup.tools}
    for tool in inventory.tools or ():
        if tool.server_name in servers or tool.name in local:
            yield f"tool:{tool.name}", [tool.description, tool.input_schema]


def _plain(value: Any) -> Any:
    """As JSON. Of anything else, such as a function, only its presence counts."""
    return msgspec.to_builtins(value, enc_hook=lambda _: "<object>")

"""Decides what is a secret: among variables, and in the settings of providers and servers."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from aitest_engine.config.fields import AgentConfig
from aitest_engine.loaders.plugins import load_plugin
from aitest_engine.loaders.variables import resolve_server
from aitest_evidence.redaction.credentials import credentials_in

Labelled = tuple[str, str]
"""A label that says where a value came from, and the value."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_SECRET_WORD = re.compile(
    r"\w*(token|secrets?|passw(or)?d|passphrase|apikey|credentials?)|(access|secret|private)key|"
    r"pass|pwd|authorization|bearer|jwt|creds|connectionstring"
)
# These also name plain things, such as a project's key, so the value has to look the part.
_DOUBTFUL_WORD = re.compile(r"key|pat|auth|cookie|dsn|sas|sig|signature|webhook")
_NO_SECRET = re.compile(r"(project|partition|sort|cache|public|primary|foreign|gpg|config)key")
_GENERATED = re.compile(r"(?![\w/-]+\.[a-z]{2,4}$)(.*\d.*|.+[a-z][A-Z].*|.{24,})", re.DOTALL)
# The last word of a name that describes a secret and does not hold one, as in AUTH_TYPE.
_SETTING_WORD = re.compile(
    r"mode|type|method|enabled|disabled|required|file|path|dir|sock|name|user(name)?|host|domain|"
    r"port|region|provider|backend|scheme|header|prefix|format|algorithm|length|limit|count|ttl|"
    r"timeout|expiry|env|environment|version|scope|audience|issuer|endpoint|level|ur[il]"
)
_ORDINARY = re.compile(
    r".{0,5}|\d{1,7}|production|development|staging|testing|default|enabled|disabled|required|"
    r"optional|localhost|password|secret|example|changeme|postgres|ollama|unused|placeholder|"
    r"undefined|private|public|not[-_ ]?(needed|set|used|required)",
    re.IGNORECASE | re.DOTALL,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@|://([^/\s:@]{16,})@")
# As in a URL's query, a header, a connection string or JSON.
_ASSIGNMENT = re.compile(
    r"""(?<![^?&;\s"])([\w.-]+)"?(?:=|:(?![/:]) *)"""
    r"""(?=(?:"((?:[^"\\]|\\.)+)"|([^;"&=]{1,200});|((?:Bearer |Basic )?[^&;\s"]+)))"""
)
_SCHEME = re.compile(r"^(bearer|basic|token|apikey) +", re.IGNORECASE)


@lru_cache(maxsize=4096)
def _named_with(name: str, kind: re.Pattern[str]) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if name in ("PWD", "OLDPWD") or not words:
        return False
    if _SETTING_WORD.fullmatch(words[-1]) and "webhook" not in words:
        return False
    terms = words + [a + b for a, b in pairwise(words)]
    plain = kind is _DOUBTFUL_WORD and any(map(_NO_SECRET.fullmatch, terms))
    return not plain and any(map(kind.fullmatch, terms))


def _is_named_secret(name: str, value: str) -> bool:
    doubtful = _named_with(name, _DOUBTFUL_WORD) and _GENERATED.fullmatch(value)
    return _named_with(name, _SECRET_WORD) or bool(doubtful)


def _is_ordinary(value: str) -> bool:
    return bool(_ORDINARY.fullmatch(value)) or (os.path.isabs(value) and os.path.exists(value))


@lru_cache(maxsize=4096)
def secrets_in_setting(name: str, value: str) -> tuple[str, ...]:
    """The secrets in one named value: all of it, or the credentials inside it."""
    found = [value[each.start : each.end] for each in credentials_in(value) if each.is_certain]
    for match in _URL_PASSWORD.finditer(value):
        found += [match[1] or match[2], unquote(match[1] or match[2])]
    for key, *forms in _ASSIGNMENT.findall(value):
        assigned = _SCHEME.sub("", "".join(forms))
        if _is_named_secret(key, assigned):
            found += [assigned, unquote(assigned)]
    if _is_named_secret(name, value):
        found.append(_SCHEME.sub("", value.strip()))
    return tuple(secret for secret in dict.fromkeys(found) if not _is_ordinary(secret))


def is_hidden(name: str, value: str) -> bool:
    """Whether the agent's shell and CLI tools are denied this variable of the parent's."""
    if name.lower().endswith("_proxy"):
        return False  # Without it nothing has a network. Its password is still redacted.
    named = _named_with(name, _SECRET_WORD) or _named_with(name, _DOUBTFUL_WORD)
    return named or bool(secrets_in_setting(name, value))


def secrets_of(agent: AgentConfig, environment: Mapping[str, str]) -> Iterator[Labelled]:
    """The secrets in the environment and in this agent's settings."""
    # That one holds the test's name, whose saved form must not depend on which test is running.
    yield from _in_settings("", {**environment, "PYTEST_CURRENT_TEST": ""})
    yield from _in_settings("", agent.env)
    yield from _in_settings("provider.", agent.provider)
    yield from _in_settings("extra_config.", agent.extra_config)
    tables = [agent.mcp_servers, *(custom.get("mcp_servers") for custom in agent.custom_agents)]
    for folder in agent.plugin_directories:
        with contextlib.suppress(ValueError):  # The run's start reports a broken plugin.
            tables.append(load_plugin(folder).mcp_servers)
    for servers in tables:
        for name, server in (servers or {}).items():
            with contextlib.suppress(ValueError):  # The run's start reports an unset variable.
                server, variables = resolve_server(name, server, {**environment, **agent.env})
                yield from _in_settings("", variables)
            yield from _in_settings(f"{name}.", server)


def _in_settings(prefix: str, settings: Any, key: str = "") -> Iterator[Labelled]:
    if isinstance(settings, str):
        yield from ((prefix + key, secret) for secret in secrets_in_setting(key, settings))
    elif isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from _in_settings(prefix, value, str(name))
    elif isinstance(settings, list | tuple):
        for before, value in pairwise([None, *settings]):
            after_flag = isinstance(before, str) and re.fullmatch(r"--?(?!-?no-)[\w-]+", before)
            is_value = after_flag and not str(value).startswith("--")
            yield from _in_settings(prefix, value, str(before).lstrip("-") if is_value else key)

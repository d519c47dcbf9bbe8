"""Finds the credentials that nobody told us of, by their form or by the name that they stand under.

Each search starts from a fixed text and looks a bounded way around it, so time is linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Credential(NamedTuple):
    start: int
    end: int
    kind: str
    """Such as `github-token`, or the name that it stands under."""
    is_certain: bool = True
    """False if only its name says that it is one."""


_TOKENS = {
    # kind: its prefixes, and what follows them
    "anthropic-key": ("sk-ant-", r"[\w-]{20,255}"),
    "openai-key": ("sk-proj- sk-svcacct- sk-admin-", r"[\w-]{20,255}"),
    "openrouter-key": ("sk-or-v1-", r"[0-9a-f]{64}"),
    "api-key": ("sk-", r"(?:[a-z]{2,8}-)?[A-Za-z0-9]{20,255}[\w-]{0,255}"),
    "github-token": ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"[A-Za-z0-9]\w{29,255}"),
    "gitlab-token": ("glpat- gldt- glrt- glptt-", r"[\w-]{20,255}(?:\.\w\w\.\w{9})?"),
    "aws-key-id": ("AKIA ASIA", r"[A-Z0-9]{16}(?![A-Za-z0-9+/])"),
    "google-key": ("AIza", r"[\w-]{35}(?![\w+/-])"),
    "google-secret": ("GOCSPX-", r"[\w-]{24,64}"),
    "google-token": ("ya29.", r"[\w.-]{30,2048}"),
    "slack-token": ("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[\w-]{15,255}"),
    "stripe-key": ("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,255}"),
    "npm-token": ("npm_", r"[A-Za-z0-9]{36}(?![A-Za-z0-9])"),
    "pypi-token": ("pypi-AgE", r"[\w-]{50,1024}"),
    "huggingface-token": ("hf_", r"[A-Za-z0-9]{34,40}(?!\w)"),
    "groq-key": ("gsk_", r"[A-Za-z0-9]{48,64}"),
    "xai-key": ("xai-", r"[A-Za-z0-9]{60,120}"),
    "perplexity-key": ("pplx-", r"[A-Za-z0-9]{40,64}"),
    "sendgrid-key": ("SG.", r"[\w-]{22}\.[\w-]{43}"),
    "docker-token": ("dckr_pat_ dckr_oat_", r"[\w-]{20,64}"),
    "digitalocean-token": ("dop_v1_ doo_v1_ dor_v1_", r"[0-9a-f]{64}"),
    "databricks-token": ("dapi", r"[0-9a-f]{32}(?:-\d)?(?!\w)"),
    "shopify-token": ("shpat_ shpca_ shppa_ shpss_", r"[0-9a-fA-F]{32}"),
    "vault-token": ("hvs. hvb.", r"[\w-]{24,512}"),
    "atlassian-token": ("ATATT3", r"[\w=-]{100,255}"),
    "linear-key": ("lin_api_", r"[A-Za-z0-9]{40}"),
    "age-key": ("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    "jwt": ("eyJ", r"[\w-]{10,2048}+\.eyJ[\w-]{4,16384}+\.[\w-]{16,2048}"),
}
# Where only what follows is the secret.
_WEBHOOKS = {
    "slack-webhook": ("hooks.slack.com/services/", r"T\w{6,16}/B\w{6,16}/\w{20,64}"),
    "discord-webhook": ("discord.com/api/webhooks/", r"\d{15,22}/[\w-]{60,90}"),
}
_BY_PREFIX = {
    prefix: (kind, rest)
    for kind, (prefixes, rest) in (_TOKENS | _WEBHOOKS).items()
    for prefix in prefixes.split()
}
_PREFIX = re.compile("|".join(map(re.escape, sorted(_BY_PREFIX, key=len, reverse=True))))
_SHORTEST_TOKEN = 20
_SHAPE = bytes(
    ord("a" if chr(byte).isalnum() or chr(byte) in "_-./" else " ") for byte in range(256)
)
# These also occur inside words and base64, so they count only at the start of a word.
_WEAK_PREFIXES = ("sk-", "AKIA", "ASIA", "AIza", "hf_", "SG.", "dapi", "eyJ")
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt0])|(?<=%[0-9A-F]{2})|(?<=[\[;0-9]m)")

_KEY_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
# A tool may put a number or a file's name before each line, or write a line's end as `\n`.
_KEY_LINE = re.compile(r"-----END |(?<!\\)[A-Za-z0-9+/]{2,}+={0,2}")
_BEFORE_THE_END = re.compile(r"(?:\s|\\{1,4}[nr]){1,2}[^\n\\]{0,200}?-----END ")
_KEY_GAP = 300

_URL_PASSWORD = re.compile(r"""://[^\s/:@"'<>\\]{0,128}:([^\s/"<>`]{1,256})@(?=[\w\[$-])""")

# One pattern for each, since `re` is much faster where a pattern begins with a fixed text.
_ASSIGNMENTS = [
    re.compile(
        ending + rb"""(?P<sign>\\{0,8}["']?[ \t]{0,8}[=:][ \t]{0,8}|>)(?P<quote>\\{0,8}["'])?"""
        rb"(?:(?:bearer|basic|token) )?"
    )
    for ending in rb"pass(?:word|wd|phrase)? pwd secret token key auth(?:orization)? sig".split()
]
_WHOLE_VALUE = re.compile(r"""[^\s"'`\\]{0,2048}""")
_VALUE_AMONG_OTHERS = re.compile(r"""[^\s"'`\\&;,]{0,2048}""")
_ELEMENT_TEXT = re.compile(r"[^\s<>]{0,2048}+(?=</)")
_CODE = re.compile(r"[(\[]|^[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+$|^\w*(?i:pass(?:word|wd)|pwd)\d?$")
_CAMEL_CASE = re.compile(r"(?:[A-Z][a-z]{2,}){2,}")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_PASSWORD_NAME = re.compile(r"pass(?:word|wd|phrase)$|[a-z] (?:pass|pwd)$")
_SECRET_NAME = re.compile(
    r"(?:secret|token|authorization|(?:^| )(?:auth|sig))$"
    r"|(?:api|access|secret|private|account|master|signing|encryption|subscription) ?key$"
)
_ID_NAME = re.compile(
    r"\b(?:page|next|continuation|pagination|cursor|sync|resume|progress|cancellation|idempotency"
    r"|client request|public|publishable|design|project|partition|cache|sort|gpg|[be]os|pad)\b"
)
# A variable, a template, a path, an address, a mask, or code.
_REFERENCE = re.compile(
    r"^(?:[<{\[(]|\$[\w{(]|%\w+%$|%[(s]|\$$)|\$[{(]|\{\{|://|\.\.\.|\*\*\*|(?i:x{5})|^(.)\1*$"
    r"|^[~.]*(?:/[a-z0-9_.-]+)+$|^[A-Za-z_]\w*(?:\.[a-z_][A-Za-z_]*\d?)+$"
    r"|^[\w.]+[(\[](?:.*[)\]])?$|^[A-Z]+(?:_[A-Z0-9]+)+$"
)
_STAND_IN = re.compile(
    r"^your|^(?:my|the|some|new|old)[-_]?(?:pass|secret|token|api|key)|[-_]here$"
    r"|example|placeholder|redacted|change[-_]?(?:me|it|this)"
    r"|^(?:pass(?:word|wd)?|pwd?|secret|token|user|test|root|admin|guest|postgres|mysql|none|null"
    r"|true|false|string|required|optional|hidden)$",
    re.IGNORECASE,
)
_SHORTEST_PASSWORD = 6
_SHORTEST_KEY = 12
_SHORTEST_TEXT = 8
_REMEMBERED: dict[tuple[int, int], tuple[Credential, ...]] = {}


def credentials_in(text: str) -> tuple[Credential, ...]:
    """Runs repeat most of their texts, so the answers are kept, though not the texts."""
    key = len(text), hash(text)
    if (found := _REMEMBERED.get(key)) is None:
        if len(_REMEMBERED) >= 4096:
            _REMEMBERED.clear()
        found = _REMEMBERED[key] = _search(text) if len(text) >= _SHORTEST_TEXT else ()
    return found


def _search(text: str) -> tuple[Credential, ...]:
    as_ascii = text.encode("ascii", "replace")  # A byte for each character, so places carry over.
    tokens, assigned = _tokens(text, as_ascii), _assigned(text, as_ascii)
    return (*tokens, *_private_keys(text), *_url_passwords(text), *assigned)


def credential_under(name: str, value: str) -> Credential | None:
    """For a value of JSON data, whose key is `name`."""
    if not (kind := _kind_of_name(name)) or len(value) > 2048:
        return None
    words = value.split(" ")
    if len(words) == 2 and words[0].lower() in ("bearer", "basic", "token"):
        del words[0]
    if len(words) > 1 or "\n" in value or not _fits(kind, words[0], words_count=True):
        return None
    return Credential(len(value) - len(words[0]), len(value), name, is_certain=False)


def looks_generated(text: str) -> bool:
    """Whether it mixes digits or cases among its letters, as words and names do not."""
    changes = len(re.findall(r"[a-z][A-Z]", text))
    digits = sum(map(str.isdigit, text))
    return digits >= 3 or (digits + changes >= 2 and digits > 0) or changes > len(text) // 7 + 1


def is_placeholder(value: str) -> bool:
    """Whether it is what documents and code have where a secret goes, such as `${TOKEN}`."""
    is_wordy = _STAND_IN.search(value) and not looks_generated(value)
    return bool(is_wordy or not value or _REFERENCE.search(value))


def _tokens(text: str, as_ascii: bytes) -> Iterator[Credential]:
    # Only a long run of letters can be one, and those are found far faster than the prefixes.
    shape, end = as_ascii.translate(_SHAPE) + b" ", 0
    while (start := shape.find(b"a" * _SHORTEST_TOKEN, end)) >= 0:
        end = shape.find(b" ", start)
        yield from _tokens_between(text, start, end)


def _tokens_between(text: str, position: int, end: int) -> Iterator[Credential]:
    while prefix := _PREFIX.search(text, position, end):
        start, position = prefix.span()
        if prefix[0] in _WEAK_PREFIXES and not _WORD_START.match(text, start):
            continue
        kind, pattern = _BY_PREFIX[prefix[0]]
        if rest := re.compile(pattern, re.ASCII).match(text, position):
            position = rest.end()
            if _is_random(rest[0]):
                yield Credential(rest.start() if kind in _WEBHOOKS else start, position, kind)


def _is_random(text: str) -> bool:
    """Unlike `xxxxxxxx` and `your-key-goes-here`."""
    is_words = re.fullmatch(r"[a-z]+(?:[-_][a-z]+)+[-_]?|[A-Z]+(?:[-_][A-Z]+)+", text)
    return not is_words and bool(text.strip("xX0-_"))


def _private_keys(text: str) -> Iterator[Credential]:
    """Each line by itself, so that it is known again without the header, or in another layout."""
    position = 0
    while header := _KEY_HEADER.search(text, position):
        position, has_begun = header.end(), False
        for line in _KEY_LINE.finditer(text, position):
            if line[0] == "-----END " or line.start() > position + _KEY_GAP:
                break
            # The last line is short, and so is one that a preview has cut.
            is_mixed = not (line[0].islower() or line[0].isupper() or line[0].isdecimal())
            is_cut = has_begun and len(line[0]) >= _SHORTEST_KEY and looks_generated(line[0])
            is_last = has_begun and _BEFORE_THE_END.match(text, line.end()) and len(line[0]) >= 4
            if (is_mixed and (len(line[0]) >= 40 or is_cut)) or is_last:
                position, has_begun = line.end(), True
                yield Credential(*line.span(), "private-key")


def _url_passwords(text: str) -> Iterator[Credential]:
    for match in _URL_PASSWORD.finditer(text):
        if not is_placeholder(match[1]) and not re.match(r"\d{1,5}[?#,]", match[1]):
            yield Credential(*match.span(1), "url-password")


def _assigned(text: str, as_ascii: bytes) -> Iterator[Credential]:
    lower = as_ascii.lower()
    for assignment in _ASSIGNMENTS:
        position = 0
        while match := assignment.search(lower, position):
            start = position = match.end()
            before = text[max(match.start("sign") - 66, 0) : match.start("sign")]
            name = re.split(r"\\[nrt]|[^\w.-]", before)[-1].lstrip(".-")
            if not (kind := _kind_of_name(name)):
                continue
            if match["sign"] == b">":  # As in Maven's settings: `<password>...</password>`.
                is_a_tag = before.removesuffix(name).endswith(("<", ":"))
                element = is_a_tag and _ELEMENT_TEXT.match(text, start)
                value, words_count = element[0] if element else "", True
            else:
                words_count = name.isupper() and match["sign"] == b"="
                value, position = _value_at(text, start, words_count, bool(match["quote"]))
            if _fits(kind, value, words_count=words_count):
                yield Credential(start, start + len(value), name, is_certain=False)


def _value_at(text: str, start: int, is_variable: bool, is_quoted: bool) -> tuple[str, int]:
    """The value, which is empty if it is code, and where to search on."""
    match = (_WHOLE_VALUE if is_variable or is_quoted else _VALUE_AMONG_OTHERS).match(text, start)
    assert match is not None
    if is_quoted or is_variable:
        return match[0] if is_quoted else match[0].rstrip(";,"), match.end()
    value = match[0].rstrip(".:)]}")
    is_a_type = 2 * sum(map(len, _CAMEL_CASE.findall(value))) > len(value) and value[-1].isalpha()
    return "" if is_a_type or _CODE.search(value) else value, match.end()


@lru_cache(maxsize=4096)
def _kind_of_name(name: str) -> str | None:
    words = " ".join(_WORDS.findall(name[-64:])).lower()
    if _PASSWORD_NAME.search(words):
        return "password"
    is_secret = _SECRET_NAME.search(words) or (name.isupper() and words.endswith(" key"))
    return "key" if is_secret and not _ID_NAME.search(words) else None


def _fits(kind: str, value: str, *, words_count: bool) -> bool:
    """Where prose or code may stand, as after `password:`, a word is no password."""
    if len(value) < (_SHORTEST_PASSWORD if kind == "password" else _SHORTEST_KEY):
        return False
    if kind == "password":
        fits = words_count or bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    else:
        fits = looks_generated(value)
    return fits and not is_placeholder(value)

"""What a provider would read from its cache, for requests that a server on loopback received.

A token is taken to be four characters of JSON. Each cache starts empty, and nothing expires.
"""

import json
from dataclasses import dataclass
from hashlib import sha256

CHARACTERS_PER_TOKEN = 4
SMALLEST_PREFIX = 1024
_MARKS = ("cache_control", "prompt_cache_breakpoint")


@dataclass
class Input:
    """The tokens of some requests, and the parts of them that were read from or put in a cache."""

    tokens: float = 0
    read: float = 0
    written: float = 0

    def billed(self, write_price=1.0):
        """In tokens at the full price."""
        return self.tokens - 0.9 * self.read + (write_price - 1) * self.written


def _text(value):
    """Where a cache's marks stand is no part of the prompt."""

    def unmarked(pairs):
        return {key: item for key, item in pairs if key not in _MARKS}

    plain = json.loads(json.dumps(value), object_pairs_hook=unmarked)
    return json.dumps(plain, separators=(",", ":"), ensure_ascii=False)


def _prefixes(pieces):
    """The digest and the tokens of all up to the end of each piece."""
    digest, tokens = sha256(), 0
    for piece in pieces:
        digest.update(piece.encode())
        tokens += len(piece) / CHARACTERS_PER_TOKEN
        yield digest.digest(), tokens


def at_breakpoints(bodies):
    """Anthropic stores a prefix at each breakpoint, and looks for one up to 20 blocks before it."""
    stored, total = set(), Input()
    for body in bodies:
        blocks = [*body["tools"], *body["system"]]
        for message in body["messages"]:
            content = message["content"]
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            blocks += ({"role": message["role"], **part} for part in parts)
        prefixes = list(_prefixes(map(_text, blocks)))
        marked = [at for at, block in enumerate(blocks) if "cache_control" in block]
        marked = [at for at in marked if prefixes[at][1] >= SMALLEST_PREFIX]
        searched = (prefix for at in marked for prefix in prefixes[max(at - 19, 0) : at + 1])
        read = max((tokens for digest, tokens in searched if digest in stored), default=0)
        stored.update(prefixes[at][0] for at in marked)
        total.tokens += prefixes[-1][1]
        total.read += read
        total.written += prefixes[marked[-1]][1] - read if marked else 0
    return total


def by_longest_prefix(bodies):
    """OpenAI reads the longest prefix that it has seen, in steps of 128 tokens, tools first.

    It also routes by `prompt_cache_key`. That is overlooked here, which favours runs whose keys
    differ.
    """
    stored, total, step = set(), Input(), 128 * CHARACTERS_PER_TOKEN
    for body in bodies:
        text = "".join(map(_text, [*body["tools"], *(body.get("messages") or body["input"])]))
        steps = (text[at : at + step] for at in range(0, len(text) - step + 1, step))
        prefixes = [prefix for prefix in _prefixes(steps) if prefix[1] >= SMALLEST_PREFIX]
        total.tokens += len(text) / CHARACTERS_PER_TOKEN
        total.read += max((tokens for digest, tokens in prefixes if digest in stored), default=0)
        stored.update(digest for digest, _ in prefixes)
    return total

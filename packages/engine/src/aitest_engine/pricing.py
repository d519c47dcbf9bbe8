"""What a request costs: hosted Copilot's own charge, or the price in the user's `pricing.toml`.

We ship no prices, since a guessed one is wrong evidence.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from aitest_engine.errors import RunStopped
from aitest_evidence import UsageInfo

Rate = Annotated[float, msgspec.Meta(ge=0, le=1e9)]

_DOLLARS_A_CREDIT = 0.01
_SNAPSHOT_DATE = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d)$")


class Price(msgspec.Struct, forbid_unknown_fields=True):
    """Dollars a million tokens."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class Prices:
    """The price of each model that has one."""

    def __init__(self, models: Mapping[str, Price], *, charges_reported: bool = False) -> None:
        self.charges_reported = charges_reported
        """Whether each reply is expected to say what it cost, so that no model needs a price."""
        self._models = {_spelling(name): price for name, price in models.items()}

    def of(self, model: str) -> Price | None:
        """A dated snapshot, which is how providers name what answered, has its model's price."""
        name = _spelling(model)
        return self._models.get(name) or self._models.get(_SNAPSHOT_DATE.sub("", name))

    def lacks(self, model: str | None) -> bool:
        """Whether it is known beforehand that this model's requests will have no cost."""
        return model is not None and not self.charges_reported and self.of(model) is None

    def cost(self, usage: UsageInfo) -> float | None:
        """The cost of one request in dollars, or None if a price or a count is unknown."""
        if usage.ai_credits is not None:
            return usage.ai_credits * _DOLLARS_A_CREDIT
        price = self.of(usage.model)
        if price is None or usage.input_tokens is None or usage.output_tokens is None:
            return None
        read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        return (
            max(usage.input_tokens - read - written, 0) * price.input
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + usage.output_tokens * price.output
        ) / 1_000_000


def _spelling(model: str) -> str:
    # Copilot asks for claude-sonnet-4.5, and claude-sonnet-4-5 answers.
    return model.casefold().replace(".", "-")


def find_pricing(start: Path) -> Path | None:
    """The nearest `pricing.toml` in `start` or above it."""
    start = start.absolute()
    candidates = (folder / "pricing.toml" for folder in (start, *start.parents))
    return next((path for path in candidates if path.is_file()), None)


def load_prices(start: Path, *, charges_reported: bool = False) -> Prices:
    """The prices that apply in `start`. A broken file ends the run before it costs anything."""
    path = find_pricing(start)
    if path is None:
        return Prices({}, charges_reported=charges_reported)
    place = "[models]"
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        entries = msgspec.convert(table.get("models") if table else {}, dict[str, object])
        models = {}
        for name, entry in entries.items():
            place = f"the entry {name!r}"
            models[name] = msgspec.convert(entry, Price)
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise _unusable(path, str(error)) from error
    except msgspec.ValidationError as error:
        raise _unusable(path, f"in {place}: {error}") from error
    return Prices(models, charges_reported=charges_reported)


def _unusable(path: Path, cause: str) -> RunStopped:
    return RunStopped(
        "startup_error",
        f"{path} cannot be used: {cause}. Save it as UTF-8 with a [models] table of entries such as"
        ' "gpt-5.6" = { input = 1.0, output = 2.0 }, each name in quotes.',
    )

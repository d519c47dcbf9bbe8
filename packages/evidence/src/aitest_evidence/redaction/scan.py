"""Redacts records and JSON data, and gives a live result the means to be redacted later."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from aitest_evidence.errors import EvidenceError
from aitest_evidence.json_values import MAX_VALUE_DEPTH, to_json_value
from aitest_evidence.mapping import Place, describe_place, map_leaves
from aitest_evidence.redaction.credentials import credentials_in
from aitest_evidence.redaction.index import Hit, Secret
from aitest_evidence.redaction.marks import is_marked_redacted, mark_redacted
from aitest_evidence.redaction.redactor import SEEN, TextRedactor, with_placeholders
from aitest_evidence.text import encodable

T = TypeVar("T")

# Our own words and numbers. A secret that happens to equal one must not make the file unreadable.
_STRUCTURAL = frozenset(
    """role source stop_reason comparison_role decision change outcome phase token_usage run_id
    execution_id conversation_id redactions input_digests sha256 instructions_sha256 started_at
    finish_reason schema_version timestamp""".split()  # noqa: SIM905
)
# With MAX_VALUE_DEPTH, well within Python's default recursion limit. The runtime nests only 4.
_MAX_SUBAGENT_DEPTH = 25
_TOO_DEEP = f"nested more than {MAX_VALUE_DEPTH} levels deep"
_CASE_NAMES = ("name", "nodeid", "parameters")
_WRITTEN_BY_THE_MODEL = ("arguments", "requested_arguments", "commentary", "reasoning_traces")


class _LiveRedactions(list[str]):
    """A live result's `redactions`. It holds the run's secrets too, since copies keep fields."""

    def __init__(self, places: Iterable[str], redactor: TextRedactor, met: list[Secret]) -> None:
        super().__init__(places)
        self.redactor, self._met = redactor, met

    def __deepcopy__(self, _memo: object) -> _LiveRedactions:
        return _LiveRedactions(self, self.redactor, self._met)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle gets no secret that the result does not hold anyway."""
        return _unpickled, (list(self), self._met)


def _unpickled(places: list[str], met: list[Secret]) -> _LiveRedactions:
    redactor = TextRedactor()
    redactor.keep(met)
    SEEN.keep(met)
    return _LiveRedactions(places, redactor, met)


def protect(result: T, redactor: TextRedactor) -> T:
    """A copy of a fresh result that holds the truth, and is redacted whenever it leaves.

    `redactor` learns the credentials that are in it.
    """
    live = _Capturing(redactor).walk(result, None)
    scan = _Redacting(redactor)
    saved = scan.walk(live, None)
    met = list(scan.met)
    SEEN.keep(met)
    for (_, run), (_, twin) in zip(live.walk(), saved.walk(), strict=True):
        run.redactions = _LiveRedactions(twin.redactions, redactor, met)
    return cast("T", live)


def _redactor_of(result: object) -> TextRedactor | None:
    places = getattr(result, "redactions", None)
    return places.redactor if isinstance(places, _LiveRedactions) else None


def secrets_in(result: object) -> list[Secret]:
    """What the placeholders of a live result would stand for. A loaded one has forgotten that."""
    places = getattr(result, "redactions", None)
    return places._met if isinstance(places, _LiveRedactions) else []


def redact(value: T, like: object = None) -> T:
    own = _redactor_of(value if like is None else like) or _redactor_of(
        getattr(value, "eval_result", None)
    )
    redactor = TextRedactor(own, SEEN) if own else TextRedactor(SEEN)
    try:
        if own is None and not isinstance(value, str):
            _Noticing(redactor).walk(value, None)
        return cast("T", _Redacting(redactor).walk(value, None))
    except RecursionError:
        raise EvidenceError(
            f"This is nested too deeply to be redacted. Keep data within {MAX_VALUE_DEPTH} levels"
            f" and subagents within {_MAX_SUBAGENT_DEPTH}, or raise Python's recursion limit."
        ) from None


def redact_with(redactor: TextRedactor, value: T, where: str, places: list[str]) -> T:
    """The paths that changed, from `where` on, are added to `places`."""
    scan = _Redacting(TextRedactor(redactor))
    walk = scan.case_names if where in _CASE_NAMES else scan.walk
    changed = walk(value, (None, where) if where else None)
    places += scan.places
    return cast("T", changed)


class _Walk:
    """Copies a value, with each text in it changed."""

    _levels = -1

    def __init__(self, redactor: TextRedactor) -> None:
        self._redactor = redactor

    def walk(self, value: Any, place: Place) -> Any:
        return map_leaves(
            value, self._leaf, place, keys=self._key, keep_tuples=True, levels=self._levels
        )

    def _text(self, text: str, place: Place, key: str = "") -> str:
        raise NotImplementedError

    def _key(self, key: Any, place: Place) -> Any:
        return self._text(key, place) if isinstance(key, str) else key

    def _leaf(self, part: Any, place: Place) -> Any:
        if isinstance(part, str):
            return self._text(part, place, place[1] if place and type(place[1]) is str else "")
        if isinstance(part, Struct):
            return part if _is_saved_result(part) else self._record(part, place)
        return part

    def _record(self, record: Struct, place: Place) -> Any:
        names = (name for name in record.__struct_fields__ if name not in _STRUCTURAL)
        return replace(record, **{name: self._field(record, name, (place, name)) for name in names})

    def _field(self, record: Struct, name: str, place: Place) -> Any:
        value = getattr(record, name)
        if value is None or isinstance(value, int | float):
            return value
        if name == "available_tools" and self._are_plain(value):
            return list(value)
        if name == "properties":  # They may be anything, such as a list that holds itself.
            pairs = [(key, _as_json(each)) for key, each in value]
            return [self._property(*pair, (place, index)) for index, pair in enumerate(pairs)]
        return self.walk(value, place)

    def _property(self, name: Any, value: Any, place: Place) -> tuple[Any, Any]:
        if isinstance(name, str) and isinstance(value, str):
            return self._text(name, (place, 0)), self._text(value, (place, 1), name)
        return cast("tuple[Any, Any]", self.walk((name, value), place))

    def _are_plain(self, tools: list[Struct]) -> bool:
        """Tool definitions are most of a short run's texts, and the same in each run."""
        with suppress(UnicodeError, TypeError, RecursionError):
            text = _all_text(msgspec.json.encode(tools))
            return not credentials_in(text) and not self._redactor.hits(text)
        return False


class _Noticing(_Walk):
    """Learns the credentials, and makes each text fit to be written as UTF-8."""

    def _text(self, text: str, place: Place, key: str = "") -> str:
        text = encodable(text)
        self._redactor.notice(text, key)
        return text


class _Capturing(_Noticing):
    """Also cuts off deep nesting, which could not be saved later from a deeper stack."""

    _levels = MAX_VALUE_DEPTH

    def __init__(self, redactor: TextRedactor) -> None:
        super().__init__(redactor)
        self._cuts = 0

    def _leaf(self, part: Any, place: Place) -> Any:
        if isinstance(part, str | Struct) or not isinstance(part, list | tuple | Mapping):
            return super()._leaf(part, place)
        self._cuts += 1
        return f"<{_TOO_DEEP}>"

    def _record(self, record: Struct, place: Place) -> Any:
        before = self._cuts
        copy = super()._record(record, place)
        if self._cuts > before and hasattr(copy, "capture_errors"):
            copy.capture_errors = [*(copy.capture_errors or ()), f"A value {_TOO_DEEP} was cut off"]
            if hasattr(copy, "turns"):  # A call works it out from its errors.
                copy.evidence_complete = False
        return copy


class _Redacting(_Walk):
    def __init__(self, redactor: TextRedactor) -> None:
        super().__init__(redactor)
        self.places: list[str] = []
        self.met: dict[Secret, None] = {}
        self._name_forms = False

    def _text(self, text: str, place: Place, key: str = "") -> str:
        self._redactor.notice(text, key)
        return self._replaced(text, self._redactor.hits(text, key), place)

    def _replaced(self, text: str, hits: list[Hit], place: Place) -> str:
        if hits:
            self.places.append(describe_place(place))
            self.met |= dict.fromkeys(hit.secret for hit in hits)
        return with_placeholders(text, hits, name_forms=self._name_forms)

    def _leaf(self, part: Any, place: Place) -> Any:
        if type(part) is int and 9999 < part < 10**20:  # It may be a PIN.
            hits = self._redactor.hits(digits := str(part))
            if hits and hits[0].secret.value == digits:
                return self._replaced(digits, [hits[0]._replace(form="number")], place)
        return super()._leaf(part, place)

    def _field(self, record: Struct, name: str, place: Place) -> Any:
        if name in _CASE_NAMES and hasattr(record, "nodeid"):
            return self.case_names(getattr(record, name), place)
        # A replay writes these again, so it has to know in which form each secret stood.
        is_reply = name == "content" and getattr(record, "role", None) == "assistant"
        self._name_forms = is_reply or name in _WRITTEN_BY_THE_MODEL
        return super()._field(record, name, place)

    def case_names(self, names: Any, place: Place) -> Any:
        return map_leaves(names, self._case_name, place)

    def _case_name(self, name: Any, place: Place) -> Any:
        if isinstance(name, str) and (changed := self._redactor.name(name)) is not name:
            self.places.append(describe_place(place))
            return changed
        return name

    def _record(self, record: Struct, place: Place) -> Any:
        if not hasattr(record, "redactions"):
            part = super()._record(record, place)
            return mark_redacted(part) if hasattr(part, "__dict__") else part
        # An entry or a result, which lists its own places, and may know its own secrets.
        # Those of other runs stay out of it, or what is saved would depend on which ran first.
        own = _redactor_of(record)
        inner = _Redacting(TextRedactor(own) if own else self._redactor)
        inner.met = self.met
        copy: Any = _Walk._record(inner, record, None)
        if own:
            copy.redactions = []
        if inner.places:
            copy.redactions = list(dict.fromkeys([*(copy.redactions or ()), *inner.places]))
        if place and place[1] != "eval_result":
            self.places += (f"{describe_place(place)}.{each}" for each in inner.places)
        return mark_redacted(copy)


def _is_saved_result(part: object) -> bool:
    return is_marked_redacted(part) and hasattr(part, "turns")


def _as_json(value: object) -> Any:
    plain, problem = to_json_value(value)
    return plain if problem else value


@lru_cache(maxsize=32)
def _all_text(encoded: bytes) -> str:
    """The texts in JSON, each after its key, so that they show what a walk would find."""
    texts: list[str] = []

    def collect(part: Any, place: Place) -> Any:
        if isinstance(part, str):
            texts.append(f"{place[1] if place else ''}: {part}")
        return part

    map_leaves(msgspec.json.decode(encoded), collect, keys=collect)
    return "\n".join(texts)

"""Which differences between two texts are only new values, and which are changes."""

import base64
import hashlib
import re
import string
import time
import uuid
from datetime import UTC, datetime, timedelta, timezone
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aitest_engine.models.replay.advice import suggested_patterns
from aitest_engine.models.replay.fresh_values import FreshValues
from aitest_engine.models.replay.times import Span, both_from_the_clock

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
RECORDED = datetime(2025, 3, 9, 23, 59, 40, 123456, UTC)
BASE_62 = string.ascii_letters + string.digits

IDS = [
    lambda r: str(uuid.UUID(int=r.getrandbits(128), version=4)),
    lambda r: str(uuid.UUID(int=r.getrandbits(128), version=4)).upper(),
    lambda r: f"order-{r.getrandbits(64):016x}",
    lambda r: f"commit {r.getrandbits(160):040x}",
    lambda r: f"session: {r.getrandbits(256):064x}",
    lambda r: f"cus_{''.join(r.choices(BASE_62, k=24))}",
    lambda r: "".join(r.choices("0123456789ABCDEFGHJKMNPQRSTVWXYZ", k=26)),
    lambda r: f"/var/tmp{''.join(r.choices(string.ascii_lowercase, k=8))}",
    lambda r: f"http://127.0.0.1:{r.randrange(32768, 61000)}/",
]
TIMES = [
    datetime.isoformat,
    lambda t: str(t.replace(tzinfo=None)),
    lambda t: f"{t.astimezone(UTC):%Y-%m-%dT%H:%M:%S.000Z}",
    lambda t: f"{t:%Y-%m-%d}",
    lambda t: f"{t:%d.%m.%Y %H:%M}",
    lambda t: f"{t.month}/{t.day}/{t.year}, {t:%I:%M:%S %p}",
    lambda t: f"{t:%I:%M:%S\u202f%p}".lstrip("0"),
    lambda t: f"{t.astimezone(UTC):%a, %d %b %Y %H:%M:%S GMT}",
    lambda t: f"{t:%a %b} {t.day:2} {t:%H:%M:%S} CET {t.year}",
    lambda t: f"{t:%a %b} {t.day} {t:%H:%M:%S %Y %z}",
    lambda t: f"{t:%a %b %d %Y %H:%M:%S GMT%z} (Some Standard Time)",
    lambda t: f"{t:%A, %B} {t.day}, {t.year}",
    lambda t: f"{t:%Y%m%d_%H%M%S}",
    lambda t: f"{t:%Y-%m-%d_%H-%M-%S}",
    lambda t: str(t.timestamp()),
    lambda t: str(int(t.timestamp() * 1000)),
]
zones = st.sampled_from([timezone(timedelta(hours=hours)) for hours in (0, -8, 5.5, 13)])
randoms = st.integers().map(Random)
words = st.sampled_from(["paid", "1200", "2019-05-01", '{"a": 1.5}', "getUserById", "é", "\n"])


def span(moment):
    return Span(moment.timestamp() - 1, moment.timestamp() + 20, moment.utcoffset().total_seconds())


def fresh(*recorded, inputs=(), now=None):
    values = FreshValues()
    values.begin(inputs, recorded, span(RECORDED), span(now or datetime.now(UTC)))
    return values


def is_excused(then, now, call="", **options):
    return fresh(then, **options).paired(then, now, call) == now


@st.composite
def outputs(draw):
    """The parts of one output in two runs. An id may come up more than once."""
    chance, now = draw(randoms), datetime.now(UTC)
    ids = [
        (kind(chance), kind(chance)) for kind in draw(st.lists(st.sampled_from(IDS), min_size=1))
    ]
    times = st.sampled_from(TIMES).map(lambda form: (form(RECORDED), form(now)))
    parts = st.one_of(st.sampled_from(ids), times, words.map(lambda word: (word, word)))
    return [ids[0], *draw(st.lists(parts, max_size=12))]


def joined(parts):
    return tuple("; ".join(side) for side in zip(*parts, strict=True))


@quick
@given(outputs())
def test_new_values_pair_up_one_to_one_and_are_carried(parts):
    then, now = joined(parts)
    values = fresh(then)
    assert values.paired(then, now) == now
    ids = [(each.recorded, each.now) for each in values.take_replacements() if each.kind != "time"]
    assert len(ids) == len(dict(ids)) == len({new for _, new in ids}) > 0
    assert values.carried(f"Close {parts[0][0]}.") == f"Close {parts[0][1]}."


@quick
@given(outputs(), st.data())
def test_no_change_hides_among_new_values(parts, data):
    chance = data.draw(randoms)
    (old, new), other = parts[0], data.draw(st.sampled_from(IDS))
    kept = other(chance)
    change = data.draw(
        st.sampled_from(
            [
                [("1200", "1300")],
                [("paid", "")],
                [("", other(chance))],
                [(other(chance), "")],
                [("2019-05-01", "2019-05-02")],
                [(old, old)],
                [(old, other(chance))],
                [(other(chance), new)],
                [(kept, kept), (kept, other(chance))] * (":" not in kept) or [("a", "b")],
            ]
        ).filter(lambda change: "127.0" not in old or change != [(old, old)])
    )
    place = data.draw(st.integers(1, len(parts)))
    assert not is_excused(*joined([*parts[:place], *change, *parts[place:]]))


@quick
@given(outputs(), st.booleans())
def test_a_value_of_the_inputs_is_fixed(parts, is_todays):
    assert not is_excused(*joined(parts), inputs=[f"Look at {parts[0][is_todays]}."])


@quick
@given(st.sampled_from(IDS[:-1]), randoms, st.permutations(range(4)))
def test_lasting_ids_in_another_order_are_a_change_unless_order_is_chance(kind, chance, order):
    lasting = [kind(chance) for _ in order]
    then = "\n".join([kind(chance), *lasting])
    now = "\n".join([*(lasting[index] for index in order), kind(chance)])
    assert not is_excused(then, now)
    paired = fresh(then).paired(then, now, unordered=True)
    assert sorted(paired.split("\n")) == sorted(now.split("\n"))


@settings(quick, max_examples=300)
@given(st.sampled_from(TIMES), zones, zones, st.integers(0, 10**8), st.sampled_from([-1, 1]))
def test_only_the_time_of_the_run_is_the_clocks(form, zone, todays_zone, later_s, side):
    then = RECORDED.astimezone(zone)
    now = (then + timedelta(seconds=later_s)).astimezone(todays_zone)

    def pairs(old, new):
        return both_from_the_clock(form(old), span(then), form(new), span(now))

    off = side * timedelta(days=40, hours=2, minutes=15)
    assert pairs(then, now)
    assert not pairs(then, now + off)
    assert not pairs(then + off, now)
    assert not pairs(then + off, now + off)


@quick
@given(st.text("0123456789-:/., TZ+AMPJanSun", max_size=30), st.sampled_from(TIMES), st.data())
def test_a_malformed_time_is_no_error(text, form, data):
    odd = re.sub(r"\d", lambda _: data.draw(st.sampled_from("019")), form(RECORDED))
    for then in (text, odd):
        assert not is_excused(f"{then} a", f"{then.replace('1', '2')} b")


def test_an_expiry_keeps_its_distance_and_a_time_its_form():
    now = datetime.now(UTC)
    hour = timedelta(hours=1)
    assert is_excused(str(RECORDED + hour), str(now + hour))
    assert not is_excused(str(RECORDED + hour), str(now + 2 * hour))
    assert is_excused(*(f"Made at{moment:%I:%M:%S %p}You may" for moment in (RECORDED, now)))
    assert not is_excused(str(RECORDED), now.isoformat())
    assert not is_excused(str(RECORDED), str(now.replace(tzinfo=None)))
    assert not is_excused(str(RECORDED.date()), str(now.date() + timedelta(days=2)))


@pytest.mark.parametrize(
    "alphabet",
    [BASE_62, f"{BASE_62}-_", BASE_62[26:], f"{BASE_62[26:52]}234567", string.ascii_lowercase],
    ids=["base 62", "nanoid", "base 36", "base 32", "letters"],
)
def test_nearly_every_short_random_id_is_taken_for_one(alphabet):
    chance = Random(1)
    pairs = (["".join(chance.choices(alphabet, k=12)) for _ in "ab"] for _ in range(300))
    assert sum(is_excused(*pair) for pair in pairs) >= 291


def digests(name, label=""):
    return [label + hashlib.new(name, content).hexdigest() for content in (b"a", b"b")]


@pytest.mark.parametrize(
    ("then", "now", "call"),
    [
        ("1234567", "7654321", "git show"),
        ("ORD-1000a1f0", "ORD-1000a2f0", ""),
        ("1234567e10", "7654321e12", ""),
        ("#ff00aa80", "#12bc3411", ""),
        ("localhost:8080", "localhost:9090", ""),
        ("localhost:50051", "localhost:50052", ""),
        ("db.example.com:41234", "db.example.com:52345", ""),
        ("report: 41234", "report: 52345", ""),
        ("id: getUserById2Fast", "id: setOrderNo17Slow", ""),
        ("gpt4o-mini-2024", "llama3-8b-q4_km", ""),
        ("00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002", ""),
        (*(str(uuid.uuid5(uuid.NAMESPACE_URL, name)) for name in "ab"), ""),
        (str(uuid.UUID(int=7**45, version=4)), uuid.UUID(int=5**55, version=4).hex, ""),
        (*(base64.b64encode(text).decode() for text in (b"Hello, world", b"Bye for now!")), ""),
        (*digests("sha256"), ""),
        (*digests("md5"), "bash {'command': 'md5sum a'}"),
        (*digests("md5", "ETag: "), ""),
        (*digests("sha1", '"content_hash": "'), ""),
    ],
    ids=lambda value: value[:20],
)
def test_what_only_resembles_a_new_value_is_a_change(then, now, call):
    assert not is_excused(then, now, call)


def test_a_commit_is_the_same_one_at_any_length():
    old, new, other = (hashlib.sha1(name).hexdigest() for name in (b"a", b"b", b"c"))
    values = fresh()
    assert is_excused("1234567 One", "7654321 One", "git log --oneline")
    assert values.paired(f"[main {old[:7]}]", f"[main {new[:7]}]") == f"[main {new[:7]}]"
    assert values.paired(old, other) != other
    assert values.paired(old, new) == new
    assert values.carried(f"git show {old[:10]}^") == f"git show {new[:10]}^"


def test_pairing_takes_linear_time():
    def seconds(count):
        chance = Random(count)
        then, now = ("\n".join(IDS[n % 4](chance) for n in range(count)) for _ in "ab")
        then, now = (text + " " + "a1" * 20 * count + "-" * 20 * count for text in (then, now))
        started = time.process_time()
        values = fresh(then)
        assert values.paired(then, now) == values.carried(then) == now
        return time.process_time() - started

    # Quadratic work would take 400 times as long.
    assert seconds(4000) < 130 * max(seconds(200), 0.005)


@pytest.mark.parametrize(
    ("then", "now", "patterns"),
    [
        ("Took 12 ms", "Took 140 ms", [r"Took \d[\d.]* ms"]),
        ('{"pid": 71, "n": 2}', '{"pid": 4093, "n": 2}', [r'pid": \d[\d.]*']),
        ("Opened TX-483920.", "Opened TX-112093.", [r"Opened TX-\d[\d.]*"]),
        ("a\n0.123456", "a\n0.98765", [r"(?m)^\d[\d.]*"]),
        ("due 2031-01-05 10:00", "due 2031-01-06 11:30", [r"due \d+-\d+-\d+ \d+:\d+"]),
        ("at 2031-01-05 10:00", "at 1970-01-01 00:00", []),
        ("Commit: 8e1a53ae2642bf2c", "Commit: 25ffe6f", []),
        ("12 euros", "13 euros", []),
        ("due 2031-01-05", "due 2031-01-06", []),
        ("Took 12 ms, and worked", "Took 14 ms, and failed", []),
        ("Took 12 ms", "Took 14 ms!", []),
    ],
)
def test_a_pattern_is_suggested_only_where_it_would_help(then, now, patterns):
    assert suggested_patterns(then, now) == patterns

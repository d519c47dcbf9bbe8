import enum
from collections import Counter, namedtuple
from pathlib import PurePosixPath
from xml.etree import ElementTree

import numpy
import pytest

import aitest_evidence as ev
from support.evidence import make_entry, make_report, written


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def loop():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (float("nan"), " is the float nan"),
        (-numpy.float64("inf"), " is the float -inf"),
        ({1}, " is a set"),
        (b"x", " is a bytes"),
        (PurePosixPath("a"), "PurePosixPath"),
        (numpy.int64(1), " is a numpy.int64"),
        (enum.Enum("Colour", "RED").RED, "Colour"),
        ({7: "a"}, " is a dict with the int key 7"),
        ("a\ud800", " is a string with a lone surrogate"),
        ({"\ud800": 1}, " is a string with a lone surrogate"),
        (-(10**5000), " is an integer of more than 4000 digits"),
        (loop(), "[0] is a container that holds itself"),
        (nested(99), " is nested more than 100 levels deep"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_json_is_named_and_the_rest_is_kept(value, problem):
    plain, message = ev.to_json_value({"a": ["kept", value]})
    assert message.startswith("value['a'][1]")
    assert problem in message
    assert plain["a"][0] == "kept"
    assert ev.to_json_value(plain["a"][1])[1] is None


def test_subclasses_of_json_types_are_saved_as_their_values(tmp_path):
    class Label(str):
        pass

    class Mode(str, enum.Enum):  # noqa: UP042  # Its str() is not its value.
        FAST = "fast"

    shared = [1]
    value = [
        numpy.float64(1.5),
        {Mode.FAST: Mode.FAST, Label("k"): Label("v")},
        enum.IntEnum("Level", "LOW").LOW,
        namedtuple("Point", "x y")(1, 2),
        Counter("aa"),
        (shared, shared, True, None, 10**3999, nested(98)),
    ]
    expected = [
        1.5,
        {"fast": "fast", "k": "v"},
        1,
        [1, 2],
        {"a": 2},
        [[1], [1], True, None, 10**3999, nested(98)],
    ]
    plain, problem = ev.to_json_value(value)
    assert (repr(plain), problem) == (repr(expected), None)
    written(make_report(make_entry(properties=[("p", value)])), tmp_path)
    assert ev.load_suite_report(tmp_path / "written.json").tests[0].properties == [("p", expected)]


def test_a_report_keeps_a_run_whose_property_is_not_json(tmp_path):
    with pytest.warns(UserWarning, match="property 'seen'"):
        report = make_report(make_entry(properties=[("seen", [float("nan"), {1}, 3])]))
    document = written(report, tmp_path)
    assert document["errors"] == [
        "test_bank: property 'seen': value[0] is the float nan, which cannot be saved as JSON "
        "(and 1 more)"
    ]
    assert document["tests"][0]["properties"] == [
        ["seen", ["<not JSON: the float nan>", "<not JSON: a set>", 3]]
    ]


def test_printable_escapes_what_acts_and_leaves_the_rest():
    assert ev.printable("\x1b[2J\0\r\x9b\u202e\ud800") == r"\x1b[2J\x00\r\x9b\u202e\ud800"
    assert ev.printable("a\r\nb") == "a\nb"
    ordinary = "Voilà\t完了\n👨\u200d🔧 C:\\new"
    assert ev.printable(ordinary) == ordinary


def test_printable_text_is_valid_in_xml():
    element = ElementTree.Element("failure")
    element.text = ev.printable("".join(map(chr, range(0x10010))))
    assert ElementTree.fromstring(ElementTree.tostring(element, "utf-8")).text == element.text
    assert ev.printable(element.text) == element.text

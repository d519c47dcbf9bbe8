import json
import os
import stat
import subprocess
import sys
import tracemalloc
from typing import Annotated, Any, get_args, get_origin

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import aitest_evidence as ev
from support.evidence import full_report, make_call, make_entry, make_report, make_result

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")

TEXT = st.text(st.characters(codec="utf-8"), max_size=5)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
TOKENS = st.just({}) | st.fixed_dictionaries(
    dict.fromkeys(["prompt", "completion", "total"], st.none() | st.integers())
)
BY_TYPE = {str: TEXT, float: FLOATS, Any: JSON}
BY_FIELD = {"token_usage": TOKENS, "schema_version": st.just("4.2")}


def values(kind, runs=2):
    """Any value of a schema type, with runs nested at most `runs` deep."""
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    if kind == ev.ToolInfo | str:  # Only a file has keys.
        kind = ev.ToolInfo
    if kind in BY_TYPE:
        return BY_TYPE[kind]
    if kind is ev.EvalResult and (runs := runs - 1) < 0:
        return st.nothing()
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        parts = {
            field.name: BY_FIELD[field.name] if field.name in BY_FIELD else values(field.type, runs)
            for field in msgspec.structs.fields(kind)
        }
        return st.fixed_dictionaries(parts).map(lambda fields: kind(**fields))
    arguments = get_args(kind)
    if not arguments or isinstance(arguments[0], str):
        return st.from_type(kind)
    inner = [values(argument, runs) for argument in arguments]
    if get_origin(kind) is list:
        return st.lists(*inner, max_size=2)
    if get_origin(kind) is dict:
        return st.dictionaries(*inner, max_size=2)
    return st.tuples(*inner) if get_origin(kind) is tuple else st.one_of(inner)


@settings(
    derandomize=True,
    database=None,
    max_examples=60,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(values(ev.SuiteReport), values(ev.EvalResult))
def test_any_report_survives_a_write_and_a_load(tmp_path, report, result):
    report.tests.append(make_entry(result=result, agent_id="a", model=None))
    ev.generate_json(report, tmp_path / "results.json")
    assert ev.load_suite_report(tmp_path / "results.json") == report
    assert ev.decode_entries(ev.encode_entries(report.tests)) == report.tests


@pytest.mark.parametrize("entries", [0, 1, 2])
def test_the_file_is_utf_8_with_a_line_for_each_turn_in_a_new_folder(entries, tmp_path):
    path = tmp_path / "new" / "folder" / "results.json"
    ev.generate_json(ev.build_suite_report(full_report().tests * entries, '"tests": []'), path)
    text = path.read_bytes().decode("utf-8")
    assert text.count("Voilà 完了") == entries
    assert text.count('\n      {"role":') == text.count('"role"') == 6 * entries
    assert len(json.loads(text)["tests"]) == entries


def test_a_lone_surrogate_beside_nan_still_gives_json():
    call = make_call(result="\ud800", arguments={"amount": float("nan")})
    [entry] = ev.decode_entries(ev.encode_entries([make_entry(result=make_result(call))]))
    assert entry.eval_result.all_tool_calls[0].result == r"\ud800"


def test_lone_surrogates_and_controls_do_not_break_the_file(tmp_path):
    entry = make_entry(error="a\ud800\x00\x1b", result=make_result(make_call(result="\\\udfff")))
    ev.generate_json(make_report(entry, errors=["\udc80"]), tmp_path / "results.json")
    report = ev.load_suite_report(tmp_path / "results.json")
    assert report.errors == [r"\udc80"]
    assert report.tests[0].error == "a\\ud800\x00\x1b"
    assert report.tests[0].eval_result.all_tool_calls[0].result == r"\\udfff"


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("properties", [("seen", {"a": [{1}]})], r"'seen': value\['a'\]\[0\] is a set"),
        ("outcome", "pass", r"\$\.outcome"),
        ("duration_ms", float("nan"), r"\$\.duration_ms"),
        ("eval_result", make_result(configuration={"a": object()}), "is a object"),
    ],
)
def test_a_refused_report_leaves_the_old_file(field, value, cause, tmp_path):
    path = tmp_path / "results.json"
    path.write_bytes(b"old")
    report = make_report(make_entry(), make_entry())
    setattr(report.tests[1], field, value)
    with pytest.raises(ev.EvidenceError, match=rf"tests\[1\].*{cause}"):
        ev.generate_json(report, path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


@posix_only
def test_a_write_that_fails_halfway_leaves_the_old_file(tmp_path):
    path = tmp_path / "results.json"
    ev.generate_json(full_report(), path)
    before = path.read_bytes()
    script = (
        "import resource, sys, aitest_evidence as ev\n"
        "report = ev.load_suite_report(sys.argv[1])\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n"
        "ev.generate_json(report, sys.argv[1])"
    )
    child = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True)
    assert b"File too large" in child.stderr
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@posix_only
def test_the_mode_follows_the_umask(tmp_path):
    usual = os.umask(0o027)
    try:
        ev.generate_json(full_report(), tmp_path / "results.json")
    finally:
        os.umask(usual)
    assert stat.S_IMODE((tmp_path / "results.json").stat().st_mode) == 0o640


@posix_only
def test_a_link_is_written_through(tmp_path):
    link = tmp_path / "latest.json"
    link.symlink_to("store/results.json")
    ev.generate_json(full_report(), link)
    assert link.is_symlink()
    assert ev.load_suite_report(tmp_path / "store" / "results.json").total == 1


@posix_only
def test_a_pipe_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ev.generate_json(make_report(), pipe)
        assert json.load(reader)["tests"] == []
    assert pipe.is_fifo()


def test_memory_follows_the_size_of_the_file(tmp_path):
    path = tmp_path / "results.json"
    report = make_report(
        *[make_entry(result=make_result(make_call(image_content=bytes(10**5))))] * 80
    )
    tracemalloc.start()
    try:
        ev.generate_json(report, path)
        writing = tracemalloc.get_traced_memory()[1]
        ev.load_suite_report(path)
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert writing < 0.2 * path.stat().st_size
    assert loading < 2.5 * path.stat().st_size

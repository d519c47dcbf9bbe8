import gc
import json
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec import structs

from aitest_evidence import EvidenceError, generate_json, load_suite_report
from aitest_evidence.io import added_fields, reader
from aitest_evidence.records.versions import is_added, noting_absence
from aitest_evidence.redaction.routes import Record
from support.evidence import full_report, written

SAMPLE_4_0 = Path(__file__).with_name("schema-4.0.json")
FREE_FORM = {"arguments", "configuration"}


@pytest.fixture
def old():
    return json.loads(SAMPLE_4_0.read_text(encoding="utf-8"))


@pytest.fixture
def new(tmp_path):
    return written(full_report(), tmp_path)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "results.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return load_suite_report(path)

    return load


def fields(value, path="$"):
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from fields(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "tool_definitions":  # It has tests of its own.
                continue
            yield value, key, f"{path}.{key}"
            if key not in FREE_FORM:
                yield from fields(item, f"{path}.{key}")


@pytest.mark.parametrize("version", ["old", "new"])
def test_each_missing_field_is_refused_with_its_path(version, request, load):
    document = request.getfixturevalue(version)
    places = list(fields(document))
    assert len(places) > 150
    for record, key, path in places:
        value = record.pop(key)
        with pytest.raises(EvidenceError) as refusal:
            load(document)
        assert f"results.json: the required field `{path}` is missing" in str(refusal.value)
        record[key] = value


@pytest.mark.parametrize("version", ["old", "new"])
@pytest.mark.parametrize(("key", "value"), [("success", 1), ("turns", None), ("stop_reason", "x")])
def test_a_wrong_type_is_refused_with_its_path(version, key, value, request, load):
    document = request.getfixturevalue(version)
    document["tests"][0]["eval_result"][key] = value
    with pytest.raises(EvidenceError, match=rf"`\$\.tests\[0\]\.eval_result\.{key}`"):
        load(document)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\xef\xbb\xbf \r\n", "it is empty"),
        (SAMPLE_4_0.read_bytes()[:900], "cut off"),
        (SAMPLE_4_0.read_bytes().rstrip()[:-1], "cut off"),
        (b"[]", "Expected `object`, got `array`"),
        (b'{"schema_version": "3.0"}', "schema_version is '3.0'.*run the tests again"),
        (b'{"schema_version": 4.1}', "schema_version is 4.1"),
        (SAMPLE_4_0.read_text(encoding="utf-8").encode("cp1252"), "Save it as UTF-8"),
        (b'{"a": ' + b"[" * 500_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_with_the_cause(content, cause, load):
    with pytest.raises(EvidenceError, match=cause):
        load(content)
    assert gc.isenabled()


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", 100)
    with pytest.raises(EvidenceError, match=r"the limit is.*shards"):
        load_suite_report(SAMPLE_4_0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_again_on_windows_reads_the_same(encoding, new, load):
    text = json.dumps(new, indent=4, ensure_ascii=False).replace("\n", "\r\n")
    report = load(text.encode(encoding))
    assert report.tests == full_report().tests


def test_unknown_fields_are_ignored(new, load):
    new["ci_job"] = new["tests"][0]["eval_result"]["note"] = "added by hand"
    assert load(new).tests == full_report().tests


def test_a_whole_file_is_decoded_once(new, load, monkeypatch):
    monkeypatch.setattr(added_fields, "outline_of_a_report", pytest.fail)
    assert load(new).tests == full_report().tests


def test_the_loader_sees_the_absence_of_each_added_field():
    marked = [
        field
        for record in Record.__subclasses__()
        for field in structs.fields(record)
        if is_added(field.type)
    ]
    assert len(marked) > 30
    for field in marked:
        assert noting_absence(field.default_factory) == (None, True), field.name


def test_a_null_in_the_file_is_not_filled_from_the_result(new, load):
    new["tests"][0].update(model=None, execution_id=None)
    entry = load(new).tests[0]
    assert (entry.model, entry.execution_id) == (None, None)


def test_4_0_keeps_every_value_and_gains_only_nulls(old, tmp_path):
    report = load_suite_report(SAMPLE_4_0)
    before = {path: record[key] for record, key, path in fields(old)}
    after = {path: record[key] for record, key, path in fields(written(report, tmp_path))}
    assert (before.pop("$.schema_version"), after.pop("$.schema_version")) == ("4.0", "4.2")
    assert before.keys() < after.keys()
    for path, value in after.items():
        if not any(other.startswith((f"{path}.", f"{path}[")) for other in after):
            assert value == before.get(path), path
    generate_json(report, tmp_path / "again.json")
    assert load_suite_report(tmp_path / "again.json") == report


def test_helpers_work_on_4_0():
    result = load_suite_report(SAMPLE_4_0).tests[0].eval_result
    assert [image.data for image in result.tool_images_for("shop-v2-photo")] == [
        b"\0\1\2",
        b"\3\4\5",
    ]
    assert result.tool_was_called_from_server("shop.v2", "photo")
    assert result.skill_was_invoked("returns")
    assert (result.total_tokens, result.cost_usd) == (24, 0.5)
    result.assert_tool_not_called("shop-pay")


@pytest.mark.parametrize("change", [{"model": "unpriced"}, {"input_tokens": None}])
def test_4_0_cost_is_unknown_if_a_subagents_is(change, old, load):
    old["models_without_pricing"] = ["unpriced"]
    old["tests"][0]["eval_result"]["subagent_invocations"][0]["result"]["usage"][0].update(change)
    result = load(old).tests[0].eval_result
    assert [run.cost_usd for _, run in result.walk()] == [None, None]


def test_4_0_without_usage_has_no_cost_and_no_tokens(old, load):
    old["tests"][0]["eval_result"].update(token_usage={}, cost_usd=0)
    report = load(old)
    assert (report.total_cost_usd, report.total_tokens) == (None, None)


def test_4_0_may_hold_what_strict_json_cannot(old, new, load):
    odd = [["odd", [float("nan"), "a\ud800"]]]
    old["tests"][0]["properties"] = new["tests"][0]["properties"] = odd
    assert load(old).tests[0].properties == [("odd", ["<not JSON: the float nan>", r"a\ud800"])]
    with pytest.raises(EvidenceError, match="not JSON"):
        load(new)


def test_reading_needs_nothing_heavy():
    heavy = {"pytest", "copilot", "pandas", "subprocess", "importlib.metadata", "difflib"}
    heavy |= {"json", "aitest_evidence.views"}
    script = f"import sys, aitest_evidence; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"

"""These files have every kind of record. Never write them again: each release must open them."""

import json
from pathlib import Path

import msgspec

from aitest_evidence import generate_json, load_suite_report, recover_suite_report

STORED = Path(__file__).with_name("schema-4.1.json")


def assert_kept(then, now):
    """All that was stored is still there, and each field that is new is null."""
    if isinstance(then, dict):
        assert {now[key] for key in now.keys() - then.keys()} <= {None}
        for key in then:
            assert_kept(then[key], now[key])
    elif isinstance(then, list):
        for pair in zip(then, now, strict=True):
            assert_kept(*pair)
    else:
        assert then == now


def test_a_file_of_the_first_release_opens_whole(tmp_path):
    stored = json.loads(STORED.read_bytes()) | {"schema_version": "4.2"}
    report = load_suite_report(STORED)
    assert_kept(stored, json.loads(msgspec.json.encode(report)))
    generate_json(report, tmp_path / "again.json")
    assert load_suite_report(tmp_path / "again.json") == report


def test_a_journal_of_the_first_release_opens_whole():
    recovered = recover_suite_report(STORED.with_suffix(".journal"))
    assert (recovered.tests, recovered.errors) == (load_suite_report(STORED).tests, [])

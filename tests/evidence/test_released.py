import json
from pathlib import Path

from aitest_evidence import generate_json, load_suite_report


def test_a_file_of_the_first_release_opens_whole(tmp_path):
    # It has every kind of record. Never write it again: later releases must open it as it is.
    stored = Path(__file__).with_name("schema-4.1.json")
    generate_json(load_suite_report(stored), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(stored.read_bytes())

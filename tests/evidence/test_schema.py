import json
from pathlib import Path

import jsonschema
import pytest

from aitest_evidence import load_suite_report
from aitest_evidence.schema import SCHEMA_FILE, build_schema
from support.evidence import full_report, written

SHIPPED = json.loads(SCHEMA_FILE.read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft202012Validator(SHIPPED)


def test_the_shipped_schema_is_current():
    assert build_schema() == SHIPPED, "Run: python -m aitest_evidence.schema"


def test_only_the_unused_fields_of_4_0_lack_a_description():
    undescribed = {
        name
        for record in SHIPPED["$defs"].values()
        for name, field in record["properties"].items()
        if "has no meaning" in field["description"]
    }
    assert undescribed == {
        "assertions",
        "clarification_stats",
        "custom_agent_info",
        "mcp_prompts",
        "prompt_name",
        "skill_info",
        "skill_name",
        "system_prompt_name",
    }


def test_written_evidence_validates(tmp_path):
    VALIDATOR.validate(written(full_report(), tmp_path))
    old = load_suite_report(Path(__file__).with_name("schema-4.0.json"))
    VALIDATOR.validate(written(old, tmp_path))


@pytest.mark.parametrize("field", ["nodeid", "total"])
def test_it_requires_what_the_loader_does(field, tmp_path):
    document = written(full_report(), tmp_path)
    entry = document["tests"][0]
    del (entry if field in entry else entry["eval_result"]["token_usage"])[field]
    assert not VALIDATOR.is_valid(document)

import json
from contextlib import nullcontext
from pathlib import Path

import jsonschema
import pytest

from aitest_evidence import EvidenceError, load_suite_report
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


@pytest.mark.parametrize("is_recording", [False, True])
@pytest.mark.parametrize(
    ("place", "is_added"),
    [
        ("remainder", True),
        ("tests.0.nodeid", False),
        ("tests.0.finished", True),
        ("tests.0.eval_result.token_usage.total", False),
        ("tests.0.eval_result.turns.0.kind", True),
        ("tests.0.eval_result.subagent_invocations.0.result.started_at", True),
        ("tool_definitions.skill.deferred", False),
    ],
)
def test_it_requires_what_the_loader_does(place, is_added, is_recording, tmp_path):
    record = document = written(full_report(), tmp_path) | {"is_recording": is_recording}
    *steps, field = place.split(".")
    for step in steps:
        record = record[int(step) if step.isdigit() else step]
    del record[field]
    (path := tmp_path / "changed.json").write_text(json.dumps(document), encoding="utf-8")
    may_be_left_out = is_added and is_recording
    assert VALIDATOR.is_valid(document) is may_be_left_out
    with nullcontext() if may_be_left_out else pytest.raises(EvidenceError, match=field):
        load_suite_report(path)

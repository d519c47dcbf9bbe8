"""The JSON Schema of an evidence file. `python -m aitest_evidence.schema` rewrites schema.json."""

from __future__ import annotations

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from aitest_evidence import report
from aitest_evidence.io.added_fields import outline_of_a_report
from aitest_evidence.io.tool_table import TABLE
from aitest_evidence.records import entry, parts, result
from aitest_evidence.records.versions import SCHEMA_VERSION, added_fields

SCHEMA_FILE = Path(__file__).with_name("schema.json")
_MODULES = (parts, result, entry, report)


def build_schema() -> dict[str, Any]:
    """The schema that the structs describe, with each field's docstring as its description."""
    schema = _in_order(msgspec.json.schema(report.SuiteReport))
    records = schema["$defs"]
    descriptions = _field_docstrings()
    for record_name, record in records.items():
        record["description"] = inspect.cleandoc(record["description"]).strip()
        # Defaults serve constructors. What 4.2 added is required below, of all but a recording.
        optional = added_fields(_struct(record_name))
        record["required"] = [name for name in record["properties"] if name not in optional]
        for name, field in record["properties"].items():
            field.pop("default", None)
            field["description"] = descriptions.get(
                (record_name, name), "A field of 4.0 that has no meaning here: null or empty."
            )
    records["SuiteReport"]["properties"]["schema_version"]["const"] = SCHEMA_VERSION
    records["SuiteReport"]["properties"][TABLE] = {
        "type": "object",
        "additionalProperties": {
            "$ref": "#/$defs/ToolInfo",
            "required": sorted(added_fields(parts.ToolInfo)),
        },
        "description": "4.2. Each distinct tool that `available_tools` names; left out if there is"
        " none. A key is the tool's name, with `#2` and so on for its further definitions.",
    }
    records["EvalResult"]["properties"]["token_usage"]["anyOf"] = [
        {"maxProperties": 0},
        {"required": list(result.TOKEN_USAGE_KEYS)},
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"aitest evidence {SCHEMA_VERSION}",
        **schema,
        "if": {"properties": {"is_recording": {"const": True}}, "required": ["is_recording"]},
        "else": _in_order(
            msgspec.json.schema(outline_of_a_report(), ref_template="#/else/$defs/{name}")
        ),
    }


def _in_order(schema: dict[str, Any]) -> dict[str, Any]:
    """Versions of msgspec differ in where they put null."""
    for record in schema["$defs"].values():
        for field in record["properties"].values():
            for part in (field, *(option.get("items", {}) for option in field.get("anyOf", ()))):
                part.get("anyOf", []).sort(key=lambda option: option == {"type": "null"})
    return schema


def _struct(name: str) -> Any:
    return next(vars(module)[name] for module in _MODULES if name in vars(module))


def _field_docstrings() -> dict[tuple[str, str], str]:
    """Python discards the string under a field, so it comes from the source."""
    found = {}
    for module in _MODULES:
        for record in ast.parse(inspect.getsource(module)).body:
            if isinstance(record, ast.ClassDef):
                for pair in pairwise(record.body):
                    match pair:
                        case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                            found[record.name, name] = " ".join(text.split())
    return found


if __name__ == "__main__":
    text = json.dumps(build_schema(), indent=2) + "\n"
    SCHEMA_FILE.write_text(text, encoding="utf-8", newline="\n")

"""Tells the formats of eval files apart."""

from __future__ import annotations

from pathlib import Path

from aitest_engine.loaders.eval_files.eval_case import SkillEvalCase
from aitest_engine.loaders.eval_files.json_cases import json_cases
from aitest_engine.loaders.eval_files.layout import layout_of
from aitest_engine.loaders.eval_files.scenarios import scenario_cases
from aitest_engine.loaders.eval_files.stimuli import stimulus_cases
from aitest_engine.loaders.files import read_json, read_text
from aitest_engine.loaders.load_errors import LoadError
from aitest_engine.loaders.yaml_values import parse_yaml

# `value: True` looks for that word, in that spelling.
_TEXT_KEYS = ("name", "prompt", "query", "value", "substring", "pattern", "content", "version")


def read_cases(file: Path) -> list[SkillEvalCase]:
    is_yaml = file.suffix.lower() in (".yaml", ".yml")
    if is_yaml:
        document = parse_yaml(read_text(file), file, text_keys=_TEXT_KEYS, is_walked=True)
    else:
        document = read_json(file)
    keys = document.keys() if isinstance(document, dict) else ()
    if "stimuli" in keys and "scenarios" in keys:
        raise LoadError(file, "there are both `stimuli` and `scenarios`. Give each its own file.")
    if "stimuli" in keys:
        return stimulus_cases(document, layout_of(file))
    if "scenarios" in keys and is_yaml:
        return scenario_cases(document, layout_of(file))
    return json_cases(document, layout_of(file))

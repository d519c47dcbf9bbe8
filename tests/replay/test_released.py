import json
from pathlib import Path

import jsonschema
import pytest

from aitest_engine import Harness, Recording, Suite, run_copilot
from aitest_evidence import EvidenceError, load_suite_report
from aitest_evidence.io.reader import entry_texts
from aitest_evidence.schema import SCHEMA_FILE
from replay.released.cases import cases
from support.replays import assert_replayed


@pytest.mark.parametrize("name", ["tools", "skills and agents"])
async def test_a_recording_of_the_first_release_replays(name, tmp_path):
    # Never record it again: later releases must replay it as it is.
    stored = load_suite_report(Path(__file__).parent / "released/recording-4.1.json")
    harness = Harness(replay=Recording(stored).replay(name))
    assert_replayed(await run_copilot(cases(tmp_path)[name], "Go.", harness=harness))


async def test_recording_into_it_leaves_its_entries_as_they_are(tmp_path):
    path = tmp_path / "recording.json"
    path.write_bytes((Path(__file__).parent / "released/recording-4.1.json").read_bytes())
    before, agent = entry_texts(path), cases(tmp_path)["skills and agents"]
    with Suite("more", tmp_path / "out.json", record=path) as suite:
        async with suite.execution("new") as execution:
            await execution.run(agent, "Go.")
    assert (suite.passed, entry_texts(path)[:-1]) == (True, before)
    schema = json.loads(SCHEMA_FILE.read_bytes())
    jsonschema.Draft202012Validator(schema).validate(json.loads(path.read_bytes()))
    with pytest.raises(EvidenceError, match="A recording cannot be included"):
        Suite("all", tmp_path / "all.json").include([load_suite_report(path)])
    for name in ("skills and agents", "new"):
        harness = Harness(replay=Recording(load_suite_report(path)).replay(name))
        assert_replayed(await run_copilot(agent, "Go.", harness=harness))

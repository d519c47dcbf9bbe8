from pathlib import Path

import pytest

from aitest_engine import Harness, Recording, run_copilot
from aitest_evidence import load_suite_report
from replay.released.cases import cases
from support.replays import assert_replayed


@pytest.mark.parametrize("name", ["tools", "skills and agents"])
async def test_a_recording_of_the_first_release_replays(name, tmp_path):
    # Never record it again: later releases must replay it as it is.
    stored = load_suite_report(Path(__file__).parent / "released/recording-4.1.json")
    harness = Harness(replay=Recording(stored).replay(name))
    assert_replayed(await run_copilot(cases(tmp_path)[name], "Go.", harness=harness))

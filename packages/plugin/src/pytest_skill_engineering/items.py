"""What the plugin knows of a collected test."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pytest

from pytest_skill_engineering import settings
from pytest_skill_engineering.repetitions import case_of, iteration_of

if TYPE_CHECKING:
    from aitest_engine.models.replay.recording import Sham
    from aitest_engine.suite.names import CaseNames, Slot
    from aitest_evidence import EvalResult

POSITION = pytest.StashKey[int]()
"""Its place in the file, which a budget or resuming does not change."""
TMP_PATH = pytest.StashKey[Path]()
PROPERTIES_AT_COLLECTION = pytest.StashKey[int]()
SIBLINGS = pytest.StashKey[dict[str, list[pytest.Item]]]()
"""On a collector, the tests of each function, whether or not they are selected."""
_NAMES = pytest.StashKey["CaseNames"]()


def case_names(config: pytest.Config) -> CaseNames:
    from aitest_engine.suite.names import CaseNames

    if _NAMES not in config.stash:
        config.stash[_NAMES] = CaseNames()
    return config.stash[_NAMES]


def name_of(item: pytest.Item) -> str:
    """Its case's name, which differs from the others even once it is redacted."""
    functions = item.parent.stash.get(SIBLINGS, {}) if item.parent else {}
    siblings = functions.get(getattr(item, "originalname", ""), ())
    return case_names(item.config).apart(case_of(item), map(case_of, siblings))


def slot_for(item: pytest.Item) -> Slot:
    return case_names(item.config).slot(name_of(item), iteration_of(item))


def uses_evals(item: object) -> bool:
    """Whether the test asks for one of our fixtures, itself or through another."""
    return "_aitest_tracker" in getattr(item, "fixturenames", ())


def gate_of(item: pytest.Item) -> str | None:
    """The percentage of the test's own gate, if it has one."""
    rate = settings.marked(item, "min_pass_rate")
    return None if rate is None else str(rate)


@dataclass(eq=False)
class WiderFixture:
    """One set-up or teardown of a fixture."""

    key: str


@dataclass
class Moment:
    """Where this process is in its tests. Only the `Watch` changes it."""

    item: pytest.Item | None = None
    phase: Literal["setup", "call", "teardown"] = "setup"
    folders: pytest.TempPathFactory | None = None
    """None until a test has needed it."""
    fixture: WiderFixture | None = None
    """The fixture of a wider scope than one test that is being set up or torn down."""
    sham: tuple[Sham, list[EvalResult]] | None = None
    """In a challenge, the sham model and the runs that it mimics."""

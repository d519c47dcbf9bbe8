"""pytest's entry point: the options, the markers, and which part runs in which process.

A process that runs tests has a tracker, and the one that the user started has the controller.
Without workers they are the same process. Every pytest run imports this module, so neither it nor
what it imports at the top may import the engine or the evidence package.
"""

from __future__ import annotations

import pytest

from pytest_skill_engineering import fixtures, settings
from pytest_skill_engineering.controller import Controller
from pytest_skill_engineering.link import LINK, Link
from pytest_skill_engineering.plan import Planner
from pytest_skill_engineering.repetitions import Repeater
from pytest_skill_engineering.selection import Selector
from pytest_skill_engineering.watch import Watch

MARKERS = (
    "aitest(iterations=N, min_pass_rate=P, challenge=False): repeat a test N times; gate it on its"
    " own pass rate; leave it out of --aitest-challenge.",
    "aitest_skip_report: keep this test's runs out of the evidence.",
    "copilot: this test needs a Copilot login. A label for -m, which never skips.",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aitest", "Copilot evals")
    group.addoption(
        "--aitest-json",
        metavar="PATH",
        help="Where to save the evidence. Default: a new file under aitest-reports/.",
    )
    group.addoption(
        "--aitest-iterations",
        metavar="N",
        type=settings.iterations_option,
        default=1,
        help="Run every collected test N times.",
    )
    group.addoption(
        "--aitest-min-pass-rate",
        metavar="P",
        type=settings.pass_rate_option,
        help="Fail if under P percent of the executions passed; otherwise forgive failed evals.",
    )
    group.addoption(
        "--aitest-model",
        metavar="NAME",
        action="append",
        type=settings.model_option,
        help="Run each test that uses the fixture aitest_model on this model. Repeatable.",
    )
    group.addoption(
        "--aitest-baseline",
        metavar="PATH",
        help="Fail if a pass rate has dropped, beyond chance, from that of this evidence file.",
    )
    group.addoption(
        "--aitest-max-cost",
        metavar="USD",
        type=settings.amount_option,
        help="Stop spending once the whole command has cost this much.",
    )
    group.addoption(
        "--aitest-max-tokens",
        metavar="N",
        type=settings.tokens_option,
        help="Stop spending once the whole command has used this many tokens.",
    )
    group.addoption(
        "--aitest-resume",
        metavar="PATH",
        help="Keep the finished executions of this evidence file or journal, and run the rest.",
    )
    group.addoption(
        "--aitest-record",
        metavar="PATH",
        help="Merge the usable live runs into this recording, which holds what a replay needs.",
    )
    group.addoption(
        "--aitest-replay",
        metavar="PATH",
        help="Take the model's replies from this evidence file, and run all else for real.",
    )
    group.addoption(
        "--aitest-live-if-changed",
        action="store_true",
        help="With --aitest-replay: ask the model where a recording is missing or out of date.",
    )
    group.addoption(
        "--aitest-challenge",
        action="store_true",
        help="With --aitest-replay: name the tests that still pass when the work was not done.",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    register = config.pluginmanager.register
    register(fixtures, "aitest-fixtures")
    register(watch := Watch(config), "aitest-watch")
    if config.option.aitest_challenge:
        from pytest_skill_engineering.challenge import Challenge

        register(Challenge(watch), "aitest-challenge")
    register(Repeater(), "aitest-repeater")
    register(Selector(config), "aitest-selector")
    register(Planner(config), "aitest-planner")
    if hasattr(config, "workerinput"):
        from pytest_skill_engineering.workers import WorkerLink

        config.stash[LINK] = WorkerLink(config.workerinput)
    else:
        controller = Controller(config)
        register(controller, "aitest-controller")
        config.stash[LINK] = Link(controller.receive)

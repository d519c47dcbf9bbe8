"""Starting runs for the fixtures. Every run gets its place in the evidence here."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace

import pytest

from aitest_engine import (
    CopilotEval,
    Harness,
    Recording,
    open_session,
    prepare_runtime,
    run_copilot,
)
from aitest_evidence import ComparisonRole, EvalResult
from pytest_skill_engineering.cues import Cues
from pytest_skill_engineering.execution import RunSlot
from pytest_skill_engineering.fixture_types import Attachments, RecordedChat
from pytest_skill_engineering.fixtures import current_tmp_path
from pytest_skill_engineering.link import LINK
from pytest_skill_engineering.replays import recorded_report
from pytest_skill_engineering.signals import interrupt_on_termination
from pytest_skill_engineering.tracker import Tracker

_RUNNER = pytest.StashKey["Runner"]()


def start_runner(first: pytest.Item, tmp_path_factory: pytest.TempPathFactory) -> Runner:
    config, link = first.config, first.config.stash[LINK]
    if _RUNNER in config.stash:  # A rerun can set up even a session's fixtures again.
        return config.stash[_RUNNER]
    if obstacle := link.obstacle():
        pytest.fail(f"aitest: no run was started: {obstacle}", pytrace=False)
    # On a cold machine this fetches the runtime, with a line of progress that must be seen.
    capture = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        prepare_runtime()
    tracker = Tracker(first)
    tracker.redactor.learn(CopilotEval())  # The environment's secrets, for a test that fails early.
    recorded = recorded_report(config)
    cues = Cues(Recording(recorded), tracker) if recorded else None
    if cues:
        config.pluginmanager.register(cues, "aitest-cues")
    shared = Harness(
        # One folder for all runs: each `mktemp` lists the ones before it.
        workspace_root=tmp_path_factory.mktemp("aitest"),
        pricing_root=config.rootpath,
        folders={"project": config.rootpath, "basetemp": tmp_path_factory.getbasetemp()},
        replay=cues,
        live_if_changed=config.getoption("aitest_live_if_changed"),
    )
    config.stash[_RUNNER] = Runner(config, tracker, shared)
    config.pluginmanager.register(tracker, "aitest-tracker")
    link.send("start")
    interrupt_on_termination(config)
    return config.stash[_RUNNER]


class Runner:
    def __init__(self, config: pytest.Config, tracker: Tracker, shared: Harness) -> None:
        self._config = config
        self._tracker = tracker
        self._shared = shared

    async def run(
        self, agent: CopilotEval, prompt: str, *, attachments: Attachments | None = None
    ) -> EvalResult:
        __tracebackhide__ = True
        return await self.run_as(None, agent, prompt, attachments)

    async def run_as(
        self,
        role: ComparisonRole | None,
        agent: CopilotEval,
        prompt: str,
        attachments: Attachments | None,
    ) -> EvalResult:
        __tracebackhide__ = True
        self.learn_secrets(agent)
        harness = self._harness(role, lambda result: self._tracker.end_run(run, result))
        with _recorded(self._tracker, role) as run:
            return await run_copilot(agent, prompt, attachments=attachments, harness=harness)

    @asynccontextmanager
    async def open_session(self, agent: CopilotEval) -> AsyncIterator[RecordedChat]:
        self.learn_secrets(agent)
        chat = _Chat(self._tracker)
        try:
            async with open_session(agent, harness=self._harness(None, chat.take)) as chat.inner:
                yield chat
        finally:
            if chat.last:
                self._tracker.send_run(chat.last)

    def learn_secrets(self, agent: CopilotEval) -> None:
        """It refuses anything but an agent."""
        __tracebackhide__ = True
        if not isinstance(agent, CopilotEval):
            raise TypeError(f"The agent must be a CopilotEval, not a {type(agent).__name__}.")
        self._tracker.redactor.learn(agent)

    def _harness(
        self, role: ComparisonRole | None, on_result: Callable[[EvalResult], None]
    ) -> Harness:
        replays_only = self._shared.replay and not self._shared.live_if_changed
        if replays_only and not self._tracker.execution.is_saved:
            pytest.fail(
                "aitest: a test marked aitest_skip_report is never recorded, so it cannot be"
                ' replayed. Leave it out with -m "not aitest_skip_report", or remove the marker'
                " and record it.",
                pytrace=False,
            )
        folders = dict(self._shared.folders)
        if tmp_path := current_tmp_path(self._config):
            folders["tmp_path"] = tmp_path
        return replace(self._shared, comparison_role=role, on_result=on_result, folders=folders)


class _Chat:
    """A conversation may outlive a test. Each message belongs to the test that sends it."""

    inner: RecordedChat

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._waiting: deque[RunSlot] = deque()
        self.last: RunSlot | None = None

    async def send(self, prompt: str, *, attachments: Attachments | None = None) -> EvalResult:
        __tracebackhide__ = True
        with _recorded(self._tracker, None) as run:
            self._waiting.append(run)
            try:
                return await self.inner.send(prompt, attachments=attachments)
            except Exception:
                if run in self._waiting:
                    self._waiting.remove(run)
                raise

    def take(self, result: EvalResult) -> None:
        self.last = self._waiting.popleft()
        self._tracker.end_run(self.last, result)


@contextmanager
def _recorded(tracker: Tracker, role: ComparisonRole | None) -> Iterator[RunSlot]:
    __tracebackhide__ = True
    run = tracker.start_run(role)
    try:
        yield run
    except Exception:  # A mistake in the call. After a cancellation a result is still to come.
        tracker.end_run(run, None)
        raise
    tracker.send_run(run)
    tracker.raise_if_halted()

"""A session's resources, from its folders to its link with the runtime, and their cleanup."""

from __future__ import annotations

import asyncio
import uuid
from pathlib import Path

from aitest_engine.config import CopilotEval
from aitest_engine.errors import RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness
from aitest_engine.session.link import Link
from aitest_engine.session.login import check_login
from aitest_engine.session.preflight import Inventory, preflight
from aitest_engine.session.run import Run
from aitest_engine.session.setup import Setup
from aitest_engine.testing import ScriptedModel
from aitest_engine.workspace import new_folder, prepare_workspace, remove_tree
from aitest_evidence import Source


class Session:
    """Nothing is started until the first message needs it."""

    def __init__(self, agent: CopilotEval, harness: Harness) -> None:
        self.agent, self.harness = agent, harness
        self.pricing_root = harness.pricing_root or Path.cwd()
        self.redactor = Redactor()
        self.redactor.learn(agent)
        self.inventory = Inventory()
        self.workspace: Path | None = None
        self.link: Link | None = None
        self.ready = False
        """Whether it has passed the preflight."""
        self.turns = 0
        self.premium_requests = 0.0
        self._scratch: Path | None = None
        self._ended: RunStopped | None = None

    @property
    def source(self) -> Source:
        return "scripted" if isinstance(self.agent.provider, ScriptedModel) else "live"

    async def prepare(self, run: Run) -> Link:
        """What a run's time limit does not pay for: its folders, and the runtime's download."""
        if ended := self._ended or (self.link and self.link.lost):
            raise ended
        if self.link is not None:
            self.link.begin(run)
            return self.link
        agent, session_id = self.agent, str(uuid.uuid4())
        self.workspace = await prepare_workspace(agent, self.harness.workspace_root)
        self._scratch = new_folder("session-")
        responder = (
            agent.provider.responder() if isinstance(agent.provider, ScriptedModel) else None
        )
        setup = Setup(
            agent,
            session_id,
            workspace=self.workspace,
            scratch=self._scratch,
            redactor=self.redactor,
            stand_in=responder is not None,
        )
        self.link = Link(session_id, setup, run, self.redactor, responder)
        await asyncio.shield(self.link.runtime.booting)
        return self.link

    async def start(self, link: Link) -> None:
        if self.ready:
            return
        await link.open()
        if link.setup.hosted:
            await check_login(link)
        await preflight(link, self.inventory)
        link.gate.asks_permission.update(t.name for t in self.inventory.tools if t.server_name)
        self.ready = True

    async def end(
        self, why: RunStopped | None, patience_s: float, *, gently: bool
    ) -> RunStopped | None:
        """Free everything; later messages fail with `why`. Returns any failure to clean up."""
        self._ended = self._ended or why or RunStopped("execution_error", "The session has ended.")
        link, scratch, self.link, self._scratch = self.link, self._scratch, None, None
        left = await link.close(patience_s, gently=gently) if link else []
        problems = [f"{process} would not end" for process in left]
        if scratch:
            try:
                await asyncio.to_thread(remove_tree, scratch)
            except OSError as error:
                problems.append(f"{scratch} could not be removed: {error}")
        return (
            RunStopped("cleanup_error", f"Cleanup failed: {'; '.join(problems)}.")
            if problems
            else None
        )

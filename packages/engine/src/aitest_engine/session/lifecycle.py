"""A session's resources, from its folders to its link with the runtime, and their cleanup."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Mapping
from pathlib import Path

from aitest_engine.config import CopilotEval
from aitest_engine.errors import RunStopped
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness
from aitest_engine.replay.player import Player, drift
from aitest_engine.replay.recording import Cue
from aitest_engine.replay.validity import refusal
from aitest_engine.session.link import Link
from aitest_engine.session.login import check_login
from aitest_engine.session.preflight import Inventory, preflight
from aitest_engine.session.run import Run
from aitest_engine.session.setup import Setup
from aitest_engine.testing import ScriptedModel
from aitest_engine.tools import adapt_tools
from aitest_engine.wire.stand_in import StandIn
from aitest_engine.workspace import new_folder, prepare_workspace, remove_tree
from aitest_evidence import Source

_RECORD_AGAIN = (
    "Record it again, or let changed runs go live: Harness(live_if_changed=True), or"
    " --aitest-live-if-changed in pytest."
)
_TOO_LATE = (
    "A conversation cannot go live after a message of it was replayed. In a second pass, with this"
    " run's evidence as the recording, it goes live from its first message."
)
_SECOND_PASS = (
    "A run cannot go live once it has begun. A second pass is enough: with this run's evidence as"
    " the recording, it goes live."
)

_tidying: set[asyncio.Task[RunStopped | None]] = set()


class Session:
    """Nothing is started until the first message needs it."""

    def __init__(self, agent: CopilotEval, harness: Harness) -> None:
        self.agent, self.harness = agent, harness
        self.pricing_root = harness.pricing_root or Path.cwd()
        self.given_folders = {**harness.folders}
        self.given_folders.setdefault("project", Path.cwd())
        self.folders: dict[str, str] = {}
        self._player: Player | None = None
        """It answers in place of the model, if the session is a replay."""
        self.redactor = Redactor()
        self.redactor.learn(agent)
        self.tools = adapt_tools(agent.tools)
        self.inventory = Inventory()
        self.workspace: Path | None = None
        self.link: Link | None = None
        self.ready = False
        """Whether it has passed the preflight."""
        self.turns = 0
        self.premium_requests: float | None = 0.0
        self._scratch: Path | None = None
        self._ended: RunStopped | None = None
        self._has_chosen = False
        self._leaving_replay: asyncio.Task[RunStopped | None] | None = None

    @property
    def source(self) -> Source:
        if self._player:
            return "replay"
        return "scripted" if isinstance(self.agent.provider, ScriptedModel) else "live"

    @property
    def limits(self) -> CopilotEval:
        return self._player.limits if self._player else self.agent

    def follow(self, cue: Cue) -> None:
        """Take the next message's recording. A session is a replay as a whole, or not at all."""
        if self._player:
            self._player.cue = cue
        elif not self._has_chosen:
            recorded = (cue.result, *cue.conversation)
            if not (self.harness.live_if_changed and any(map(refusal, recorded))):
                self._player = Player(self.agent, self.redactor, cue)
        self._has_chosen = True

    def accept(self, run: Run, link: Link, digests: Mapping[str, str]) -> bool:
        """Whether the message can be sent. If not, `go_live` comes first. It raises on drift."""
        if self._player is None:
            return True
        tools = [tool.name for tool in self.inventory.tools or ()]
        objection = self._player.objection(run.prompt, self.folders, digests, tools)
        if objection is None:
            self._player.begin(run, link.setup)
        elif not self.harness.live_if_changed:
            raise drift(f"{objection} {_RECORD_AGAIN}")
        elif self.turns:
            raise drift(f"{objection} {_TOO_LATE}")
        return objection is None

    def ending(self, run: Run) -> RunStopped | None:
        """Why the run has ended, which in a replay may be drift."""
        if self._player is None or not run.prompt_sent:
            return run.stopped
        stopped = self._player.ending(run.stopped)
        if stopped and stopped.reason == "replay_drift" and self.harness.live_if_changed:
            return drift(f"{stopped.message}\n{_SECOND_PASS}")
        return stopped

    async def go_live(self, patience_s: float) -> None:
        """Undo the start of a replay that has sent nothing, so that the session can start anew."""
        self._player, self.ready, self.inventory, self.folders = None, False, Inventory(), {}
        # Shielded, or an interruption would leave it half closed.
        self._leaving_replay = asyncio.create_task(self._free(patience_s, gently=True))
        if failure := await asyncio.shield(self._leaving_replay):
            raise failure
        if self.workspace and not self.agent.working_directory:
            used, self.workspace = self.workspace, None  # A server may have written in it.
            await asyncio.to_thread(remove_tree, used)

    async def prepare(self, run: Run) -> Link:
        """What a run's time limit does not pay for: its folders, and the runtime's download."""
        if ended := self._ended or (self.link and self.link.lost):
            raise ended
        if self.link is not None:
            self.link.begin(run)
            return self.link
        agent, session_id = self.agent, str(uuid.uuid4())
        if self.workspace is None:
            self.workspace = await prepare_workspace(agent, self.harness.workspace_root)
        self._scratch = new_folder("session-")
        responder = self._responder()
        setup = Setup(
            agent,
            session_id,
            tools=self.tools,
            workspace=self.workspace,
            scratch=self._scratch,
            redactor=self.redactor,
            stand_in=responder is not None,
            model=self._player.model if self._player else agent.model,
        )
        self.link = Link(session_id, setup, run, self.redactor, responder)
        await asyncio.shield(self.link.runtime.booting)
        return self.link

    def _responder(self) -> StandIn | None:
        if self._player:
            return self._player.responder
        provider = self.agent.provider
        return provider.responder() if isinstance(provider, ScriptedModel) else None

    async def start(self, link: Link) -> None:
        if self.ready:
            return
        await link.open()
        if link.setup.hosted:
            await check_login(link)
        await preflight(link, self.inventory)
        from_servers = (tool.name for tool in self.inventory.tools or () if tool.server_name)
        link.gate.asks_permission.update(from_servers, (tool.name for tool in self.tools))
        self.ready = True

    async def end(
        self, why: RunStopped | None, patience_s: float, *, gently: bool
    ) -> RunStopped | None:
        """Free everything; later messages fail with `why`. Returns any failure to clean up."""
        self._ended = self._ended or why or RunStopped("execution_error", "The session has ended.")
        if self._leaving_replay:
            await self._leaving_replay
        return await self._free(patience_s, gently=gently)

    async def _free(self, patience_s: float, *, gently: bool) -> RunStopped | None:
        link, scratch, self.link, self._scratch = self.link, self._scratch, None, None
        freeing = _release(link, scratch, patience_s, gently=gently)
        if link is None or not gently or link.has_processes or self.agent.hooks:
            return await freeing
        # Only the runtime's own files are left, so the next run need not wait for their removal.
        _tidying.add(task := asyncio.create_task(freeing))
        task.add_done_callback(_tidied)
        return None


async def _release(
    link: Link | None, scratch: Path | None, patience_s: float, *, gently: bool
) -> RunStopped | None:
    left = await link.close(patience_s, gently=gently) if link else []
    problems = [f"{process} would not end" for process in left]
    if scratch:
        try:
            await asyncio.to_thread(remove_tree, scratch)
        except OSError as error:
            problems.append(f"{scratch} could not be removed: {error}")
    if problems:
        return RunStopped("cleanup_error", f"Cleanup failed: {'; '.join(problems)}.")
    return None


def _tidied(task: asyncio.Task[RunStopped | None]) -> None:
    _tidying.discard(task)
    task.exception()  # It fails if the process is exiting, which removes all that is left.

"""Takes one message from its prompt to its result. However it ends, there is a result."""

from __future__ import annotations

import asyncio
import time
import uuid

from aitest_engine.capture import events as ev
from aitest_engine.capture.files import Snapshot
from aitest_engine.capture.fold import Facts, fold
from aitest_engine.capture.outputs import read_spilled, spill_file
from aitest_engine.errors import RunStopped
from aitest_engine.guards.limits import Budget
from aitest_engine.pricing import load_prices
from aitest_engine.session.configuration import saved_configuration
from aitest_engine.session.digests import input_digests
from aitest_engine.session.failures import explained, unexpected
from aitest_engine.session.folders import named_folders
from aitest_engine.session.lifecycle import Session
from aitest_engine.session.link import Link
from aitest_engine.session.preflight import list_tools
from aitest_engine.session.run import Run
from aitest_evidence import EvalResult, McpServerStatus

# Out of time, we wait this long for the abort and as long again for the session's end.
HURRIED_S = 0.7
UNHURRIED_S = 10.0
_HURRIED_FILES_S = 0.4

_BACKGROUND_SHELL = (
    " The model had answered, but Copilot waits for a shell that it left in the background. Tell it"
    " to stop such a shell, or to start it detached."
)
_PLAIN_EVENTS = (ev.UserMessage, ev.Usage, ev.RequestStarted, ev.SubagentStarted, ev.Idle)

_AFTER_DRIFT = "An earlier message of this conversation could not be replayed."


class Message:
    def __init__(self, session: Session, run: Run) -> None:
        self._session, self._run = session, run
        self._snapshot: Snapshot | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._began = time.perf_counter()
        self._facts = Facts(
            run_id=uuid.uuid4().hex,
            source=session.source,
            comparison_role=session.harness.comparison_role,
            attachments=run.prompt.attachment_names,
            earlier_turns=session.turns,
            earlier_subagents=dict(session.link.subagents) if session.link else {},
        )

    async def result(self, *, last: bool) -> EvalResult:
        """With `last`, the session is ended first, so that the result tells of its cleanup too."""
        session, run = self._session, self._run
        await self._until_halted()
        if link := session.link:
            await link.abort(self._patience_s())
            with run.capturing("The whole of a long output"):
                await self._read_long_outputs(link)
            with run.capturing("The session's totals"):
                await self._read_totals(link)
        with run.capturing("The comparison with the recording"):
            run.stopped = session.ending(run)
        failure, why = None, None if session.ready else run.stopped
        if run.stopped and run.stopped.reason == "replay_drift":
            why = RunStopped("replay_drift", _AFTER_DRIFT)
        if last or why or not session.ready:
            failure = await session.end(why, self._patience_s(), gently=run.stopped is None)
        with run.capturing("The changes to files"):
            await self._read_file_changes()
        events, run.events = run.events, []  # What comes now belongs to the next message.
        result = await asyncio.to_thread(self._result_of, events)
        if failure:
            add_cleanup_failure(result, session.redactor.text(failure.message))
        return result

    async def _until_halted(self) -> None:
        work = asyncio.create_task(self._converse())
        await self._run.halted.wait()
        work.cancel()
        if self._timer:
            self._timer.cancel()

    async def _converse(self) -> None:
        session, run = self._session, self._run
        try:
            self._facts.prices = load_prices(session.pricing_root)
            link = await self._start()
            if not session.accept(run, link, self._facts.input_digests or {}):
                link = await self._start_again()
            run.prompt_sent = True
            await link.rpc("send", prompt=run.prompt.text, attachments=run.prompt.attachments)
            await run.idle.wait()
            if run.last_error:
                raise explained(run.last_error, hosted=link.setup.hosted)
        except RunStopped as stopped:
            run.stop(stopped)
        except Exception as error:
            run.stop(unexpected(error, started=run.prompt_sent))
        run.halted.set()

    async def _start(self) -> Link:
        session, run = self._session, self._run
        run.budget = Budget(session.limits, self._facts.prices)
        link = await session.prepare(run)
        self._began = time.perf_counter()  # Or the first run would seem slower than the rest.
        self._timer = asyncio.get_running_loop().call_later(session.agent.timeout_s, self._time_out)
        await session.start(link)
        await asyncio.to_thread(self._record_inputs, link)
        return link

    async def _start_again(self) -> Link:
        if self._timer:
            self._timer.cancel()
        self._timer = self._snapshot = self._facts.input_digests = None
        await self._session.go_live(UNHURRIED_S)
        self._run.events.clear()
        return await self._start()

    def _record_inputs(self, link: Link) -> None:
        session = self._session
        session.folders = named_folders(link, session.inventory, session.given_folders)
        self._facts.input_digests = input_digests(
            self._run.prompt, link.setup, session.inventory, session.redactor, session.folders
        )
        self._snapshot = Snapshot(link.setup.workspace)

    def _time_out(self) -> None:
        session, run = self._session, self._run
        limit = f"timeout_s={session.agent.timeout_s:g}"
        changes = (e.payload for e in run.events if isinstance(e.payload, ev.ServerChanged))
        servers = {
            c.server_name: McpServerStatus(name=c.server_name, status=c.status, error=c.error)
            for c in changes
        }
        hung = [name for name, server in servers.items() if server.status == "pending"]
        if hung and not run.prompt_sent:
            session.inventory.servers = list(servers.values())
            message = f"The MCP server {hung[0]!r} did not finish starting within {limit}."
            run.stop(RunStopped("startup_error", message))
        else:
            cause = _BACKGROUND_SHELL if run.prompt_sent and run.all_are_idle() else ""
            message = f"The run timed out: it did not end within {limit}.{cause}"
            run.stop(RunStopped("timeout", message))

    def _time_left_s(self) -> float:
        stopped = self._run.stopped
        if self._timer is None or (stopped and stopped.reason == "interrupted"):
            return 0.0
        return self._timer.when() - asyncio.get_running_loop().time()

    def _patience_s(self) -> float:
        """How long to wait for the runtime: never much past the time limit, nor an interruption."""
        return max(HURRIED_S, min(UNHURRIED_S, self._time_left_s()))

    async def _read_long_outputs(self, link: Link) -> None:
        if any(spill_file(completed) for completed in link.payloads(ev.ToolCompleted)):
            spilled = read_spilled(list(self._run.events), link.setup.large_outputs)
            whole = await asyncio.to_thread(list, spilled)
            self._run.events += whole
        if self._run.stopped:
            self._run.events += link.unfinished_outputs()

    async def _read_totals(self, link: Link) -> None:
        session = self._session
        if link.lost or not self._run.prompt_sent:
            return
        async with asyncio.timeout(self._patience_s()):
            if link.setup.hosted:
                before, session.premium_requests = session.premium_requests, None
                total = (await link.rpc("usage.getMetrics"))["totalPremiumRequestCost"]
                self._facts.premium_requests = None if before is None else round(total - before, 9)
                session.premium_requests = total
            if link.tools_changed:
                tools = [*(session.inventory.tools or ()), *await list_tools(link)]
                session.inventory.tools = list({tool.name: tool for tool in tools}.values())

    async def _read_file_changes(self) -> None:
        if snapshot := self._snapshot:
            patience_s = max(self._time_left_s(), _HURRIED_FILES_S)
            self._facts.file_changes = await asyncio.to_thread(snapshot.changes, patience_s)
            self._run.events += (ev.Event(ev.Gap(gap)) for gap in snapshot.gaps)

    def _result_of(self, events: list[ev.Event]) -> EvalResult:
        session, run, facts = self._session, self._run, self._facts
        if run.stopped:
            facts.stop_reason, facts.error = run.stopped.reason, run.stopped.message
        facts.source, facts.prompt_sent = session.source, run.prompt_sent
        facts.duration_ms = (time.perf_counter() - self._began) * 1000
        facts.tools, facts.skills = session.inventory.tools, session.inventory.skills
        facts.servers = session.inventory.servers
        facts.instruction_files = session.inventory.instruction_files
        redactions: list[str] = []
        try:
            facts.configuration = saved_configuration(
                session.agent, session.tools, session.workspace, session.folders
            )
            result = session.redactor.value(fold(events, facts), "", redactions)
        except Exception as error:
            # A fault of ours must not lose what the run cost, nor how it ended.
            kept = [event for event in events if isinstance(event.payload, _PLAIN_EVENTS)]
            kept.append(ev.Event(ev.Gap(f"Most of this run could not be captured: {error!r}")))
            facts.configuration = {"name": session.agent.name, "model": session.agent.model}
            result = session.redactor.value(fold(kept, facts), "", redactions)
        _place_redactions(result, list(dict.fromkeys(redactions)))
        if session.workspace:
            result.bind_workspace(session.workspace)
        session.turns += len(result.turns)
        return result


def _place_redactions(result: EvalResult, paths: list[str]) -> None:
    result.redactions = paths
    for index, invocation in enumerate(result.subagent_invocations):
        prefix = f"subagent_invocations[{index}].result."
        if invocation.result:
            own = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
            _place_redactions(invocation.result, own)


def add_cleanup_failure(result: EvalResult, message: str) -> None:
    """An earlier reason to stop is kept, since it is the one that explains the run."""
    result.error = f"{result.error} {message}" if result.error else message
    if result.success:
        result.success, result.stop_reason = False, "cleanup_error"

"""One session: the folders, runtime, connection and processes that its messages share."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import anyio

from aitest_engine.callbacks import in_thread
from aitest_engine.capture import events as ev
from aitest_engine.capture.fold import Facts
from aitest_engine.capture.outputs import read_spilled, spill_file
from aitest_engine.capture.snapshot import Snapshot, Snapshots
from aitest_engine.config.fields import AgentConfig
from aitest_engine.errors import RunStopped
from aitest_engine.folders import new_short_folder, remove_tree
from aitest_engine.guards.allowance import Allowance, Purse
from aitest_engine.guards.redaction import Redactor
from aitest_engine.harness import Harness
from aitest_engine.models.call_line import CallLine
from aitest_engine.models.protocol import Inputs, Model
from aitest_engine.pricing import Prices, load_prices
from aitest_engine.runtime.pool import RuntimePool
from aitest_engine.runtime.process import Runtime
from aitest_engine.session.configuration import saved_configuration
from aitest_engine.session.connection import Connection
from aitest_engine.session.digests import InputDigests
from aitest_engine.session.failures import explained, unexpected
from aitest_engine.session.login import check_login, explaining_a_refused_model, refuse_if_offline
from aitest_engine.session.message import HURRIED_S, UNHURRIED_S, Message
from aitest_engine.session.named_folders import named_folders
from aitest_engine.session.outcome import result_of, with_cleanup_failure
from aitest_engine.session.preflight import Inventory, Preflight
from aitest_engine.session.setup import Setup
from aitest_engine.session.slash_commands import slash_command
from aitest_engine.tools import adapt_tools
from aitest_engine.workspace import prepare_workspace
from aitest_evidence import ComparisonRole, Confinement, EvalResult, McpServerStatus

_HURRIED_FILES_S = 0.4
_BACKGROUND_SHELL = (
    " The model had answered, but Copilot waits for a shell that it left in the background. Tell it"
    " to stop such a shell, or to start it detached."
)


@dataclass(frozen=True, kw_only=True)
class Shared:
    """What all the sessions of a process have in common."""

    runtimes: RuntimePool
    snapshots: Snapshots


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """A harness's settings, with the current directory in place of those that it left open."""

    workspace_root: Path | None
    pricing_root: Path
    folders: Mapping[str, Path]
    comparison_role: ComparisonRole | None
    for_recording: bool

    @classmethod
    def of(cls, harness: Harness, here: Path) -> Self:
        return cls(
            workspace_root=harness.workspace_root,
            pricing_root=harness.pricing_root or here,
            folders={**harness.folders, "project": harness.folders.get("project", here)},
            comparison_role=harness.comparison_role,
            for_recording=harness.for_recording,
        )


@dataclass
class _Readings:
    """What the session has measured of the message in flight."""

    prices: Prices
    inputs: Inputs | None = None
    snapshot: Snapshot | None = None
    confinement: Confinement | None = None
    premium_requests: float | None = None
    servers_at_timeout: list[McpServerStatus] | None = None
    """As their events had them, if one hung so that the preflight could not list them."""
    earlier_subagents: Mapping[str, ev.SubagentStarted] | None = None


class Session:
    """`exchange` works inside `open`. What it has learnt outlasts that, for `result_of`."""

    connection: Connection

    def __init__(
        self,
        agent: AgentConfig,
        model: Model,
        redactor: Redactor,
        surroundings: Surroundings,
        shared: Shared,
    ) -> None:
        self._agent, self._model, self._redactor = agent, model, redactor
        self._surroundings, self._shared = surroundings, shared
        self._tools = adapt_tools(agent.tools)
        self._inventory = Inventory()
        self._workspace: Path | None = None
        self._folders: Mapping[str, str] = {}
        self._readings = _Readings(Prices({}))
        self._conversation_id = uuid.uuid4().hex
        self._turns = 0
        self._premium_requests: float | None = 0.0
        self._has_started = False
        self._ended_by: RunStopped | None = None
        self._hurried: bool | None = None  # None unless the user has closed the conversation.
        self._left_behind: list[str] = []

    @asynccontextmanager
    async def open(
        self,
        first: Message,
        workspace: Path | None = None,
        once_clean: Callable[[], Awaitable[None]] | None = None,
    ) -> AsyncIterator[None]:
        """Take hold of all that the session needs. The slow part is left to the first message.

        It closes from the inside out: the connection with its processes, the lease, the folder.
        The runtime takes a tenth of a short run over that. So where the folder is all that could
        be left behind, it goes first, and `once_clean` need not wait for the rest.
        """
        is_closing = False
        try:
            with first.until_halted():
                first.raise_if_stopped()
                root = self._surroundings.workspace_root
                self._workspace = workspace or await prepare_workspace(self._agent, root)
            first.raise_if_stopped()
            async with self._scratch_folder() as scratch:
                setup = self._setup_in(scratch)
                async with self._lease(setup) as runtime, self._connected(setup, runtime, first):
                    yield
                    if once_clean and self._leaves_only_its_folder() and await _removed(scratch):
                        await once_clean()
                    is_closing = True
        except Exception as error:
            self._ended_by = self._ended_by or unexpected(error, started=self._has_started)
            if not is_closing:
                raise
            self.note_late_error(error)

    def _lease(self, setup: Setup) -> AbstractAsyncContextManager[Runtime]:
        return self._shared.runtimes.lease(
            setup.runtime_settings(),
            setup.id,
            starts_processes=setup.starts_processes,
            on_survivors=self._note_survivors,
        )

    @asynccontextmanager
    async def _connected(
        self, setup: Setup, runtime: Runtime, first: Message
    ) -> AsyncIterator[None]:
        retire = partial(self._shared.runtimes.retire, runtime)
        async with anyio.create_task_group() as tasks:
            self.connection = Connection(setup, self._model, first, runtime, tasks, retire)
            try:
                yield
            finally:
                last = self.connection.message
                if self._hurried is None:  # It ends with its last message, and in that one's time.
                    patience_s, gently = last.patience_s, last.ran_to_its_end
                else:
                    patience_s = HURRIED_S if self._hurried else UNHURRIED_S
                    gently = not self._hurried
                self._note_survivors(await self.connection.close(patience_s, gently=gently))
                tasks.cancel_scope.cancel()

    def _setup_in(self, scratch: Path) -> Setup:
        assert self._workspace is not None
        setup = Setup(
            self._agent,
            self._model,
            tools=self._tools,
            workspace=self._workspace,
            scratch=scratch,
            secrets=self._redactor.secrets,
        )
        if setup.route.hosted:
            refuse_if_offline(setup.environment.parent)
        return setup

    @asynccontextmanager
    async def _scratch_folder(self) -> AsyncIterator[Path]:
        scratch = new_short_folder("session-")
        try:
            yield scratch
        finally:
            try:
                await in_thread(remove_tree, scratch)
            except OSError as error:
                self._left_behind.append(f"{scratch} could not be removed: {error}")

    def _leaves_only_its_folder(self) -> bool:
        """For a session that ends with its last message, whose result waits for the cleanup."""
        connection = self.connection
        is_quiet = not (connection.has_processes or self._agent.hooks)
        return self._hurried is None and connection.message.ran_to_its_end and is_quiet

    def close_on_request(self, *, hurried: bool) -> None:
        """The user ends the conversation between messages. Leave `open` after this."""
        self._hurried = hurried

    def note_late_error(self, error: Exception) -> None:
        """An error that is no message's reason to stop counts as a failure to clean up."""
        self._left_behind.append(unexpected(error, started=True).message.rstrip("."))

    def _note_survivors(self, processes: list[str]) -> None:
        self._left_behind += (f"{each} would not end" for each in processes)

    async def hand_over_workspace(self) -> Path | None:
        """For a session that has sent nothing: the directory that its successor is to keep."""
        if snapshot := self._readings.snapshot:  # Or the successor would count this as another run.
            self._shared.snapshots.discard(snapshot)
        if self._workspace and not self._agent.working_directory:
            with suppress(OSError):  # A server may have written in it, so a new one is made.
                await in_thread(remove_tree, self._workspace)
            return None
        return self._workspace

    @property
    def can_go_on(self) -> bool:
        return self._ended_by is None

    @property
    def why_ended(self) -> RunStopped:
        """The reason for which a message fails once the session is gone."""
        return self._ended_by or RunStopped("execution_error", "The session has ended.")

    @property
    def cleanup_failure(self) -> str | None:
        if not self._left_behind:
            return None
        return self._redactor.text(
            f"Cleanup failed: {'; '.join(dict.fromkeys(self._left_behind))}."
        )

    # One message

    async def exchange(self, message: Message, purses: Sequence[Purse]) -> None:
        """Send the message and see it to its end. An error stops it, and is not raised."""
        connection = self.connection
        self._readings.earlier_subagents = dict(connection.subagents)
        one_by_one = self._surroundings.for_recording and not self._model.orders_calls
        connection.route_to(message, CallLine(message) if one_by_one else None)
        with message.until_halted(partial(self._why_timed_out, message)):
            await self._converse(message, purses)
        await connection.abort()
        await message.wait_for_history()
        await connection.subagent_watch.catch_up(message)
        with message.capturing("The whole of a long output"):
            await self._read_long_outputs(message)
        if message.prompt_sent:
            with message.capturing("The state of the skills"):
                await connection.shield.note_changes(message.log)
            with message.capturing("The log of the MCP servers"):
                await self._read_server_log(message)
            with message.capturing("The session's totals"):
                await self._read_totals(message)
            with message.capturing("The comparison with the recording"):
                message.conclude(self._model.ending(message.stopped))
        failed_start = None if self._has_started else message.stopped
        self._ended_by = self._model.why_no_more(message.stopped) or failed_start

    async def _converse(self, message: Message, purses: Sequence[Purse]) -> None:
        connection, readings = self.connection, self._readings
        message.raise_if_stopped()
        connection.raise_if_lost()
        charged = connection.setup.route.charges_reported
        readings.prices = load_prices(self._surroundings.pricing_root, charges_reported=charged)
        limits = Allowance(
            self._model.limits(self._agent), readings.prices, purses, self._model.source
        )
        await connection.runtime.loaded()
        message.start_clock(self._agent.timeout_s)
        if not self._has_started:
            await self._start()
        readings.confinement = await connection.confiner.prepare(message.prompt, connection.sdk)
        readings.inputs, readings.snapshot = await in_thread(self._read_inputs, message)
        self._folders = readings.inputs.folders
        self._model.begin(readings.inputs, message)
        command = slash_command(message.prompt.text, self._inventory.skills)
        message.begin_sending(limits)
        async with explaining_a_refused_model(connection):
            await connection.sdk.send(message.prompt.text, message.prompt.attachments, command)
            await message.log.wait_until(lambda: message.is_idle)
            if message.last_error:
                raise explained(message.last_error, hosted=connection.setup.route.hosted)

    async def _start(self) -> None:
        connection = self.connection
        await connection.open()
        if connection.setup.route.hosted:
            await check_login(connection, self._redactor)
        await Preflight(connection, self._inventory).run()
        connection.interventions.note_tools({tool.name for tool in self._inventory.tools or ()})
        self._has_started = True

    def _read_inputs(self, message: Message) -> tuple[Inputs, Snapshot]:
        setup, inventory, prompt = self.connection.setup, self._inventory, message.prompt
        given = {"runtime": self.connection.runtime.temporary, **self._surroundings.folders}
        folders = named_folders(setup, inventory, prompt, given)
        digests = InputDigests(prompt, setup, inventory, folders)
        self.connection.shield.watch(inventory.skills, given["project"])
        inputs = Inputs(
            prompt=prompt,
            digests=digests(self._redactor.text),
            digests_with=digests,
            folders=folders,
            tools=inventory.tools or (),
            servers=inventory.server_log.described(inventory.servers or ()),
            instruction_files=[(Path(s.path).name, s.content) for s in inventory.instructions],
            workspace=setup.workspace,
            large_outputs=setup.large_outputs,
        )
        return inputs, Snapshot(setup.workspace, self._shared.snapshots)

    def _why_timed_out(self, message: Message) -> RunStopped:
        limit = f"timeout_s={self._agent.timeout_s:g}"
        servers = ev.latest_statuses(message.log.payloads(ev.ServerChanged))
        hung = [name for name, server in servers.items() if server.status == "pending"]
        if hung and not message.prompt_sent:
            self._readings.servers_at_timeout = list(servers.values())
            cause = f"The MCP server {hung[0]!r} did not finish starting within {limit}."
            return RunStopped("startup_error", cause)
        hint = _BACKGROUND_SHELL if message.prompt_sent and message.all_agents_are_idle() else ""
        return RunStopped("timeout", f"The run timed out: it did not end within {limit}.{hint}")

    async def _read_long_outputs(self, message: Message) -> None:
        log = message.log
        if any(map(spill_file, log.payloads(ev.ToolCompleted))):
            folder = self.connection.setup.large_outputs
            log.add(*await in_thread(read_spilled, list(log.events), folder))
        if message.stopped:
            log.add(*self.connection.unfinished_outputs())

    async def _read_server_log(self, message: Message) -> None:
        connection, inventory = self.connection, self._inventory
        if connection.setup.has_servers and not connection.is_lost:
            with anyio.fail_after(message.patience_s):
                await inventory.read_server_log(connection.sdk)

    async def _read_totals(self, message: Message) -> None:
        connection, inventory = self.connection, self._inventory
        if connection.is_lost:
            return
        with anyio.fail_after(message.patience_s):
            if connection.setup.route.hosted:
                before, self._premium_requests = self._premium_requests, None
                total = self._premium_requests = await connection.sdk.premium_requests()
                if before is not None:
                    self._readings.premium_requests = round(total - before, 9)
            # The tool that finds deferred ones is listed only once a prompt has been sent.
            has_deferred = any(tool.deferred for tool in inventory.tools or ())
            if connection.tools_changed or connection.setup.route.hosted or has_deferred:
                inventory.add_tools(await connection.sdk.tools())

    async def result_of(self, message: Message, cleanup_failure: str | None) -> EvalResult:
        """For the message that was exchanged last, or one that could not be."""
        readings, self._readings = self._readings, _Readings(Prices({}))
        facts = self._facts(message, readings)
        with message.capturing("The settings"):
            settings = saved_configuration(self._agent, self._tools, self._workspace, self._folders)
            facts = replace(facts, configuration=settings)
        with message.capturing("The changes to files"):
            if snapshot := readings.snapshot:
                patience_s = max(message.time_left_s, _HURRIED_FILES_S)
                facts = replace(facts, file_changes=await in_thread(snapshot.changes, patience_s))
                message.log.add(*(ev.Event(ev.Gap(gap)) for gap in snapshot.gaps))
        result = await in_thread(
            result_of, message.log.take(), facts, self._redactor, readings.inputs
        )
        if cleanup_failure:
            result = with_cleanup_failure(result, cleanup_failure)
        if self._workspace:
            result.bind_workspace(self._workspace)
        self._turns += len(result.turns)
        return result

    def _facts(self, message: Message, readings: _Readings) -> Facts:
        stopped, inventory = message.stopped, self._inventory
        servers = readings.servers_at_timeout or inventory.servers
        return Facts(
            run_id=uuid.uuid4().hex,
            conversation_id=self._conversation_id,
            started=message.started_at,
            source=self._model.source,
            prices=readings.prices,
            stop_reason=stopped.reason if stopped else "completed",
            error=stopped.message if stopped else None,
            duration_ms=message.duration_ms,
            comparison_role=self._surroundings.comparison_role,
            attachments=message.prompt.attachment_names,
            earlier_turns=self._turns,
            earlier_subagents=readings.earlier_subagents or {},
            prompt_sent=message.prompt_sent,
            premium_requests=readings.premium_requests,
            input_digests=readings.inputs.digests if readings.inputs else None,
            confinement=readings.confinement,
            tools=inventory.tools,
            servers=servers and inventory.server_log.described(servers),
            logged=inventory.server_log.take(),
            tried_servers=inventory.tried_servers,
            skills=inventory.skills,
            instruction_files=inventory.instruction_files,
        )


async def _removed(folder: Path) -> bool:
    try:
        await in_thread(remove_tree, folder)
    except OSError:
        return False  # Its own block tries again, and then the result tells of it.
    return True

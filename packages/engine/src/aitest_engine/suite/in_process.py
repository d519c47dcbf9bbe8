"""Runs a harness's tests as blocks of code, with outcomes from what they raise."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import count

import aitest_host
from aitest_engine.agent import CopilotEval
from aitest_engine.harness import Harness
from aitest_engine.suite.execution import Case, Execution, Verdict, unfinished
from aitest_engine.suite.names import OUTSIDE
from aitest_engine.suite.runner import Runner
from aitest_engine.suite.verdict import Failed
from aitest_evidence import Failure
from aitest_evidence.records.entry import MODEL_PARAMETER

_WHOSE_RUN = (
    "A run was started on another thread while several executions were open, so it counts for none."
    " Call execution.run there, or use asyncio.to_thread, which carries the execution along."
)


class InProcess:
    def __init__(self, runner: Runner, add_error: Callable[[str], None]) -> None:
        self._runner, self._add_error = runner, add_error
        self._positions = count()
        self._open: dict[Execution, int] = {}
        """Each with the thread that its block is on."""
        self._unfinished: list[str] = []
        self._outside = runner.begin(Case(name=OUTSIDE, position=sys.maxsize), [])
        self._outside.set_verdict(Verdict("skipped"))
        self.failures: list[Failed] = []

    @property
    def still_going(self) -> int:
        return len(self._open)

    def current_execution(self) -> Execution | None:
        """For a call that no execution's task made, such as one from `run_in_executor`."""
        elsewhere = self._open_on_other_threads()
        return elsewhere[0] if len(elsewhere) == len(self._open) == 1 else None

    def _open_on_other_threads(self) -> list[Execution]:
        """On its own thread, an execution's tasks all know it. So any other task is not its."""
        here = threading.get_ident()
        return [each for each, thread in self._open.copy().items() if thread != here]

    def supervise(self, agent: CopilotEval, own: Harness | None) -> Harness:
        if execution := self.current_execution():
            return execution.supervise(agent, own)
        if own is not None:
            return self._runner.supervise(own)
        if self._open_on_other_threads():
            self._add_error(_WHOSE_RUN)
        return self._outside.harness(agent)

    def execution(
        self, name: str, iteration: int | None, model: str | None, min_pass_rate: str | None
    ) -> AbstractAsyncContextManager[Execution]:
        case = Case(
            name=name,
            iteration=iteration,
            position=next(self._positions),
            parameters={MODEL_PARAMETER: model} if model else {},
            min_pass_rate=min_pass_rate,
        )
        return self._execute(case)

    @asynccontextmanager
    async def _execute(self, case: Case) -> AsyncIterator[Execution]:
        execution = self._runner.begin(case, [])
        self._open[execution] = threading.get_ident()
        outer = aitest_host.in_this_task.set(execution)
        try:
            yield execution
            execution.set_verdict(Verdict("passed"))
        except Exception as error:
            execution.set_verdict(Verdict("failed", _message(error), _place(error)))
        except BaseException as error:
            reason = unfinished(_message(error))
            execution.set_verdict(Verdict("failed", reason, _place(error), finished=False))
            self._unfinished.append(f"{case.name} did not finish")
            raise
        finally:
            aitest_host.in_this_task.reset(outer)
            execution.abandon_runs()
            if execution.verdict.outcome == "passed" and (drift := execution.drift()):
                execution.set_verdict(Verdict("failed", drift, _place(None)))
            execution.settle()
            self._open.pop(execution, None)
        if execution.verdict.outcome == "failed":
            self.failures.append(Failed(execution.id))

    def close(self, error: BaseException | None) -> list[str]:
        """End what is still going. Returns the reasons for which the suite is not whole."""
        for execution in list(self._open):
            self._unfinished.append(f"{execution.case.name} did not finish")
            execution.halt("the suite has ended")
            execution.settle()
        self._outside.settle()
        reasons = [] if error is None else [f"The suite was interrupted: {_message(error)}"]
        return [self._runner.redactor.text(reason) for reason in reasons + self._unfinished]


def _message(error: BaseException) -> str:
    if isinstance(error, AssertionError) and str(error):
        return str(error)
    return "".join(traceback.format_exception_only(error)).rstrip()


def _place(error: BaseException | None) -> Failure:
    frames = traceback.extract_tb(error.__traceback__) if error else []
    file, line = (frames[-1].filename, frames[-1].lineno) if frames else (None, None)
    return Failure(phase="call", file=file, line=line)

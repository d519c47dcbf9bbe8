"""Runs a harness's tests as blocks of code, with outcomes from what they raise."""

from __future__ import annotations

import traceback
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import count

import aitest_host
from aitest_engine.suite.execution import Case, Execution, Verdict, unfinished
from aitest_engine.suite.runner import Runner
from aitest_evidence import Failure
from aitest_evidence.records.entry import MODEL_PARAMETER


class InProcess:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._positions = count()
        self._open: set[Execution] = set()
        self._unfinished: list[str] = []
        self.failures: list[str] = []
        """The id of each execution that failed."""
        self.faults: list[str] = []

    @staticmethod
    def case_name(name: str, model: str | None) -> str:
        return f"{name}[{model}]" if model else name

    def execution(
        self, name: str, iteration: int | None, model: str | None, min_pass_rate: str | None
    ) -> AbstractAsyncContextManager[Execution]:
        case = Case(
            name=self.case_name(name, model),
            iteration=iteration,
            position=next(self._positions),
            parameters={MODEL_PARAMETER: model} if model else {},
            min_pass_rate=min_pass_rate,
        )
        return self._execute(case)

    @asynccontextmanager
    async def _execute(self, case: Case) -> AsyncIterator[Execution]:
        execution = self._runner.begin(case, [])
        self._open.add(execution)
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
            self._open.discard(execution)
        if execution.verdict.outcome == "failed":
            self.failures.append(execution.id)
            if not execution.results:  # It has no entry, so nothing else would show its error.
                fault = f"{case.name} failed without a run: {execution.verdict.error}"
                self.faults.append(self._runner.redactor.text(fault))

    def close(self, error: BaseException | None) -> list[str]:
        """End what is still going. Returns the reasons for which the suite is not whole."""
        for execution in list(self._open):
            self._unfinished.append(f"{execution.case.name} did not finish")
            execution.halt("the suite has ended")
            execution.settle()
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

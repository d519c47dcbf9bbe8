"""Runs the tools that live in this process, and keeps what each running call has printed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from aitest_engine.callbacks import CallbackError, as_text
from aitest_engine.capture import events as ev
from aitest_engine.capture.images import image_problem
from aitest_engine.capture.outputs import within_limit
from aitest_engine.errors import RunStopped
from aitest_engine.guards.processes import marking_prefix
from aitest_engine.session.message import Message
from aitest_engine.session.setup import Setup
from aitest_engine.tools.base import LocalTool, ToolContext, ToolOutput
from aitest_evidence.text import encodable


class LocalTools:
    def __init__(self, setup: Setup, message_in_flight: Callable[[], Message]) -> None:
        self._setup, self._message_in_flight = setup, message_in_flight
        self._progress: dict[str, tuple[str | None, Callable[[], str]]] = {}
        self.started_a_process = False

    async def run(self, tool: LocalTool, invocation: Any) -> ToolOutput:
        message, setup, call_id = self._message_in_flight(), self._setup, invocation.tool_call_id
        self.started_a_process |= tool.starts_processes
        context = ToolContext(
            caller=message.caller,
            workspace=setup.workspace,
            scratch=setup.scratch,
            environment=setup.environment.of_agent,
            marking_prefix=partial(marking_prefix, setup.id, setup.scratch),
            report_progress=partial(self.note_progress, call_id, invocation.agent_id),
            invocation=invocation,
        )
        try:
            output = _fit_to_send(await tool.run(invocation.arguments, context))
        except CallbackError as error:
            output = ToolOutput(error=encodable(str(error)))
        except Exception as error:  # The SDK would say no more than that the tool failed.
            cause = encodable(f"What {tool.name} gave could not be read: {error!r}")
            output = ToolOutput(error=cause, gaps=["its result could not be read"])
        whole = ev.WholeOutput(
            call_id, output.text, output.gaps, output.images, output.exit_code, output.structured
        )
        message.log.note(whole, invocation.agent_id)
        return output

    async def answer_question(self, request: Mapping[str, Any], _context: Any) -> dict[str, Any]:
        """The tool `ask_user`."""
        message, ask_user = self._message_in_flight(), self._setup.agent.ask_user
        assert ask_user is not None
        choices = list(request.get("choices") or ())
        try:
            answer = as_text(await message.caller.call(ask_user, request["question"], choices))
        except CallbackError as error:
            message.stop(RunStopped("execution_error", f"ask_user raised {error}"))
            await message.hold()
            raise
        return {"answer": encodable(answer), "wasFreeform": answer not in choices}

    def note_progress(self, call_id: str, agent_id: str | None, read: Callable[[], str]) -> None:
        self._progress[call_id] = agent_id, read

    def forget_progress(self, call_id: str) -> None:
        self._progress.pop(call_id, None)

    def unfinished_outputs(self) -> list[ev.Event]:
        """What the calls that were cut off had printed, which often says why they hung."""
        progress, self._progress = self._progress, {}
        return [
            ev.Event(ev.WholeOutput(id_, read() or None), who)
            for id_, (who, read) in progress.items()
        ]


def _fit_to_send(output: ToolOutput) -> ToolOutput:
    """Without what the runtime could not carry, or would pass on to the model as it is."""
    problems = [image_problem(image) for image in output.images]
    text, size_gaps = (None, []) if output.text is None else within_limit(encodable(output.text))
    return dataclasses.replace(
        output,
        text=text,
        error=output.error and encodable(output.error),
        images=[image for image, bad in zip(output.images, problems, strict=True) if not bad],
        gaps=[*output.gaps, *size_gaps, *filter(None, problems)],
    )

"""A command-line program as a tool. Its arguments are a list, and no shell ever sees them."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec

from aitest_engine.capture.outputs import MAX_OUTPUT_BYTES, read_output
from aitest_engine.tools.base import LocalTool, ToolContext, ToolOutput, invalid_arguments

_SIZE_CHECK_INTERVAL_S = 0.05
_PARAMETERS = {
    "type": "object",
    "properties": {
        "args": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The arguments, one item each. No shell quotes or expands them.",
        },
        "stdin": {"type": "string", "description": "Text for standard input."},
    },
    "additionalProperties": False,
}


@dataclass(frozen=True)
class CLITool:
    """Offers the model a program, which runs in the working directory with the model's `args`."""

    name: str
    command: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    """The program and its fixed arguments: a list, a path, or a line that is split into words."""
    description: str = ""

    def __post_init__(self) -> None:
        if not self.words():
            raise ValueError(f"The CLITool {self.name!r} needs a command.")

    def words(self) -> list[str]:
        """The program and its fixed arguments."""
        command = self.command
        if isinstance(command, str) and not os.path.isfile(command):
            # A backslash separates folders on Windows, and must not escape there.
            return shlex.split(command.replace(os.sep, "/"))
        parts = [command] if isinstance(command, str | os.PathLike) else command
        return [os.fspath(part) for part in parts]

    def program(self, search_path: str | None) -> str | None:
        """Where the program is, seen from the current directory; None if it is missing."""
        found = shutil.which(self.words()[0], path=search_path)
        return found and str(Path(found).absolute())


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    args: list[str] = []
    stdin: str = ""


def adapt_cli_tool(tool: CLITool) -> LocalTool:
    description = tool.description or f"Run the {tool.name} command."
    return LocalTool(
        name=tool.name,
        description=description,
        parameters=_PARAMETERS,
        run=partial(_run, tool),
        starts_processes=True,
    )


async def _run(tool: CLITool, arguments: Any, context: ToolContext) -> ToolOutput:
    try:
        given = msgspec.convert(arguments or {}, _Arguments)
    except msgspec.ValidationError as error:
        return invalid_arguments(error)
    program, *fixed = tool.words()
    found = tool.program(context.environment.get("PATH")) or shutil.which(
        context.workspace / program
    )
    prefix, program = (context.marking_prefix(), str(found)) if found else ([], program)
    if program.lower().endswith((".bat", ".cmd")) and set("".join(given.args)) & set('&|<>^%!"\n'):
        return invalid_arguments(
            "Windows runs a batch file through a shell, which would act on them"
        )
    # Files, not pipes: a child that outlives the program would hold a pipe open.
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    (folder / "in").write_text(given.stdin, encoding="utf-8", newline="")
    context.report_progress(lambda: _output(folder, None).text or "")
    try:
        exit_code = await _execute([*prefix, program, *fixed, *given.args], folder, context)
    except (OSError, ValueError) as error:
        return ToolOutput(error=f"{tool.name} could not be started: {error}")
    return _output(folder, exit_code)


def _output(folder: Path, exit_code: int | None) -> ToolOutput:
    (stdout, out_gaps), (stderr, err_gaps) = (
        read_output(folder / "out"),
        read_output(folder / "err"),
    )
    text = stdout + "\n" * bool(stdout and stderr and not stdout.endswith("\n")) + stderr
    return ToolOutput(
        text=text,
        exit_code=exit_code,
        structured={"stdout": stdout, "stderr": stderr, "exit_code": exit_code},
        for_model=f"{text}\n<exit code {exit_code}>" if exit_code else None,
        gaps=out_gaps + err_gaps,
    )


async def _execute(command: list[str], folder: Path, context: ToolContext) -> int:
    outputs = [folder / "out", folder / "err"]
    with (
        (folder / "in").open("rb") as stdin,
        outputs[0].open("wb") as out,
        outputs[1].open("wb") as err,
    ):
        process = await anyio.open_process(
            command,
            stdin=stdin,
            stdout=out,
            stderr=err,
            cwd=context.workspace,
            env=context.environment,
            start_new_session=True,
        )
    try:
        while all(output.stat().st_size <= MAX_OUTPUT_BYTES for output in outputs):
            with anyio.move_on_after(_SIZE_CHECK_INTERVAL_S):
                return await process.wait()
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    return await process.wait()

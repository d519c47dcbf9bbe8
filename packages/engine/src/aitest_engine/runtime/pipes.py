"""Carries the SDK's messages to and from the runtime on the loop itself.

The SDK passes each message through a thread, which takes a tenth of the time of a short run.
"""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import IO, Any, cast

ARE_AVAILABLE = os.name != "nt"
"""On Windows, asyncio cannot use the pipes that `subprocess` makes."""

Message = dict[str, Any]
_HEADER = b"Content-Length: "


class _SilentOutput:
    """All that the SDK's thread can read is the end, at which it fails the calls that wait."""

    def __init__(self) -> None:
        self._has_ended = threading.Event()

    def readline(self) -> bytes:
        self._has_ended.wait()
        return b""

    def close(self) -> None:
        self._has_ended.set()


class Pipes:
    """Make it before the SDK connects to `process`, since it takes that process's output."""

    _input: asyncio.WriteTransport

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout = process.stdin, process.stdout
        self._for_the_sdk = _SilentOutput()
        process.stdout = cast("IO[bytes]", self._for_the_sdk)
        self.fault: str | None = None
        """Why the connection ended, if the runtime itself did not end."""

    async def connect(self, receive: Callable[[Message], None]) -> None:
        loop, output = asyncio.get_running_loop(), asyncio.StreamReader()
        with ExitStack() as opened:
            opened.callback(self._for_the_sdk.close)
            pipe, _ = await loop.connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(output), self._stdout
            )
            opened.callback(pipe.close)
            # A descriptor of its own, since another thread closes the process's when it is killed.
            stdin = os.fdopen(os.dup(self._stdin.fileno()), "wb", buffering=0)
            self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin)
            opened.callback(self._input.close)
            self._reading = loop.create_task(self._read(output, receive, opened.pop_all()))

    async def _read(
        self, output: asyncio.StreamReader, receive: Callable[[Message], None], opened: ExitStack
    ) -> None:
        with opened:
            try:
                while header := await output.readline():
                    length = int(header.removeprefix(_HEADER))
                    await output.readline()
                    receive(json.loads(await output.readexactly(length)))
            except asyncio.IncompleteReadError:
                pass  # It ended in the middle of a message.
            except Exception as error:  # As in the SDK, this ends the connection.
                self.fault = f"it wrote something that could not be read ({type(error).__name__})"

    async def send(self, sdk_send: Callable[[Message], Awaitable[None]], message: Message) -> None:
        """It never blocks: asyncio keeps what a frozen runtime does not read."""
        if not self._input.is_closing():
            body = json.dumps(message, separators=(",", ":")).encode()
            self._input.write(b"%b%d\r\n\r\n%b" % (_HEADER, len(body), body))
        if self._input.is_closing():
            await sdk_send(message)  # It fails too, with an error that says how the runtime ended.

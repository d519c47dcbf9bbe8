"""Lets a time limit pass at a chosen point of a run, so that no test races the real clock."""

import asyncio
from unittest import mock

from aitest_engine.engine import the_engine
from support.runs import until

TIMEOUT_S = 1000


async def out_of_time(running, once, *, frozen=False):
    """Await a run with `timeout_s=TIMEOUT_S`, whose time is up as soon as `once()` holds.

    Unless the runtime is `frozen`, it gets as long as it needs to take the abort.
    """

    async def move_the_engines_clock():
        loop = asyncio.get_running_loop()
        earlier = loop.time
        loop.time = lambda: earlier() + TIMEOUT_S

    task = asyncio.ensure_future(running)
    await until(lambda: task.done() or once())
    with mock.patch("aitest_engine.session.message.HURRIED_S", 0.7 if frozen else 60):
        if not task.done():
            the_engine().submit(move_the_engines_clock)
        return await task


class Events(list):
    """The runtime's events as they come. Pass `config` as `extra_config`."""

    @property
    def config(self):
        return {"on_event": self.append}

    def count(self, kind):
        return sum(event.type.value == kind for event in self)

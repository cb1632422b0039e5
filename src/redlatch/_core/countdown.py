"""A gate that opens when it has been counted down to zero."""

import os
from dataclasses import dataclass
from functools import partial

from .._port import NO_RUN, CountdownAction
from .._runtime.clock import NEVER
from .._runtime.signal import within
from .acquiring import take
from .engine import Engine
from .hold import RELEASED, Hold
from .options import Spec
from .waiting import OVERRUN, Wait


@dataclass
class Gate:
    name: str
    spec: Spec  # of a waiter's place. Its limit is the count, and its ttl the longest outage that is sat out.
    ttl: float  # how long it lasts unfinished and untouched
    keep: float  # how long it stays open
    run: bytes = NO_RUN  # which start of this name we have seen, so that a fresh one is not taken for it

    async def act(self, engine: Engine, action: CountdownAction, wait: Wait | None = None) -> int:
        """How much is left to count afterwards."""
        engine.require("countdown")
        wait, ask = wait or Wait(self.name, None), self.spec.ask
        await wait.persist(engine, self.spec, partial(engine.open, self.name), unless_stated=0)
        arguments = self.name, action, os.urandom(12).hex().encode(), ask.share.limit, self.run, self.ttl, self.keep
        left, self.run = await wait.persist(engine, self.spec, lambda: engine.store.countdown(*arguments), ask.ttl)
        return left

    async def wait(self, engine: Engine, seconds: float | None) -> bool:
        wait = Wait(self.name, seconds)
        if seconds == 0:
            return not await self.act(engine, "peek", wait)
        return await within(wait.deadline if engine.prepared else NEVER, OVERRUN, self.name, self._queue(engine, wait))

    async def _queue(self, engine: Engine, wait: Wait) -> bool:
        if not await self.act(engine, "join", wait):
            return True
        hold = Hold((self.name,), self.spec)
        hold.engine, hold.owner = engine, hold
        try:
            return await take(hold, self.name, wait, under=self.run)
        finally:
            hold.phase = RELEASED  # for a sweep, if a signal handler's exception skips the next line
            hold.drop()

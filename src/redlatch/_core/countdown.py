"""A gate that opens when it has been counted down to zero."""

from dataclasses import dataclass

from .._runtime.clock import now
from .._runtime.signal import Signal
from .._stores.redis.store import GATE, CountdownAction, Share
from .._stores.redis.transport.call import Failure
from .acquiring import take
from .claim import RETRY
from .engine import Engine
from .hold import Hold
from .options import Spec


@dataclass
class Gate:
    name: str
    count: int
    ttl: float  # how long it lasts unfinished and untouched
    keep: float  # how long it stays open
    lease: float  # the client's ttl: a waiter's place, and the longest outage that is sat out
    run: bytes = b"-"  # which start of this name we have seen, so that a fresh one is not taken for it

    async def act(self, engine: Engine, action: CountdownAction, wait: float | None = None) -> int:
        """How much is left to count afterwards."""
        engine.require("countdown")
        await engine.open(self.name)
        call_id, deadline = engine.new_id(), now() + min(self.lease, self.lease if wait is None else wait)
        while True:
            engine.wake()
            reply = await engine.store.countdown(self.name, action, call_id, self.count, self.run, self.ttl, self.keep)
            if not isinstance(reply, Failure):
                left, self.run = reply
                return left
            if reply.lasting or now() >= deadline:
                raise reply.error()
            await Signal(now() + RETRY)

    async def wait(self, engine: Engine, wait: float) -> bool:
        deadline = now() + wait
        left = await self.act(engine, "join" if wait else "peek", wait)
        if not (left and wait):
            return not left
        hold = Hold((self.name,), Spec("countdown", Share(GATE, 0, self.count), False, self.lease))
        hold.engine, hold.owner = engine, None
        try:
            return await take(hold, self.name, deadline, under=self.run)
        finally:
            engine.drop(hold)

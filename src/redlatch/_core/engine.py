"""A client's running state in one process: its store and its claims, from first use until it rests."""

import os
import weakref
from collections.abc import Callable
from typing import TypeVar

from .._port import Feature, Handle, Store
from .._runtime import clock
from .._runtime.clock import NEVER
from .._runtime.reactor import Reactor
from .._runtime.signal import Signal, Steps, Turns
from ..errors import LockError
from ..records import Event
from .claim import CLIENT_CLOSED
from .registry import Registry

T = TypeVar("T")
Listener = Callable[[Event], object]

QUICK_TICK = 0.05
SLOW_TICK = 1.0
REST_AFTER = 60.0
EXIT_PATIENCE = 1.0
RELEASE_PATIENCE = 2.5
# The pause after a sweep grows with the claims, so that sweeping takes a fixed, small part of a core.
SWEEP_PAUSE, SWEEP_PAUSE_PER_CLAIM = 0.1, 0.0001


class Engine:
    def __init__(
        self, store: Store[Handle], reactor: Reactor, listeners: list[Listener], client: Callable[[], object]
    ) -> None:
        self.store = store
        self.reactor = reactor
        self.listeners = listeners
        self.client = client  # gives None once the user has dropped it
        self.pid = os.getpid()
        self.registry = Registry(store)
        self.fetches: dict[str, weakref.ref[Turns]] = {}  # of `once`, by key
        self.opened = self.prepared = self.closed = False
        self.releasing = 0  # releases that their callers did not wait for
        self._opening = Turns()
        self._used = False  # since the last tick
        self._ticks_quickly = False
        self._used_at = self._sweep_at = 0.0

    def wake(self) -> None:
        self._used = True
        if not self._ticks_quickly:
            self.reactor.cancel(self._tick)
            self.reactor.call_at(clock.now() + QUICK_TICK, self._tick)
            self._ticks_quickly = True

    def _tick(self) -> None:
        moment = clock.now()
        if self._used or self.registry.active:
            self._used_at = moment
        self._used = False
        idle, busy = moment - self._used_at, self.store.busy
        if not busy and (idle > REST_AFTER or (idle > 0 and (self.closed or self.client() is None))):
            self.registry.sweep()
            if not (busy := self.store.busy):
                self._rest()
                return
        self._ticks_quickly = busy or idle < SLOW_TICK
        self.reactor.call_at(moment + (QUICK_TICK if self._ticks_quickly else SLOW_TICK), self._tick)
        if moment >= self._sweep_at or idle > 0:
            self._sweep_at = moment + SWEEP_PAUSE + SWEEP_PAUSE_PER_CLAIM * len(self.registry.by_key)
            self.registry.sweep()
        self.store.tick(idle < SLOW_TICK)

    def _rest(self) -> None:
        self.store.close()
        self._ticks_quickly = False
        self.reactor.cancel(self._tick)

    async def open(self, to_lock: str | None = None) -> None:
        """Connect for the first time. Callers who come meanwhile share the attempt, and its failure."""

        async def attempt() -> None:
            if not self.opened:
                await self.store.open()
                self.opened = True
            if to_lock is not None:
                await self.store.prepare(to_lock)
                self.prepared = True

        self.wake()
        while not (self.opened and (self.prepared or to_lock is None)):
            await self._opening.share(attempt)

    async def inspect(self, question: Callable[[Store[Handle]], Steps[T]]) -> T:
        await self.open()
        return await question(self.store)

    def require(self, feature: Feature) -> None:
        if reason := self.store.refusal(feature):
            raise LockError(reason)

    async def close(self, exiting: bool = False) -> None:
        self.closed |= not exiting
        claims = self.registry.claims()
        if exiting:
            claims = [claim for claim in claims if not any(hold.outlasts_exit for hold in claim.holds)]
        if claims:
            self.wake()
        released = self.registry.abort(claims, CLIENT_CLOSED, tell=not exiting)
        released.deadline = clock.now() + EXIT_PATIENCE if exiting else NEVER
        await released
        # Releases that nobody waits for, such as those of cancelled callers, should still get out.
        started = clock.now()
        while self.store.busy and clock.now() - started < (
            RELEASE_PATIENCE if self.releasing else 0 if exiting else EXIT_PATIENCE / 4
        ):
            await Signal(clock.now() + 0.002)
        if not self.registry.active:
            self._rest()

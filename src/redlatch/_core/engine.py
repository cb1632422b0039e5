"""A client's running state in one process: its store, watchdog and holds, from first use until it rests."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from .._runtime.clock import NEVER, now
from .._runtime.owner import outlives_exit
from .._runtime.signal import Signal, Steps, ignore
from .._stores.redis.store import Context, Released, Store
from .._stores.redis.transport.call import Failure
from ..errors import LockError
from ..records import Event, EventType
from .claim import ASKING, ENDED, HELD, Claim
from .hold import CLIENT_CLOSED, Hold
from .watchdog import Watchdog

Listener = Callable[[Event], object]

BRISK_TICK = 0.05
SLOW_TICK = 1.0
REST_AFTER = 60.0
EXIT_PATIENCE = 1.0


class Engine:
    def __init__(self, store: Store, context: Context, listeners: list[Listener], client: Callable[[], object]) -> None:
        self.store = store
        self.reactor: Any = context.reactor
        self.grace = context.grace
        self.patience = context.patience
        self.new_id = context.ids.new
        self.listeners = listeners
        self.pid = os.getpid()
        self.watchdog = Watchdog(self)
        self.owned: dict[tuple[object, str], tuple[Hold, ...]] = {}
        self.executing: dict[Claim, list[Signal]] = {}
        self.opened = self.prepared = self.closed = False
        self.used = False  # since the last tick
        self.client = client
        self._brisk = False
        self._used_at = 0.0
        self._turns: list[Signal] | None = None

    def wake(self) -> None:
        self.used = True
        if not self._brisk:
            self.reactor.cancel(self._tick)
            self.reactor.call_at(now() + BRISK_TICK, self._tick)
            self._brisk = True

    def _tick(self) -> None:
        moment = now()
        if self.used or self.watchdog.active:
            self._used_at = moment
        self.used = False
        idle, busy = moment - self._used_at, self.store.busy
        if not busy and (idle > REST_AFTER or (idle > 0 and (self.closed or self.client() is None))):
            self._rest()
            return
        self._brisk = busy or idle < SLOW_TICK
        self.reactor.call_at(moment + (BRISK_TICK if self._brisk else SLOW_TICK), self._tick)
        self.store.tick(idle < SLOW_TICK)

    def _rest(self) -> None:
        self.store.close()
        if not self.watchdog.active:
            self._brisk = False
            self.watchdog.rest()
            self.reactor.cancel(self._tick)

    async def open(self, to_lock: str | None = None) -> None:
        """Connect for the first time. Callers who come meanwhile share the attempt, and its failure."""
        self.wake()
        while not (self.opened and (self.prepared or to_lock is None)):
            if self._turns is not None:
                self._turns.append(turn := Signal())
                if isinstance(failure := await turn, Failure):
                    raise failure.error()
                continue
            failure = None
            try:
                self._turns = []
                if not self.opened:
                    await self.store.open()
                    self.opened = True
                if to_lock is not None:
                    await self.store.prepare(to_lock)
                    self.prepared = True
            except LockError as error:
                failure = Failure(str(error), kind=type(error))
                raise
            finally:
                turns, self._turns = self._turns, None
                for turn in turns or ():
                    turn.set(failure)

    async def inspect(self, question: Callable[[Store], Steps[Any]]) -> Any:
        await self.open()
        return await question(self.store)

    def require(self, feature: str) -> None:
        if reason := self.store.refusal(feature):
            raise LockError(reason)

    def drop(self, hold: Hold, done: Released | None = None) -> bool:
        """Let go of a hold. True if that sent a release, which will call `done`."""
        hold.released = True
        hold.lease = None
        self.disown(hold)
        unheld = []
        for claim in hold.claims:
            holds = claim.holds
            claim.holds = () if len(holds) == 1 and holds[0] is hold else tuple(h for h in holds if h is not hold)
            if not claim.holds:
                unheld.append(claim)
        return self.end(unheld, done)

    def disown(self, hold: Hold) -> None:
        owned = self.owned
        names, hold.listed = hold.names if hold.listed else (), False
        for name in names:
            key = hold.owner, name
            holds = owned.pop(key, ())
            if holds and (len(holds) > 1 or holds[0] is not hold):
                owned[key] = tuple(other for other in holds if other is not hold)

    def end(self, claims: Sequence[Claim], done: Released | None = None) -> bool:
        known = []
        for claim in claims:
            if claim.state is ENDED:
                continue
            # Invalid first: a rival may enter as soon as the release is sent.
            claim.valid_until = 0.0
            claim.state = ENDED
            if claim.bucket:
                claim.bucket.discard(claim)
            claim.bucket = None
            if claim.place is not None:
                known.append(claim)
            for hold in claim.holds:
                if hold.lost is not None and hold.exit is None:
                    self.disown(hold)
            if claim.signals:
                claim.announce()
        if known:
            self.store.release(known, done or ignore)
        return bool(known)

    def emit(self, type: EventType, hold: Hold, seconds: float) -> None:
        token = hold.claims[0].token if hold.since else None
        deliver = self.reactor.notify if type == "lost" else self.reactor.report
        for listener in self.listeners:
            deliver(listener, Event(type, hold.names[0], hold.spec.kind, seconds, token))

    def abort(self, claims: Sequence[Claim], reason: str, tell: bool = True) -> Signal:
        """End waits with an error and leases with a loss. Await it for the release."""
        for claim in claims:
            if claim.state is HELD:
                claim.lose(reason, tell)
            elif claim.state is ASKING:
                claim.failure = Failure(f"the wait for {claim.name!r} ended: {reason}", lasting=True)
        released = Signal()
        if not self.end(claims, released.set):
            released.set()
        return released

    async def close(self, exiting: bool = False) -> None:
        self.closed |= not exiting
        claims = self.watchdog.claims()
        if exiting:
            claims = [claim for claim in claims if not any(map(_outlasts_exit, claim.holds))]
        if claims:
            self.wake()
        released = self.abort(claims, CLIENT_CLOSED, tell=not exiting)
        released.deadline = now() + EXIT_PATIENCE if exiting else NEVER
        await released
        # Releases that nobody waits for, such as those of cancelled callers, should still get out.
        deadline = now() + (0 if exiting else EXIT_PATIENCE / 4)
        while self.store.busy and now() < deadline:
            await Signal(now() + 0.002)
        if not self.watchdog.active:
            self._rest()


def _outlasts_exit(hold: Hold) -> bool:
    """A fixed lease runs its term, and a daemon thread is still at work under its lease."""
    return outlives_exit(hold.owner) or (hold.listed and not hold.spec.renew and hold.exit is None)

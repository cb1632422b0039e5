"""One acquisition: what a public Lease stands for. Re-entries share a claim; a multi-lock has many."""

import os
from collections.abc import Callable
from enum import Enum, auto

from .._port import Released
from .._runtime import clock
from .._runtime.logs import log
from .._runtime.owner import Mark, current_owner, outlives_exit
from .._runtime.signal import ignore
from ..errors import LockLost
from ..records import Event, EventType
from .claim import CLIENT_CLOSED, ENDED, FIXED_LEASE_ENDED, HELD, LEADER_STOPPED, Claim
from .engine import Engine
from .options import Spec


class Phase(Enum):
    TAKING = auto()
    TAKEN = auto()
    RELEASED = auto()


TAKING, TAKEN, RELEASED = Phase


class Hold:
    __slots__ = (
        *("claims", "doubters", "engine", "exit", "interrupt", "lease", "lost"),
        *("mark", "names", "owner", "phase", "since", "spec", "started_by"),
    )

    engine: Engine
    owner: object
    mark: Mark
    since: float  # when the caller got it

    def __init__(self, names: tuple[str, ...], spec: Spec) -> None:
        self.names = names
        self.spec = spec
        self.phase = TAKING
        self.claims: tuple[Claim, ...] = ()
        self.lost: str | None = None  # the reason
        self.doubters: set[object] | None = None  # of a leader's: the owners who last saw `valid` be false
        self.started_by: object = None  # the task that called `acquire`, which another may have run
        self.lease: object = None  # what on_lost gets
        self.interrupt: Callable[[], object] | None = None  # stops an `async with` body
        # Of a block: a weak reference to what the `with` statement will call. If that dies uncalled, a signal
        # handler's exception skipped the exit, and a sweep releases instead.
        self.exit: Callable[[], object] | None = None

    @property
    def label(self) -> str:
        return describe(self.names)

    @property
    def in_block(self) -> bool:
        return self.exit is not None

    @property
    def abandoned(self) -> bool:
        return self.phase is RELEASED or (self.exit is not None and self.exit() is None)

    @property
    def outlasts_exit(self) -> bool:
        """A fixed lease runs its term, and a daemon thread is still at work under its lease."""
        return outlives_exit(self.owner) or (self.phase is TAKEN and self.spec.ask.fixed and not self.in_block)

    @property
    def remaining(self) -> float:
        claims = self.claims
        if self.phase is not TAKEN or self.lost is not None or self.engine.pid != os.getpid():
            return 0.0
        until = claims[0].valid_until if len(claims) == 1 else min((claim.valid_until for claim in claims), default=0)
        return max(until - clock.now(), 0.0)

    def look(self) -> float:
        """`remaining`, for a user who may act on it."""
        left = self.remaining
        if self.doubters is not None:
            (self.doubters.discard if left else self.doubters.add)(current_owner())
        return left

    def reassure(self) -> None:
        """The caller has been told that the lease is unbroken."""
        if self.doubters:
            self.doubters.discard(current_owner())

    def lose(self, reason: str, tell: bool) -> None:
        if self.phase is not TAKEN or self.lost is not None:
            return
        self.lost = reason
        for claim in self.claims:
            if claim.state is HELD:
                claim.lose(reason)
        if not tell:
            return
        if self.interrupt is not None:
            self.interrupt()
        if self.spec.on_lost is not None:
            self.engine.reactor.notify(self.spec.on_lost, self.lease)
        self.emit("lost", clock.now() - self.since)
        if reason not in (FIXED_LEASE_ENDED, CLIENT_CLOSED, LEADER_STOPPED):
            log.warning("%s", self.loss())

    def loss(self) -> LockLost:
        return LockLost(f"the lease on {self.label} was lost: {self.lost}")

    def drop(self, done: Released = ignore) -> None:
        """Let go, and release each claim that no other hold shares."""
        self.phase, self.lease = RELEASED, None
        unheld = []
        for claim in self.claims:
            holds = claim.holds
            claim.holds = () if holds == (self,) else tuple(other for other in holds if other is not self)
            if not claim.holds:
                unheld.append(claim)
        self.engine.registry.end(unheld, done)

    def emit(self, type: EventType, seconds: float) -> None:
        token = None if type in ("busy", "failed") else self.claims[0].token
        late = type == "lost" or (type == "released" and not self.spec.await_release)
        deliver = self.engine.reactor.notify if late else self.engine.reactor.report
        for listener in self.engine.listeners:
            deliver(listener, Event(type, self.names[0], self.spec.kind, seconds, token))


def holds_of(engine: Engine, owner: object, name: str) -> list[Hold]:
    """Oldest first. A lost one counts for as long as its name is taken or its block runs."""
    return [
        hold
        for claim in engine.registry.by_key.get((owner, name), ())
        for hold in claim.holds
        if isinstance(hold, Hold) and hold.phase is TAKEN and (claim.state is not ENDED or hold.in_block)
    ]


def describe(names: tuple[str, ...]) -> str:
    return repr(names[0]) if len(names) == 1 else f"{names[0]!r} and {len(names) - 1} more"

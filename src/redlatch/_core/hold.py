"""One acquisition: what a public Lease stands for. Re-entries share a claim; a multi-lock has many."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._runtime.clock import now
from .._runtime.logs import log
from .._runtime.owner import Mark, current_owner
from ..errors import LockLost
from .options import Spec

if TYPE_CHECKING:
    from .claim import Claim
    from .engine import Engine

FIXED_LEASE_ENDED = "its fixed ttl ran out"
CLIENT_CLOSED = "its client was closed"
LEADER_STOPPED = "the leader was stopped"


class Hold:
    __slots__ = (
        "claims",
        "doubters",
        "engine",
        "exit",
        "interrupt",
        "lease",
        "listed",
        "lost",
        "mark",
        "names",
        "owner",
        "released",
        "since",
        "spec",
    )

    engine: "Engine"
    owner: object
    mark: Mark

    def __init__(self, names: tuple[str, ...], spec: Spec) -> None:
        self.names = names
        self.spec = spec
        self.claims: tuple[Claim, ...] = ()
        self.since = 0.0  # when the caller got it
        self.listed = False  # among what its owner has
        self.released = False
        self.lost: str | None = None
        self.doubters: set[object] | None = None  # of a leader's: the owners who last saw `valid` be false
        self.lease: object = None  # what on_lost gets
        self.interrupt: Any = None  # stops an `async with` body when called
        # A weak reference to what the `with` statement will call. If that dies uncalled, a signal
        # handler's exception skipped the exit, and the watchdog releases instead.
        self.exit: Callable[[], object] | None = None

    @property
    def label(self) -> str:
        return describe(self.names)

    @property
    def inherited(self) -> bool:
        return self.engine.pid != os.getpid()

    @property
    def remaining(self) -> float:
        claims = self.claims
        until = claims[0].valid_until if len(claims) == 1 else min(claim.valid_until for claim in claims)
        left = until - now()
        if left > 0 and not self.released and self.lost is None and self.engine.pid == os.getpid():
            return left
        return 0.0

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
        if self.lost is not None or self.released:
            return
        self.lost = reason
        if not self.since:
            return
        for claim in self.claims:
            if claim.valid_until:
                claim.lose(reason)
        if not tell:
            return
        if self.interrupt is not None:
            self.interrupt()
        if self.spec.on_lost is not None:
            self.engine.reactor.notify(self.spec.on_lost, self.lease)
        self.engine.emit("lost", self, now() - self.since)
        if reason not in (FIXED_LEASE_ENDED, CLIENT_CLOSED, LEADER_STOPPED):
            log.warning("%s", self.loss())

    def loss(self) -> LockLost:
        return LockLost(f"the lease on {self.label} was lost: {self.lost}")


def describe(names: tuple[str, ...]) -> str:
    return repr(names[0]) if len(names) == 1 else f"{names[0]!r} and {len(names) - 1} more"

"""One name as the core sees it, from the ask to the release. It hears the store's events and passes them on.

ASKING -> QUEUED            someone else has the name
ASKING, QUEUED -> HELD      granted
HELD -> LOST                by the store's word or the core's. The name may still be taken.
any -> ENDED                released or given up, or lost and no longer taken

A signal handler's exception can cut an event short. So each step can be repeated, and the next event shows the gap.
"""

from enum import Enum, auto
from typing import Protocol

from .._port import TIME_UP, Events, Failure, Handle, Store
from .._runtime import clock
from .._runtime.clock import NEVER
from .._runtime.signal import Signal
from .options import Spec

FIXED_LEASE_ENDED = "its fixed ttl ran out"
CLIENT_CLOSED = "its client was closed"
LEADER_STOPPED = "the leader was stopped"
NEWS_MISSED = "a signal handler interrupted the news of what happened to it"


class State(Enum):
    ASKING = auto()
    QUEUED = auto()
    HELD = auto()
    LOST = auto()
    ENDED = auto()


ASKING, QUEUED, HELD, LOST, ENDED = State
WAITING = ASKING, QUEUED


class User(Protocol):
    """What a claim needs of the holds that use it."""

    @property
    def in_block(self) -> bool: ...
    @property
    def abandoned(self) -> bool: ...
    @property
    def outlasts_exit(self) -> bool: ...
    def lose(self, reason: str, tell: bool) -> None: ...
    def drop(self) -> None: ...


class Claim(Events):
    __slots__ = (
        *("awaited_in", "failure", "granted_at", "handle", "holds", "id", "key", "paused_until"),
        *("signals", "spec", "state", "store", "token", "valid_until"),
    )

    handle: Handle

    def __init__(self, store: Store[Handle], key: tuple[object, str], spec: Spec, holds: tuple[User, ...]) -> None:
        self.store = store
        self.key = key  # its owner and its name
        self.spec = spec
        self.holds = holds
        self.state = ASKING
        self.signals: tuple[Signal, ...] = ()
        self.awaited_in = ASKING  # the state that its signals wait to see changed
        self.failure: Failure | None = None  # if that was the last news
        self.paused_until: float | None = None
        self.id = b""
        self.token = 0
        self.valid_until = self.granted_at = 0.0

    @property
    def name(self) -> str:
        return self.key[1]

    def changed(self, deadline: float = NEVER, pushed: bool = False) -> Signal:
        """Await it for the next news."""
        signal = Signal(deadline, pushed)
        self.signals, self.awaited_in = (*self.signals, signal), self.state
        return signal

    def announce(self) -> None:
        for signal in self.signals:
            signal.set()
        # Last, so that a sweep can finish what a signal handler's exception cuts short.
        self.signals = ()

    def queued(self, paused_until: float | None) -> None:
        if self.state in WAITING:
            news = self.state is ASKING or self.failure or (paused_until is not None and self.paused_until is None)
            self.state, self.failure, self.paused_until = QUEUED, None, paused_until
            if news:
                self.announce()

    def granted(self, holder_id: bytes, token: int, valid_until: float) -> None:
        if self.state in WAITING:
            self.granted_at = clock.now()
            if self.spec.longest_hold != NEVER:
                self.store.limit(self.handle, self.granted_at + self.spec.longest_hold)
            self.id, self.token, self.valid_until = holder_id, token, valid_until
            self.state, self.failure = HELD, None
            self.announce()

    def renewed(self, valid_until: float) -> None:
        if self.state is HELD:
            self.valid_until, self.failure = valid_until, None
            if self.signals:
                self.announce()
        else:
            self.lose(NEWS_MISSED)

    def failed(self, failure: Failure) -> None:
        self.failure = failure
        self.announce()

    def lost(self, reason: str) -> None:
        if reason == TIME_UP:
            reason = FIXED_LEASE_ENDED if self.spec.ask.fixed else "it reached max_hold"
        self.lose(reason)

    def ended(self) -> None:
        self.lose(NEWS_MISSED)
        self.state = ENDED

    def lose(self, reason: str, tell: bool = True) -> None:
        """Final. The name is left taken until its holder lets go or it expires: the work may still be running."""
        if self.state is not ENDED:
            self.valid_until, self.state = 0.0, LOST
            self.store.abandon(self.handle)
            for hold in self.holds:
                hold.lose(reason, tell)
            self.announce()

"""Frozen records: who holds and awaits a name, and what happened to a lock."""

from dataclasses import dataclass
from typing import Literal

__all__ = ["Event", "Holder", "Pause", "Status", "Waiter"]

Mode = Literal["exclusive", "read", "permit", "countdown"]
Kind = Literal["lock", "rwlock", "semaphore", "countdown", "foreign", "free"]
EventType = Literal["acquired", "busy", "failed", "released", "lost"]


@dataclass(frozen=True, slots=True)
class Holder:
    """One grant. `age` counts from the grant, and `remaining` to its expiry unless it is renewed."""

    id: str
    host: str
    pid: int
    mode: Mode
    permits: int
    age: float
    token: int
    remaining: float
    grace: float | None = None  # None if the store has none, or an earlier release made the grant


@dataclass(frozen=True, slots=True)
class Waiter:
    """One place in the queue. `age` counts from its arrival."""

    id: str
    host: str
    pid: int
    mode: Mode
    permits: int
    age: float
    grace: float | None = None


@dataclass(frozen=True, slots=True)
class Pause:
    """Why a client would be granted nothing just now, and for how long. None means until that is mended."""

    reason: str
    remaining: float | None


@dataclass(frozen=True, slots=True)
class Status:
    """A name as Redis sees it. Waiters are in the order in which they will be served.

    The kind is "foreign" while another library's lock is on the key. `limit` is a semaphore's
    largest limit or a countdown's count, and `left` is what that countdown has still to count.
    """

    name: str
    kind: Kind
    holders: tuple[Holder, ...] = ()
    waiters: tuple[Waiter, ...] = ()
    limit: int | None = None
    left: int | None = None
    pause: Pause | None = None  # only `status()` looks for one

    @property
    def locked(self) -> bool:
        """Whether anyone holds the name."""
        return bool(self.holders) or self.kind == "foreign"

    @property
    def graces(self) -> tuple[float, ...]:
        """Each `grace` that a holder or a waiter has, in order. A name's users should all have the same."""
        parties: tuple[Holder | Waiter, ...] = (*self.holders, *self.waiters)
        return tuple(sorted({each.grace for each in parties if each.grace is not None and each.mode != "countdown"}))


@dataclass(frozen=True, slots=True)
class Event:
    """What a listener is told.

    `seconds` is the wait for "acquired", "busy" and "failed", and the hold for "released" and "lost".
    For a multi-lock, `name` and `token` are those of the first name in sorted order.
    """

    type: EventType
    name: str
    kind: str
    seconds: float
    token: int | None = None

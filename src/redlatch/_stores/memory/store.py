"""One client of a table. As on a server, its leases last only while its reactor runs and renews them."""

import itertools
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from ..._port import (
    NOBODY,
    TIME_UP,
    Ask,
    CountdownAction,
    Events,
    Failure,
    Feature,
    Handle,
    Load,
    Released,
    Settings,
    Store,
)
from ..._runtime import clock
from ..._runtime.clock import NEVER
from ..._runtime.reactor import Reactor
from ..._runtime.signal import Signal, ignore
from ..._runtime.wheel import GRAIN, Bucket, Wheel
from ...errors import LockError
from ...records import Status
from .table import Entry, Table

# A holder is told this long before its time is up, so that a late timer is still in time.
LONGEST_NOTICE = 0.1

# By what follows `memory://`: the process that uses it, and its table for each prefix.
_tables: dict[str, tuple[int, dict[str, Table]]] = {}
_numbers = itertools.count(1)


@dataclass(frozen=True)
class MemoryLocation:
    name: str
    sent_by: int | None = None  # the process that pickled it

    @property
    def label(self) -> str:
        return f"memory://{self.name}"

    def table(self, prefix: str) -> Table:
        process = os.getpid()
        user, tables = _tables.setdefault(self.name, (process, {}))
        if user != process or self.sent_by not in (None, process):
            raise LockError(
                f"{self.label} belongs to the process that this one was started from, and locks taken here would not "
                "exclude that one: use Redis for more than one process"
            )
        return tables.setdefault(prefix, Table())

    def new_store(self, reactor: Reactor, settings: Settings) -> "MemoryStore":
        return MemoryStore(self.table(settings.prefix), reactor, settings.grace)

    def discard(self) -> None:
        _tables.pop(self.name, None)

    def __reduce__(self) -> tuple[object, ...]:
        return MemoryLocation, (self.name, self.sent_by or os.getpid())


class State(Enum):
    ASKING = auto()
    HELD = auto()
    LOST = auto()
    ENDED = auto()


@dataclass(eq=False, slots=True)
class Ticket(Handle):
    name: str
    entry: Entry
    events: Events
    queues: bool
    ttl: float
    state: State = State.ASKING
    valid_until: float = 0.0
    expires: float = 0.0
    ends: float = NEVER
    keep_until: float = 0.0
    bucket: Bucket | None = None

    @property
    def window(self) -> float:
        """Nothing here can lose its state, but tests should see `valid` and `remaining` behave as on Redis."""
        return min(self.ttl, self.entry.grace or self.ttl)


class MemoryStore(Store[Ticket]):
    def __init__(self, table: Table, reactor: Reactor, grace: float) -> None:
        self._table = table
        self._reactor = reactor
        self._grace = grace
        self._wheel: Wheel[Ticket] = Wheel(reactor, self.renew)
        self._process = socket.gethostname(), os.getpid()

    async def open(self) -> None:
        """There is nothing to connect to."""

    async def prepare(self, name: str) -> None:
        """There is nothing to check."""

    def new_handle(self, name: str, ask: Ask, events: Events, queues: bool, under: Ticket | bytes | None) -> Ticket:
        origin = f"memory.{next(_numbers)}", *self._process
        grace = self._grace if ask.grace is None else ask.grace
        entry = Entry(name, ask.share, under.entry if isinstance(under, Ticket) else under, grace, origin, ignore)
        ticket = Ticket(name, entry, events, queues, ask.ttl)
        entry.notify = partial(self._reactor.post, partial(self.renew, (ticket,)))
        return ticket

    def ask(self, handles: Sequence[Ticket], together: bool = False) -> None:
        if handles[0].entry.returning:  # it must be back in the queue before the release that follows
            self.renew(handles)
        else:
            self._reactor.soon(partial(self.renew, handles))

    def confirm(self, handles: Sequence[Ticket]) -> None:
        self.renew(handles)

    def renew(self, handles: Sequence[Ticket]) -> None:
        """Bring each handle up to date with the table, whatever its state."""
        for ticket in handles:
            try:
                if ticket.state is State.ASKING:
                    self._ask(ticket)
                elif ticket.state is State.HELD:
                    self._renew(ticket)
                elif ticket.state is State.LOST and (ticket.entry.forced or clock.now() >= ticket.expires):
                    self._let_go(ticket)
            except LockError as error:
                ticket.events.failed(Failure.of(error))

    def _ask(self, ticket: Ticket) -> None:
        moment, window = clock.now(), ticket.window
        token, again = self._table.ask(ticket.entry, ticket.ttl, window / 3 if ticket.queues else None)
        if not token:
            if ticket.queues:
                self._wheel.schedule(ticket, max(again, moment) + GRAIN)
            ticket.events.queued(None)
        elif clock.now() >= moment + window:  # this thread was paused
            self._wheel.schedule(ticket, moment)
        else:
            self._wheel.schedule(ticket, moment + window / 3)
            ticket.state, ticket.expires, ticket.valid_until = State.HELD, moment + ticket.ttl, moment + window
            ticket.events.granted(ticket.entry.origin[0].encode(), token, ticket.valid_until)

    def _renew(self, ticket: Ticket) -> None:
        moment, window = clock.now(), ticket.window
        last_visit, expires = ticket.ends - min(window / 20, LONGEST_NOTICE), min(moment + ticket.ttl, ticket.ends)
        if moment + GRAIN >= last_visit:
            self.abandon(ticket)
            ticket.events.lost(TIME_UP)
            return
        self._wheel.schedule(ticket, min(moment + window / 3, last_visit))
        if self._table.renew(ticket.entry, expires):
            ticket.expires, ticket.valid_until = expires, min(moment + window, expires)
            ticket.events.renewed(ticket.valid_until)
            return
        ticket.events.lost(
            "it was released by force"
            if ticket.entry.forced
            else "it expired while this process was paused or its event loop was not running"
        )
        self._let_go(ticket)

    def _let_go(self, ticket: Ticket) -> None:
        ticket.events.ended()
        self.release((ticket,), ignore)

    def release(self, handles: Sequence[Ticket], done: Released) -> None:
        unbroken = True
        for ticket in handles:
            if ticket.state is not State.ENDED:
                ticket.events = NOBODY
                unbroken &= self._table.release(ticket.entry, ticket.keep_until)
                ticket.state = State.ENDED
                self._wheel.cancel(ticket)
        done(unbroken)

    def set_ttl(self, handle: Ticket, ttl: float) -> float:
        handle.ttl = ttl
        handle.valid_until = min(handle.valid_until, clock.now() + ttl)
        return handle.valid_until

    def limit(self, handle: Ticket, ends: float) -> None:
        handle.ends = ends

    def keep(self, handle: Ticket, until: float) -> None:
        handle.keep_until = max(handle.keep_until, until)

    def abandon(self, handle: Ticket) -> None:
        if handle.state is State.HELD:
            handle.state = State.LOST
            self._wheel.schedule(handle, handle.expires + 2 * GRAIN)

    def reserve(self, handle: Ticket, tokens: int, callers: int) -> None:
        self._table.amend(handle.entry, tokens=tokens, callers=callers)
        if handle.bucket is not None:
            self.ask((handle,))

    def reserved(self, handle: Ticket) -> int:
        return handle.entry.tokens

    def narrow(self, handle: Ticket, token: int, turn: int) -> None:
        self._table.amend(handle.entry, token=token, turn=turn, tokens=1)

    def take_place_of(self, handle: Ticket, granted: Ticket) -> None:
        self._table.amend(handle.entry, returning=True)

    async def _shared_table(self) -> Table:
        """After other tasks have had their turn, as they would during a request."""
        turn = Signal()
        self._reactor.soon(turn.set)
        await turn
        return self._table

    async def status(self, name: str) -> Status:
        return (await self._shared_table()).status(name)

    async def statuses(self, start: str) -> list[Status]:
        return (await self._shared_table()).statuses(start)

    async def load(self, name: str) -> Load:
        return (await self._shared_table()).load(name)

    async def force_release(self, name: str, token: int | None) -> bool:
        return (await self._shared_table()).force_release(name, token)

    def tick(self, active: bool) -> None:
        """The wheel does all the upkeep."""

    @property
    def busy(self) -> bool:
        return False

    def close(self) -> None:
        self._wheel.rest()

    def forget(self) -> None:
        """It has no sockets."""

    def refusal(self, feature: Feature) -> str | None:
        return "execute() runs Redis commands, and memory:// is not Redis" if feature == "execute" else None

    async def countdown(
        self, name: str, action: CountdownAction, call_id: bytes, count: int, run: bytes, ttl: float, keep: float
    ) -> tuple[int, bytes]:
        # No call is ever sent twice, so its id is not needed.
        return (await self._shared_table()).countdown(name, action, count, run, ttl, keep)

    async def fetch(self, name: str) -> bytes | None:
        return (await self._shared_table()).fetch(name)

    async def publish(self, handle: Ticket, result: bytes, keep: float) -> object | None:
        return (await self._shared_table()).publish(handle.entry, result, keep) or None

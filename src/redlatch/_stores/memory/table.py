"""The holders and queues that the clients of one `memory://` URL share. It plays the part of a server."""

import functools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

from ..._port import NO_RUN, CountdownAction, Load, Share
from ..._runtime import clock
from ..._runtime.clock import NEVER
from ...errors import LockError
from ...records import Holder, Kind, Mode, Status, Waiter
from ..admission import KINDS, admits, clash, countdown_differs, countdown_gone
from ..parties.showing import as_holder, as_waiters

P = ParamSpec("P")
T = TypeVar("T")

SWEEP_AFTER = 64  # operations, beyond one for each name


@dataclass(eq=False, slots=True)
class Entry:
    """A holder or a waiter. Once it has been asked for, only the table writes it."""

    name: str
    share: Share
    under: "Entry | bytes | None"  # a reader's own write lease, or a countdown's run
    grace: float  # only to be shown
    origin: tuple[str, str, int]  # its id, host and process
    notify: Callable[[], object]  # has its client ask or renew soon, and must not block
    token: int = 0
    since: float = 0.0
    deadline: float = 0.0
    asks_at: float = NEVER  # when a waiter's client will ask again unprompted
    forced: bool = False
    # Of a party: the tokens that its grant reserves, its members, and how many have had their turn.
    tokens: int = 1
    callers: int = 1
    turn: int = 0
    returning: bool = False  # it has been at the head of the queue, and goes back there


@dataclass(slots=True)
class Count:
    run: bytes
    total: int
    left: int
    ends: float


@dataclass(slots=True)
class Row:
    """A name that is in use."""

    kind: Kind = "free"
    holders: dict[Entry, None] = field(default_factory=dict)
    queue: OrderedDict[Entry, None] = field(default_factory=OrderedDict)
    writer: Entry | None = None
    shared: int = 0  # the weight of the other holders
    expiry: float = NEVER  # no holder expires before this
    count: Count | None = None

    @property
    def in_use(self) -> bool:
        return bool(self.holders or self.queue or self.count)

    def admits(self, entry: Entry) -> bool:
        if entry.share.mode == "countdown":
            return self.count is not None and self.count.left == 0
        return admits(entry.share, Load(self.writer is not None, self.shared), entry.under is self.writer)

    # These two make no call between their writes, so a signal handler's exception cannot part them.

    def add_holder(self, entry: Entry) -> None:
        self.expiry = min(self.expiry, entry.deadline)
        self.holders[entry] = None
        if entry.share.mode == "exclusive":
            self.writer = entry
        else:
            self.shared += entry.share.weight

    def remove(self, entry: Entry) -> None:
        if entry in self.queue:
            del self.queue[entry]
        if entry in self.holders:
            del self.holders[entry]
            if entry is self.writer:
                self.writer = None
            else:
                self.shared -= entry.share.weight


class Interrupted(LockError):
    """A call came from a signal handler or finalizer while its thread was inside the table."""


def _atomic(operation: Callable[Concatenate["Table", P], T]) -> Callable[Concatenate["Table", P], T]:
    @functools.wraps(operation)
    def run(table: "Table", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with table._mutex:
            if table._inside:
                raise Interrupted("a signal handler or finalizer interrupted memory://, and can only release")
            try:
                table._inside = True
                table._now = clock.now()
                return operation(table, *args, **kwargs)
            finally:
                try:
                    table._tidy()
                finally:
                    table._inside = False

    return run


class Table:
    """Any thread may call it. What has expired is dropped when its name is next used, or else by a sweep."""

    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.results: dict[str, tuple[bytes, float]] = {}
        self._mutex = threading.RLock()
        self._inside = False
        self._now = 0.0
        # From the time of day, so that tokens also rise from one run of a program to the next.
        self._token = time.time_ns() // 1000
        self._put_off: list[tuple[Entry, float]] = []
        self._until_sweep = SWEEP_AFTER

    @_atomic
    def ask(self, entry: Entry, ttl: float, beat: float | None) -> tuple[int, float]:
        """The token, or 0 and when to ask again. `beat` is how often a waiter asks, or None if it does not queue."""
        row = self._open(entry.name)
        try:
            # The grant of a countdown's waiter leaves no holder behind.
            if entry.token and entry.share.mode == "countdown":
                return entry.token, NEVER
            self._refuse_misfit(row, entry)
            entry.deadline = self._now + ttl
            if entry not in row.holders and entry not in row.queue:
                row.kind, entry.token, entry.since = KINDS[entry.share.mode], 0, self._now
                if row.admits(entry) and (not row.queue or row.writer is not None):
                    self._grant(row, entry)
                elif beat is not None:
                    row.queue[entry] = None
                    row.queue.move_to_end(entry, last=not entry.returning)
            if entry.token or beat is None:
                return entry.token, NEVER
            if row.count is not None:
                row.count.ends = max(row.count.ends, entry.deadline)
            # Only the first waiter needs to notice a holder's expiry.
            entry.asks_at = min(self._now + beat, row.expiry if entry is next(iter(row.queue)) else NEVER)
            return 0, entry.asks_at
        finally:
            self._settle(entry.name, row)

    def _refuse_misfit(self, row: Row, entry: Entry) -> None:
        if row.in_use and row.kind != KINDS[entry.share.mode]:
            raise clash(entry.name, row.kind).error()
        if entry.share.mode == "countdown" and (row.count is None or row.count.run != entry.under):
            raise countdown_gone(entry.name).error()

    @_atomic
    def renew(self, entry: Entry, deadline: float) -> bool:
        """False if it no longer holds its name."""
        return self._hold_until(entry, deadline)

    def amend(self, entry: Entry, **fields: int) -> None:
        with self._mutex:
            for name, value in fields.items():
                setattr(entry, name, value)

    def release(self, entry: Entry, keep_until: float) -> bool:
        """False if it had been granted and was no longer there. It stays a holder until `keep_until`."""
        try:
            return self._release(entry, keep_until)
        except Interrupted:
            self._put_off.append((entry, keep_until))
            return True

    @_atomic
    def _release(self, entry: Entry, keep_until: float) -> bool:
        return self._hold_until(entry, keep_until) or not entry.token

    def _hold_until(self, entry: Entry, deadline: float) -> bool:
        row = self._open(entry.name)
        held = entry in row.holders
        if held and deadline > self._now:
            entry.deadline, row.expiry = deadline, min(row.expiry, deadline)
        else:
            row.remove(entry)
        self._settle(entry.name, row)
        return held

    @_atomic
    def force_release(self, name: str, token: int | None) -> bool:
        row = self._open(name)
        victims = [entry for entry in row.holders if token in (None, entry.token)]
        for entry in victims:
            entry.forced = True
            row.remove(entry)
            entry.notify()
        ends_countdown = token is None and row.count is not None
        if ends_countdown:
            row.count = None
        self._settle(name, row)
        return bool(victims) or ends_countdown

    @_atomic
    def countdown(
        self, name: str, action: CountdownAction, total: int, run: bytes, ttl: float, keep: float
    ) -> tuple[int, bytes]:
        row = self._open(name)
        count = row.count
        try:
            if row.in_use and row.kind != "countdown":
                raise clash(name, row.kind).error()
            if run != NO_RUN and (count is None or count.run != run):
                raise countdown_gone(name).error()
            if count is not None and count.total != total:
                raise countdown_differs(name, count.total, total).error()
            if action == "peek":
                return (total, NO_RUN) if count is None else (count.left, count.run)
            if count is None:
                self._token += 1
                count = Count(b"%d" % self._token, total, total, self._now + keep)
                row.kind, row.count = "countdown", count
            if count.left:
                count.left -= action == "count"
                count.ends = self._now + (ttl if count.left else keep)
            return count.left, count.run
        finally:
            self._settle(name, row)

    @_atomic
    def fetch(self, name: str) -> bytes | None:
        result, until = self.results.get(name, (None, NEVER))
        return result if self._now < until else None

    @_atomic
    def publish(self, entry: Entry, result: bytes, keep: float) -> bool:
        if held := entry in self._look(entry.name).holders:
            self.results[entry.name] = result, self._now + keep
        return held

    @_atomic
    def load(self, name: str) -> Load:
        row = self._look(name)
        return Load(row.writer is not None, row.shared)

    @_atomic
    def status(self, name: str) -> Status:
        return _describe(name, self._look(name), self._now)

    @_atomic
    def statuses(self, start: str) -> list[Status]:
        self._sweep()
        return [_describe(name, row, self._now) for name, row in self.rows.items() if name.startswith(start)]

    def _open(self, name: str) -> Row:
        """The row, up to date. `_settle` must follow."""
        row = self.rows.get(name)
        if row is None:
            row = self.rows[name] = Row()
        if self._now >= row.expiry:
            for entry in [entry for entry in row.holders if self._now >= entry.deadline]:
                row.remove(entry)
            row.expiry = min((entry.deadline for entry in row.holders), default=NEVER)
        if row.count is not None and self._now >= row.count.ends:
            row.count = None
        self._serve_queue(row)
        return row

    def _settle(self, name: str, row: Row) -> None:
        self._serve_queue(row)
        if not row.in_use:
            del self.rows[name]

    def _look(self, name: str) -> Row:
        self._settle(name, row := self._open(name))
        return row

    def _serve_queue(self, row: Row) -> None:
        # A notice is acted on after this operation. It goes first, so that no interrupt can leave a waiter untold.
        while row.queue:
            first = next(iter(row.queue))
            if self._now >= first.deadline or (row.kind == "countdown" and row.count is None):
                first.notify()
                del row.queue[first]
            elif row.admits(first):
                first.notify()
                self._grant(row, first)
            else:
                if first.asks_at > row.expiry:  # it would sleep through a holder's expiry
                    first.asks_at = self._now
                    first.notify()
                return

    def _grant(self, row: Row, entry: Entry) -> None:
        """A waiter keeps the deadline of its place, so that dead waiters lapse together."""
        if entry.share.mode != "countdown":
            row.add_holder(entry)
        entry.token, self._token = self._token + 1, self._token + entry.tokens
        entry.since, entry.forced = self._now, False
        row.queue.pop(entry, None)

    def _tidy(self) -> None:
        while self._put_off:
            self._hold_until(*self._put_off.pop())
        self._until_sweep -= 1
        if self._until_sweep <= 0:
            self._sweep()

    def _sweep(self) -> None:
        for name in list(self.rows):
            self._look(name)
        self.results = {name: kept for name, kept in self.results.items() if self._now < kept[1]}
        self._until_sweep = SWEEP_AFTER + len(self.rows) + len(self.results)


def _describe(name: str, row: Row, moment: float) -> Status:
    def common(entry: Entry) -> tuple[str, str, int, Mode, int, float]:
        return *entry.origin, entry.share.mode, entry.share.weight, moment - entry.since

    queue = [each for each in row.queue if moment < each.deadline]
    holders = tuple(
        as_holder(Holder(*common(each), each.token, each.deadline - moment, each.grace), each.tokens, each.turn)
        for each in row.holders
    )
    waiters = tuple(waiter for each in queue for waiter in as_waiters(Waiter(*common(each), each.grace), each.callers))
    if row.count is not None:
        return Status(name, "countdown", holders, waiters, row.count.total, row.count.left)
    shares = [each.share for each in (*row.holders, *queue)]
    kind: Kind = "free" if not shares else "rwlock" if any(share.mode == "read" for share in shares) else row.kind
    return Status(name, kind, holders, waiters, max(share.limit for share in shares) if kind == "semaphore" else None)
